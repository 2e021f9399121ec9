"""Gathers what each page shows. A page has the name of its function and of its template."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cache, partial
from typing import TypeVar

from markupsafe import Markup
from pydantic import ConfigDict, validate_call

from automaton.agent import jobs as owners_jobs
from automaton.agent import talk
from automaton.agent.draft import ReplyDraft
from automaton.agent.journal import Journal
from automaton.agent.wake_queue import WakeQueue
from automaton.core.approvals import Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.core.home import Home
from automaton.money import statement
from automaton.money.funds import Funds
from automaton.runtime import views
from automaton.runtime.approvals import open_requests
from automaton.web import history
from automaton.web.files import file, files
from automaton.web.history import page_of
from automaton.web.money_pages import figures, money
from automaton.web.page import PAGES, PANELS, Id, Page, PageValues
from automaton.web.rendering import render
from automaton.web.unread import Feed

T = TypeVar("T")
_OVERVIEW_DAYS = 30
_OVERVIEW_TURNS = 5


def overview(core: Core, /) -> PageValues:
    return figures(core, _OVERVIEW_DAYS) | {
        "today": views.report(core, 1, by_service=False),
        "turns": Journal(core.database, core.clock).latest_turns(_OVERVIEW_TURNS)[::-1],
        "brake": history.unanswered_brake(core),
        "newest": {feed: next(iter(history.latest_of(core, feed, 1)), None) for feed in Feed},
    }


def chat(core: Core, /, said: Id = NEWEST, heard: Id = NEWEST) -> PageValues:
    blocked = WakeQueue(core, Funds(core)).blocked
    conversation = history.conversation(core, said=said, heard=heard)
    # After the notices, so that a reply never shows both as a draft and as saved.
    draft = ReplyDraft.read(core.home) if core.process.running else None
    return {
        "conversation": conversation,
        "draft": draft.text if draft and not draft.finished else "",
        "silence": talk.why_no_reply(core) or (blocked and blocked.text),
        "open_job": next((job for job in owners_jobs.latest(core, 1) if job.is_open), None),
    }


def jobs(core: Core, /, before: Id = NEWEST) -> PageValues:
    return {"jobs": page_of(partial(owners_jobs.latest, core, before=before))}


def job(core: Core, /, id: Id, before: Id = NEWEST) -> PageValues:
    funds, journal = Funds(core), Journal(core.database, core.clock)
    latest = journal.turns_of(id, _OVERVIEW_TURNS)
    return {
        "job": owners_jobs.named(core, id),
        "play": not views.funding(core).real_money,
        "held": funds.held_for_job(id),
        "asks": sum(each.state is ApprovalState.PENDING for each in Approvals(core).of_job(id)),
        "reply": next(
            (t.text for t in reversed(latest) if t.is_reply and t.cause != "delegate"), ""
        ),
        "bought": statement.bought_for(funds.books, id),
        "turns": page_of(partial(journal.turns_of, id, before=before)),
    }


def approvals(core: Core, /, before: Id = NEWEST) -> PageValues:
    closed = page_of(partial(Approvals(core).closed, before=before))
    return {"requests": open_requests(core), "closed": closed}


def turns(core: Core, /, before: Id = NEWEST) -> PageValues:
    journal = Journal(core.database, core.clock)
    return {"turns": page_of(partial(journal.latest_turns, before=before))}


def turn(core: Core, /, id: Id) -> PageValues:
    return {"turn": history.turn(core, id)}


def notices(core: Core, /, before: Id = NEWEST) -> PageValues:
    told, read_up_to = (
        page_of(partial(core.notices.latest, before=before)),
        Feed.NOTICES.read_up_to(core),
    )
    unread = [n.id for n in told.rows if n.id > read_up_to and n.kind in Feed.NOTICES.kinds]
    return {"notices": told, "unread": unread, "newest": core.notices.newest_id()}


def every_page() -> dict[str, Page]:
    """Give the pages by name, in the menu's order."""
    pages = (
        Page(overview),
        Page(chat, waiting=Feed.CHAT.unread),
        Page(approvals, waiting=lambda core: len(Approvals(core).live(ApprovalState.PENDING))),
        *(Page(jobs), Page(job, under="jobs")),
        *(Page(files), Page(file, under="files")),
        *(Page(turns), Page(turn, under="turns")),
        Page(money),
        *(page for pages in PAGES for page in pages),
        Page(notices, waiting=Feed.NOTICES.unread),
    )
    return {page.name: page for page in pages}


def show(home: Home, name: str, query: Mapping[str, str], base: str = "") -> str:
    """Render a page, with its panels and its frame. A descendant's pages lie under a `base`."""
    pages, panels = every_page(), [panel for panels in PANELS for panel in panels]
    core = Core(home)  # A connection belongs to one thread, so each request has its own.

    def panels_of(place: str) -> list[Markup]:
        shown = (panel for panel in panels if panel.page == place)
        return [Markup(render(p.template, zone=core.zone, **p.values(core))) for p in shown]

    with closing(core.database):
        status = views.status(core)
        values = _checking_arguments(pages[name].values)(core, **query)
        menu = {
            page.name: page.waiting(core)
            + sum(p.waiting(core) for p in panels if p.page == page.name)
            for page in pages.values()
            if not page.under
        }
        return render(
            name,
            status=status,
            menu=menu,
            section=pages[name].under or name,
            base=base,
            home=shlex.quote(str(home.root)),
            query=query,
            zone=core.zone,
            panels=panels_of(name),
            needs=panels_of("needs") if name == "overview" else [],
            **values,
        )


@cache
def _checking_arguments(function: Callable[..., T]) -> Callable[..., T]:
    return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)
