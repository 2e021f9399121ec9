"""Moves an agent in from the TypeScript original, whose files are only ever read."""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"Back up and move": ["import"]},
)
