"""Shows the soul, its changes and the proposals on the dashboard."""

from functools import partial

from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.features.persona.commands import SoulView, current_changes, listed
from automaton.features.persona.proposals import Proposals
from automaton.features.persona.soul import SoulFile
from automaton.web.history import page_of
from automaton.web.page import Id, Page, PageValues, Panel


def soul(core: Core, /, before: Id = NEWEST) -> PageValues:
    log = current_changes(core).log
    file = SoulFile(core)
    return {
        "soul": SoulView.of(file),
        "parts": file.soul.parts,
        "genesis": core.settings.genesis,
        "changes": page_of(partial(log.latest, before=before)),
    }


def change(core: Core, /, id: Id) -> PageValues:
    changes = current_changes(core)
    made = changes.log.get(id)
    in_the_way = changes.in_the_way_of(made)
    return {
        "change": made,
        "diff": changes.diff(made),
        "in_the_way": in_the_way,
        "along_with": listed(in_the_way),
    }


_ICON = "M12 3c1 6 3 8 9 9-6 1-8 3-9 9-1-6-3-8-9-9 6-1 8-3 9-9z"
PAGES = [Page(soul, _ICON, commands=["soul", "changes", "revert"]), Page(change, under="soul")]
PANELS = [
    Panel(
        "approvals",
        "proposals",
        lambda core: {"proposals": Proposals(core).open()},
        waiting=lambda core: len(Proposals(core).open()),
    )
]
