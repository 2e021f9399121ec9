"""Shows the family on the dashboard, and opens the pages of a descendant on this machine.

One on another host has only what its last sync brought. No page of its making is ever shown.
"""

import sqlite3
from contextlib import closing
from dataclasses import replace

from automaton.core.base import Core
from automaton.core.clock import MINUTE, utc
from automaton.core.errors import AutomatonError, explain
from automaton.core.home import Home
from automaton.features.children.activity import activity_of
from automaton.features.children.hosts import is_born
from automaton.features.children.protocol import ChildStage
from automaton.features.children.tree import Child, history, tree
from automaton.features.persona.public import SoulFile
from automaton.money.funds import Funds
from automaton.runtime import views
from automaton.web.page import CHILD_HOME, Page, PageValues, Panel

# Several syncs' time. Older figures are shown as old, not as how the child is.
_FRESH_SECONDS = 5 * MINUTE


def family(core: Core, /) -> PageValues:
    return _shared(core) | {
        "children": [_as_it_is_now(core, each) for each in tree(core)],
        "report": views.report(core, by_service=False),
        "genesis": core.settings.genesis,
        "drift": 1 - SoulFile(core).alignment,
    }


def member(core: Core, /, id: str) -> PageValues:
    child = _as_it_is_now(core, _descendant(core, id))
    return _shared(core) | {"child": child, "steps": history(core, id)[::-1]}


@CHILD_HOME
def child_home(home: Home, child_id: str) -> Home:
    with closing((core := Core(home)).database):
        child = _descendant(core, child_id)
    if (own := _home_of(child)) is None:
        raise AutomatonError(f"{child.name} has no home on this machine. See `automaton children`.")
    return own


def _shared(core: Core) -> PageValues:
    return {"old_before": utc(core.clock.now() - _FRESH_SECONDS), "home_of": _home_of}


def _descendant(core: Core, child_id: str) -> Child:
    if (child := next((each for each in tree(core) if each.id == child_id), None)) is None:
        raise AutomatonError("There is no such child. See `automaton children`.")
    return child


def _home_of(child: Child) -> Home | None:
    return Home(child.home) if child.home and is_born(Home(child.home)) else None


def _as_it_is_now(core: Core, child: Child) -> Child:
    """Read what a child on this machine is doing from its home. A sync comes once a minute."""
    if (home := _home_of(child)) is None or child.status is ChildStage.CLEANED_UP:
        return child
    try:
        with closing((own := Core(home, core.clock)).database):
            funds, now = Funds(own), utc(core.clock.now())
            doing, step = activity_of(own, funds)
            balance, tier = funds.balance(), funds.tier()
    except (AutomatonError, sqlite3.Error) as error:
        return replace(child, unreached=explain(error))
    return replace(child, doing=doing, last_step=step, balance=balance, tier=tier, seen_at=now)


def _in_trouble(core: Core) -> list[Child]:
    return [child for child in tree(core) if child.trouble]


_ICON = (
    "M10 5a2 2 0 1 0 4 0a2 2 0 1 0-4 0M3 19a2 2 0 1 0 4 0a2 2 0 1 0-4 0"
    "M17 19a2 2 0 1 0 4 0a2 2 0 1 0-4 0M12 7v5M5 17v-5h14v5"
)
PAGES = [
    Page(family, _ICON, waiting=lambda core: len(_in_trouble(core)), commands=["children"]),
    Page(member, under="family"),
]
PANELS = [Panel("needs", "family_needs", lambda core: {"children": _in_trouble(core)})]
