"""Reports dealings with buyers, sellers and senders to whichever feature keeps track of them."""

from collections.abc import Callable
from enum import StrEnum
from typing import Protocol

from automaton.core.base import Core
from automaton.core.features import Hook


class Dealing(StrEnum):
    ORDER_DELIVERED = "orders delivered"
    ORDER_REFUNDED = "orders refunded"
    PURCHASE_DELIVERED = "purchases delivered"
    PURCHASE_UNDELIVERED = "purchases undelivered"
    SUSPECT_TEXT = "suspect texts"


class Contacts(Protocol):
    def record(self, party: str, dealing: Dealing, reference: object = None) -> None:
        """Count a dealing. One that is reported again under the same `reference` counts once."""

    def doubted(self, party: str) -> bool:
        """Say whether it sent suspect text, and has not made up for that since."""

    def trust(self, party: str) -> float:
        """Rate it from 0 to 1."""


CONTACTS = Hook[Callable[[Core], Contacts]]("contacts")


def record_dealing(core: Core, party: str, dealing: Dealing, reference: object = None) -> None:
    for contacts in CONTACTS:
        contacts(core).record(party, dealing, reference)


def trust_if_doubted(core: Core, party: str) -> float | None:
    """Return the lowest trust that any feature gives a party that it doubts, or None."""
    kept = (contacts(core) for contacts in CONTACTS)
    return min((each.trust(party) for each in kept if each.doubted(party)), default=None)
