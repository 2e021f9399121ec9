"""Moves an agent in from the TypeScript original, whose files are only ever read.

Start with `moving`, which does the whole import. `original` reads the old folder and its database,
and `settings`, `persona` and `records` each bring over one part of it.
"""

from automaton.core.features import Feature

FEATURE = Feature(
    __name__,
    commands={"Back up and move": ["import"]},
)
