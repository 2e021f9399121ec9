"""What each page shows. A page has the name of its function and of its template."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from automaton.agent import talk
from automaton.agent.journal import Journal
from automaton.agent.wake_queue import WakeQueue
from automaton.core.approvals import Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.core.home import Home
from automaton.features.children.admin import tree
from automaton.features.memory.entry import MemoryKind
from automaton.features.memory.store import EVERY_KIND, Memories
from automaton.features.persona import admin
from automaton.features.persona.admin import view_soul
from automaton.features.persona.proposals import Proposals
from automaton.features.persona.soul import Soul, SoulFile
from automaton.features.shop.admin import offers, sales
from automaton.money.funds import Funds
from automaton.runtime import approvals as runtime_approvals
from automaton.runtime import views
from automaton.web import history
from automaton.web.chart import plot
from automaton.web.handlers import Id, by_name, opened
from automaton.web.history import PAGE_SIZE, page_of
from automaton.web.rendering import render

Shown = dict[str, object]
Days = Annotated[int, Field(ge=0, le=36_500)]
"""Zero is since birth."""
_OVERVIEW_DAYS = 30
_OVERVIEW_TURNS = 5
_OVERVIEW_NOTES = 3


def overview(core: Core, /) -> Shown:
    return {
        "chart": plot(history.balances(core, _OVERVIEW_DAYS)),
        "today": views.report(core, 1),
        "report": views.report(core, _OVERVIEW_DAYS),
        "turns": Journal(core.database, core.clock).latest_turns(_OVERVIEW_TURNS)[::-1],
        "brake": history.unanswered_brake(core),
        "notes": Memories(core).working()[:_OVERVIEW_NOTES],
        "genesis": core.settings.genesis,
    }


def money(core: Core, /, days: Days = 30, before: Id = NEWEST) -> Shown:
    funds = Funds(core)
    return {
        "days": days,
        "chart": plot(history.balances(core, days or None)),
        "report": views.report(core, days or None),
        "funding": views.funding(core),
        "by_allowance": funds.allowance_counts,
        "counted": funds.purses(),
        "entries": page_of(partial(funds.books.latest, before=before)),
    }


def turns(core: Core, /, before: Id = NEWEST) -> Shown:
    journal = Journal(core.database, core.clock)
    return {"turns": page_of(partial(journal.latest_turns, before=before))}


def turn(core: Core, /, id: Id) -> Shown:
    return {"turn": history.turn(core, id)}


def chat(core: Core, /, said: Id = NEWEST, heard: Id = NEWEST) -> Shown:
    obstacle = WakeQueue(core, Funds(core)).obstacle
    return {
        "conversation": history.conversation(core, said=said, heard=heard),
        "silence": talk.why_no_reply(core) or (obstacle and obstacle.text),
    }


def approvals(core: Core, /) -> Shown:
    return {"requests": runtime_approvals.open_requests(core), "proposals": Proposals(core).open()}


def notices(core: Core, /, before: Id = NEWEST) -> Shown:
    return {"notices": page_of(partial(core.notices.latest, before=before))}


def shop(core: Core, /, before: Id = NEWEST) -> Shown:
    return {
        "offers": offers(core),
        "report": views.report(core),
        "orders": page_of(partial(sales, core, before=before)),
    }


def family(core: Core, /) -> Shown:
    return {
        "children": tree(core),
        "report": views.report(core),
        "genesis": core.settings.genesis,
        "drift": 1 - SoulFile(core).alignment,
    }


def memory(core: Core, /, q: str = "", kind: MemoryKind | Literal[""] = "") -> Shown:
    memories, kinds = Memories(core), [kind] if kind else EVERY_KIND
    if q.strip():
        found = [each.memory for each in memories.search(q, PAGE_SIZE, kinds)]
    else:
        found = memories.latest(PAGE_SIZE, kinds)
    return {"q": q, "kind": kind, "kinds": EVERY_KIND, "memories": found}


def soul(core: Core, /, before: Id = NEWEST) -> Shown:
    view = view_soul(core)
    return {
        "soul": view,
        "parts": Soul.parse(view.text).parts,
        "genesis": core.settings.genesis,
        "changes": page_of(partial(admin.latest_changes, core, before=before)),
    }


def change(core: Core, /, id: Id) -> Shown:
    made, diff = admin.change_with_diff(core, id)
    return {"change": made, "diff": diff}


PAGES = by_name(
    overview, money, turns, turn, chat, approvals, notices, shop, family, memory, soul, change
)


def show(home: Home, name: str, query: Mapping[str, str]) -> str:
    with opened(home) as core:
        status = views.status(core)
        waiting = len(Approvals(core).live(ApprovalState.PENDING)) + len(Proposals(core).open())
        shown = PAGES[name](core, **query)
        return render(name, status=status, waiting=waiting, query=query, **shown)
