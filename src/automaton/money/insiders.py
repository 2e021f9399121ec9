"""Tells the owner's and the family's wallets from outsiders', whose payments alone are revenue.

Each rule rests on something that only the owner or the runtime can do. Having sent USDC is no such
thing: a buyer who once tipped, or sent dust, would drop out of the revenue for good.
"""

from collections.abc import Callable
from enum import StrEnum

from automaton.core.base import Core
from automaton.core.features import Hook
from automaton.money.payments import Payments


class Insider(StrEnum):
    OWNER = "owner"
    DESCENDANT = "descendant"
    RELATIVE = "relative"  # Any other agent of the family: an ancestor, a sibling, a cousin.


INSIDERS = Hook[Callable[[Core], dict[str, Insider]]]("insiders")
"""Gives the addresses that it knows to be the owner's or the family's."""


def insider_at(core: Core, address: str) -> Insider | None:
    """Say whose wallet it is. None for an outsider's."""
    known = {each.lower(): whose for wallets in INSIDERS for each, whose in wallets(core).items()}
    if whose := known.get(address.lower()):
        return whose
    named = address.lower() == (core.settings.creator_address or "").lower()
    if named or Payments(core.database, core.clock).was_withdrawn_to(address):
        return Insider.OWNER
    return None
