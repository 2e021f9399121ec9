"""Gives the agent git, npm and Python environments for its own projects.

Start with `environments`. It has `building` run uv against the owner's `mirror`, and keeps the
result in the `store`.
"""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"What it knows and is": ["packages"]},
    hooks={
        "tools": "tools:TOOLS",
        "component": "component:PackageRestorer",
        "command_advice": "advice:point_to_installer",
        "retention": "store:RETENTION_RULES",
    },
)
