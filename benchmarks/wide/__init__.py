"""Times every tool, route, page and command, on a new agent and on old ones."""
