"""Gives the agent git, pip and npm for its own projects. All of it is in `tools`."""

from automaton.core.features import Feature

FEATURE = Feature(__name__, hooks={"tools": "tools:TOOLS"})
