"""Times every tool, shop route and command, on a new agent and on old ones."""
