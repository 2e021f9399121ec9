"""Counts how far buyers get with each service, and why they are lost."""

from collections.abc import Iterable
from enum import StrEnum

from automaton.core.base import Core
from automaton.core.routes import RequestRefusedError

REQUEST_SAMPLE_BYTES = 400


class Loss(StrEnum):
    """Says why a request did not end in a sale."""

    TOO_LARGE = "too large"
    BAD_REQUEST = "bad request"  # Malformed, of the wrong type, or against the schema.
    REFUSED_BY_SERVICE = "refused by the service"  # Exit status 2, or the model declined.
    BAD_PAYMENT = "bad payment"
    BUYER_LEFT = "the buyer left"
    PAYER_LIMIT = "the payer's limit"
    BUSY = "too busy"
    PAUSED = "not working"
    NO_BUDGET = "no budget"
    PRICE_TOO_LOW = "the price does not cover it"
    OUTAGE = "outage"  # Of the facilitator, the chain, the sandbox or the disk.
    TOO_SLOW = "too slow"
    WORK_FAILED = "the work failed"


class TurnedAwayError(RequestRefusedError):
    def __init__(self, status: int, text: str, loss: Loss, detail: str = "") -> None:
        """Refuse a request with `text`. The `detail` is for the seller alone."""
        super().__init__(status, text)
        self.loss = loss
        self.detail = detail or text


class Funnel:
    def __init__(self, core: Core) -> None:
        self._core = core

    def note_view(self, services: Iterable[str]) -> None:
        """Count a look at a catalogue that shows these."""

    def note_offer(self, service: str) -> None:
        """Count a 402 for a request that brought no payment."""

    def note_loss(
        self, service: str, loss: Loss, detail: str, *, payer: str | None, request: bytes
    ) -> None:
        """Count a request that was turned away, or whose work failed.

        `payer` is given only once a facilitator has vouched for a payment of theirs, so it is None
        for a crawler or a forger. `detail` may hold a failed command's private output, and
        `request` is the start of what the stranger sent.
        """

    def note_sale(self, service: str, payer: str, seconds: float) -> None:
        """Count an order whose result is stored and paid for."""
