"""Gathers what each page shows. A page has the name of its function and of its template."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cache, partial
from typing import Annotated, TypeVar

from markupsafe import Markup
from pydantic import ConfigDict, Field, validate_call

from automaton.agent import talk
from automaton.agent.journal import Journal
from automaton.agent.wake_queue import WakeQueue
from automaton.core.approvals import Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.core.home import Home
from automaton.money.funds import Funds
from automaton.runtime import views
from automaton.runtime.approvals import open_requests
from automaton.web import history
from automaton.web.chart import balance_chart
from automaton.web.history import page_of
from automaton.web.page import PAGES, PANELS, Id, Page, PageValues
from automaton.web.rendering import render

T = TypeVar("T")
Days = Annotated[int, Field(ge=0, le=36_500)]
"""Zero is since birth."""
_OVERVIEW_DAYS = 30
_OVERVIEW_TURNS = 5


def overview(core: Core, /) -> PageValues:
    return {
        "chart": balance_chart(core, _OVERVIEW_DAYS),
        "today": views.report(core, 1),
        "report": views.report(core, _OVERVIEW_DAYS),
        "turns": Journal(core.database, core.clock).latest_turns(_OVERVIEW_TURNS)[::-1],
        "brake": history.unanswered_brake(core),
    }


def money(core: Core, /, days: Days = 30, before: Id = NEWEST) -> PageValues:
    funds = Funds(core)
    return {
        "days": days,
        "chart": balance_chart(core, days or None),
        "report": views.report(core, days or None),
        "funding": views.funding(core),
        "by_allowance": funds.allowance_counts,
        "counted": funds.purses(),
        "entries": page_of(partial(funds.books.latest, before=before)),
    }


def turns(core: Core, /, before: Id = NEWEST) -> PageValues:
    journal = Journal(core.database, core.clock)
    return {"turns": page_of(partial(journal.latest_turns, before=before))}


def turn(core: Core, /, id: Id) -> PageValues:
    return {"turn": history.turn(core, id)}


def chat(core: Core, /, said: Id = NEWEST, heard: Id = NEWEST) -> PageValues:
    blocked = WakeQueue(core, Funds(core)).blocked
    return {
        "conversation": history.conversation(core, said=said, heard=heard),
        "silence": talk.why_no_reply(core) or (blocked and blocked.text),
    }


def approvals(core: Core, /) -> PageValues:
    return {"requests": open_requests(core)}


def notices(core: Core, /, before: Id = NEWEST) -> PageValues:
    return {"notices": page_of(partial(core.notices.latest, before=before))}


def every_page() -> dict[str, Page]:
    """Give the pages by name, in the menu's order."""
    first = (Page(overview), Page(chat), Page(approvals), Page(turns), Page(turn, under="turns"))
    added = (page for pages in PAGES for page in pages)
    return {page.name: page for page in (*first, Page(money), *added, Page(notices))}


def show(home: Home, name: str, query: Mapping[str, str]) -> str:
    """Render a page, with its panels and the frame that all pages share."""
    pages, panels = every_page(), [panel for panels in PANELS for panel in panels]
    core = Core(home)  # A connection belongs to one thread, so each request has its own.
    with closing(core.database):
        waiting = len(Approvals(core).live(ApprovalState.PENDING))
        return render(
            name,
            status=views.status(core),
            waiting=waiting + sum(panel.waiting(core) for panel in panels),
            query=query,
            zone=core.zone,
            section=pages[name].under or name,
            sections=[page.name for page in pages.values() if not page.under],
            **_checking_arguments(pages[name].values)(core, **query),
            panels=[
                Markup(render(p.template, zone=core.zone, **p.values(core)))
                for p in panels
                if p.page == name
            ],
        )


@cache
def _checking_arguments(function: Callable[..., T]) -> Callable[..., T]:
    return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)
