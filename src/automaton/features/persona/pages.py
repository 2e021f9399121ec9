"""Shows the soul, its changes and the proposals on the dashboard."""

from functools import partial

from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.features.persona import admin
from automaton.features.persona.admin import view_soul
from automaton.features.persona.proposals import Proposals
from automaton.features.persona.soul import Soul
from automaton.web.history import page_of
from automaton.web.page import Id, Page, PageValues, Panel


def soul(core: Core, /, before: Id = NEWEST) -> PageValues:
    view = view_soul(core)
    return {
        "soul": view,
        "parts": Soul.parse(view.text).parts,
        "genesis": core.settings.genesis,
        "changes": page_of(partial(admin.latest_changes, core, before=before)),
    }


def change(core: Core, /, id: Id) -> PageValues:
    made, diff = admin.change_with_diff(core, id)
    return {"change": made, "diff": diff}


_ICON = "M12 3c1 6 3 8 9 9-6 1-8 3-9 9-1-6-3-8-9-9 6-1 8-3 9-9z"
PAGES = [Page(soul, _ICON), Page(change, under="soul")]
PANELS = [
    Panel(
        "approvals",
        "proposals",
        lambda core: {"proposals": Proposals(core).open()},
        waiting=lambda core: len(Proposals(core).open()),
    )
]
