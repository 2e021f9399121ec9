"""Declares the dashboard's pages, and the panels that a feature adds to the kernel's pages.

A feature keeps their templates in its folder `templates`. Each function runs on a thread, and its
types check the arguments that come from the page's address.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.core.features import Hook
from automaton.core.home import Home

PageValues = dict[str, object]
Id = Annotated[int, Field(ge=1, le=NEWEST)]
Skip = Annotated[int, Field(ge=0, le=10**6)]


@dataclass(frozen=True)
class Page:
    """Has the name of its function, which gives the values for the template of that name."""

    values: Callable[..., PageValues]
    icon: str = ""
    """The `d` of an SVG path in a box of 24 by 24, for the menu."""
    under: str | None = None
    """The menu's entry that it belongs to, if it has none of its own."""
    waiting: Callable[[Core], int] = lambda _: 0
    """Counts what the owner should look at there, for the menu and the tab's title."""
    commands: Sequence[str] = ()
    """The commands whose job it does. Advice to run one of them becomes a link to it."""

    @property
    def name(self) -> str:
        return self.values.__name__


@dataclass(frozen=True)
class Panel:
    page: str
    """`overview`, `approvals`, or `needs` for the top of the overview."""
    template: str
    values: Callable[[Core], PageValues]
    waiting: Callable[[Core], int] = lambda _: 0
    """Counts what it shows that waits for the owner's decision."""


PAGES = Hook[Sequence[Page]]("pages")
PANELS = Hook[Sequence[Panel]]("panels")
CHILD_HOME = Hook[Callable[[Home, str], Home]]("child_home")
"""Gives a descendant's home by its id, for the pages under `/child/ID`, or raises."""
