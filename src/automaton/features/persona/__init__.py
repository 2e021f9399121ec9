"""Keeps the folder `self/`: the agent's soul, work log, own tools and schedules.

Start with `changes`, through which every write to the folder passes and becomes a git commit that
the owner can revert. `component` joins the feature to a running agent. What the agent may suggest
but never do is in `proposals`.
"""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"What it knows and is": ["soul", "changes", "revert", "proposals"]},
    hooks={
        "tools": "tools:TOOLS",
        "component": "component:Persona",
        "pages": "pages:PAGES",
        "panels": "pages:PANELS",
        "on_create": "commands:begin_history",
    },
)
