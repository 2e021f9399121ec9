"""Names all that other features may use of this one."""

from automaton.features.shop import SHOP
from automaton.features.shop.capacity import StrangersBudget
from automaton.features.shop.fulfilment import laid_out
from automaton.features.shop.listing import DISCLOSURE, Location, service_url
from automaton.features.shop.orders import Event, Order, Orders, OrderStage
from automaton.features.shop.services import Service, Services
from automaton.features.shop.settlement import Settlement

__all__ = [
    "DISCLOSURE",
    "SHOP",
    "Event",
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
