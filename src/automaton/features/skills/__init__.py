"""Keeps the agent's skills, in the Agent Skills format."""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"What it knows and is": ["skills"]},
    hooks={
        "tools": "tools:TOOLS",
        "component": "tools:SkillIndex",
    },
)
