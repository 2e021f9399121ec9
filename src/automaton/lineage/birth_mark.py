"""A file that is there while a birth is unfinished.

Only a home with that mark is ever wiped, since it can hold no money.
"""

from pathlib import Path

from automaton.core.home import Home


def unborn_mark(home: Home) -> Path:
    return home.root / "unborn"


def is_born(home: Home) -> bool:
    return home.private.exists() and not unborn_mark(home).exists()
