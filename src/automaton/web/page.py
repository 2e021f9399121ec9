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

PageValues = dict[str, object]
Id = Annotated[int, Field(ge=1, le=NEWEST)]


@dataclass(frozen=True)
class Page:
    """Has the name of its function, which gives the values for the template of that name."""

    values: Callable[..., PageValues]
    icon: str = ""
    """The `d` of an SVG path in a box of 24 by 24, for the menu."""
    under: str | None = None
    """The menu's entry that it belongs to, if it has none of its own."""

    @property
    def name(self) -> str:
        return self.values.__name__


@dataclass(frozen=True)
class Panel:
    page: str
    """`overview` or `approvals`."""
    template: str
    values: Callable[[Core], PageValues]
    waiting: Callable[[Core], int] = lambda _: 0
    """Counts what it shows that waits for the owner's decision."""


PAGES = Hook[Sequence[Page]]("pages")
PANELS = Hook[Sequence[Panel]]("panels")
