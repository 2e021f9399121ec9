"""Who the agent is: its constitution, soul and skills."""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"What it knows and is": ["soul", "changes", "revert", "proposals"]},
    hooks={
        "tools": "tools:TOOLS",
        "component": "component:Persona",
        "pages": "pages:PAGES",
        "panels": "pages:PANELS",
        "on_create": "admin:begin_history",
    },
)
