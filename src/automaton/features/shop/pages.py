"""Shows the shop on the dashboard."""

from functools import partial

from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.features.shop.commands import sales, services_on_sale
from automaton.runtime import views
from automaton.web.history import page_of
from automaton.web.page import Id, Page, PageValues


def shop(core: Core, /, before: Id = NEWEST) -> PageValues:
    return {
        "offers": services_on_sale(core),
        "report": views.report(core),
        "orders": page_of(partial(sales, core, before=before)),
    }


_ICON = "M5 8h14l1 12H4zM9 11V7a3 3 0 0 1 6 0v4"
PAGES = [Page(shop, _ICON)]
