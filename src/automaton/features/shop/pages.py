"""Shows the shop on the dashboard."""

from functools import partial

from automaton.agent.journal import Journal
from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.core.errors import AutomatonError
from automaton.features.shop.commands import sales, view_of
from automaton.features.shop.funnel_report import FunnelReports
from automaton.features.shop.funnel_store import RECENT_DAYS
from automaton.features.shop.funnel_text import rows_of
from automaton.features.shop.order_api import obstacle_to_buying
from automaton.features.shop.orders import Orders
from automaton.features.shop.services import Service
from automaton.models.faults import Fault, ModelBackoffs
from automaton.models.selection import ladder
from automaton.money.funds import Tier
from automaton.money.gate import Gate
from automaton.runtime import views
from automaton.web.history import page_of
from automaton.web.page import Id, Page, PageValues

_MOST_WITHDRAWN_CARDS = 12


def shop(core: Core, /, before: Id = NEWEST) -> PageValues:
    gate = Gate(core)
    funnels = FunnelReports(core, gate.funds)
    gone = [name for name, _ in funnels.sold_by_withdrawn().most_common()]
    reports = [*funnels.all(), *map(funnels.named, gone[:_MOST_WITHDRAWN_CARDS])]
    return {
        "also_withdrawn": sorted(gone[_MOST_WITHDRAWN_CARDS:]),
        "offers": [view_of(core, report) for report in reports],
        "obstacles": {r.service.name: _obstacle(core, gate, r.service) for r in reports},
        "report": views.report(core, by_service=False),
        "orders": page_of(partial(sales, core, before=before)),
    }


def service(core: Core, /, name: str) -> PageValues:
    gate = Gate(core)
    reports = FunnelReports(core, gate.funds)
    report = reports.named(name)
    return {
        "offer": view_of(core, report),
        "obstacle": _obstacle(core, gate, report.service),
        "rows": rows_of(report),
        "recent_days": RECENT_DAYS,
        "failed_requests": reports.failed_requests(name),
    }


def order(core: Core, /, id: Id) -> PageValues:
    found = sales(core, 1, before=min(id + 1, NEWEST))
    if not found or found[0].id != id:
        raise AutomatonError(f"There is no order {id}, or it is older than `retention.order_days`.")
    wake = Orders(core.database, core.clock).wake_of(id)
    return {
        "order": found[0],
        "play": not views.funding(core).real_money,
        "turns": Journal(core.database, core.clock).turns_of_wake(wake) if wake else [],
    }


def _obstacle(core: Core, gate: Gate, service: Service) -> str | None:
    """Say why even an open shop turns away every buyer of this service."""
    if not service.on_sale:
        return None
    if service.instructions:
        if (tier := gate.funds.tier()) is Tier.DEAD:
            return "It needs the agent to think, and the agent is dead."
        models = core.settings.models
        for model in [] if models.fallback else ladder(models, tier)[:1]:
            backoff = ModelBackoffs(core).holding(model)
            if backoff and backoff.fault != Fault.UNKNOWN_MODEL.name:  # A successor may answer.
                return backoff.text
    return obstacle_to_buying(gate, service)


_ICON = "M5 8h14l1 12H4zM9 11V7a3 3 0 0 1 6 0v4"
PAGES = [
    Page(shop, _ICON, commands=["services", "orders"]),
    Page(service, under="shop"),
    Page(order, under="shop"),
]
