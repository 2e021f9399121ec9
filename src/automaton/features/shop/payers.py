"""Says whether a buyer is a customer, or only the owner or the family paying their own shop."""

from automaton.core.base import Core
from automaton.money.insiders import Insider, insider_at

NOT_REVENUE = {
    Insider.OWNER: "Not revenue: the owner paid, so it is a deposit.",
    Insider.DESCENDANT: "Not revenue: a descendant paid, so it is money that came back.",
    Insider.RELATIVE: "Not revenue: a relative paid, so it is a move inside the family.",
}
"""What `orders` says of an insider's order."""


def is_outsider(core: Core, payer: str) -> bool:
    return insider_at(core, payer) is None
