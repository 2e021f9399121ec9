"""Shows the family on the dashboard."""

from automaton.core.base import Core
from automaton.features.children.admin import tree
from automaton.features.persona.public import SoulFile
from automaton.runtime import views
from automaton.web.page import Page, PageValues


def family(core: Core, /) -> PageValues:
    return {
        "children": tree(core),
        "report": views.report(core),
        "genesis": core.settings.genesis,
        "drift": 1 - SoulFile(core).alignment,
    }


_ICON = (
    "M10 5a2 2 0 1 0 4 0a2 2 0 1 0-4 0M3 19a2 2 0 1 0 4 0a2 2 0 1 0-4 0"
    "M17 19a2 2 0 1 0 4 0a2 2 0 1 0-4 0M12 7v5M5 17v-5h14v5"
)
PAGES = [Page(family, _ICON)]
