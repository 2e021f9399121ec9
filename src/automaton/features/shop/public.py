"""Names all that other features may use of this one."""

from automaton.features.shop import SHOP
from automaton.features.shop.bodies import Body
from automaton.features.shop.capacity import StrangersBudget
from automaton.features.shop.funnel_report import FunnelReports
from automaton.features.shop.listing import DISCLOSURE
from automaton.features.shop.location import Location, service_url
from automaton.features.shop.orders import Event, Order, Orders, OrderStage
from automaton.features.shop.services import TEXT, Service, Services
from automaton.features.shop.settlement import Settlement
from automaton.features.shop.snapshot import laid_out

__all__ = [
    "DISCLOSURE",
    "SHOP",
    "TEXT",
    "Body",
    "Event",
    "FunnelReports",
    "Location",
    "Order",
    "OrderStage",
    "Orders",
    "Service",
    "Services",
    "Settlement",
    "StrangersBudget",
    "laid_out",
    "service_url",
]
