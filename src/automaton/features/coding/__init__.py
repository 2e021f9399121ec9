"""Gives the agent git and package installers for its own projects."""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    hooks={"tools": "tools:TOOLS"},
)
