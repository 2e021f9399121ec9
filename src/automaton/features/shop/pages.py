"""Shows the shop on the dashboard."""

from functools import partial

from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.features.shop.commands import sales, view_of
from automaton.features.shop.funnel_report import FunnelReports
from automaton.features.shop.funnel_store import RECENT_DAYS
from automaton.features.shop.funnel_text import rows_of
from automaton.money.gate import Gate
from automaton.runtime import views
from automaton.web.history import page_of
from automaton.web.page import Id, Page, PageValues


def shop(core: Core, /, before: Id = NEWEST) -> PageValues:
    reports = FunnelReports(core, Gate(core).funds).all(withdrawn=True)
    return {
        "offers": [view_of(core, report) for report in reports],
        "report": views.report(core),
        "orders": page_of(partial(sales, core, before=before)),
    }


def service(core: Core, /, name: str) -> PageValues:
    reports = FunnelReports(core, Gate(core).funds)
    report = reports.named(name)
    return {
        "offer": view_of(core, report),
        "rows": rows_of(report),
        "recent_days": RECENT_DAYS,
        "failed_requests": reports.failed_requests(name),
    }


_ICON = "M5 8h14l1 12H4zM9 11V7a3 3 0 0 1 6 0v4"
PAGES = [Page(shop, _ICON, commands=["services", "orders"]), Page(service, under="shop")]
