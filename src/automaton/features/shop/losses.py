"""Names the ways in which a request ends without a sale."""

from enum import StrEnum
from typing import Self

from automaton.core.routes import RequestRefusedError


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

    @property
    def is_our_fault(self) -> bool:
        """Say whether it counts as failed. Any other request was turned away, or `refused`."""
        return self in (Loss.OUTAGE, Loss.TOO_SLOW, Loss.WORK_FAILED)


class TurnedAwayError(RequestRefusedError):
    def __init__(self, status: int, text: str, loss: Loss, detail: str = "") -> None:
        """Refuse a request with `text`. The `detail` is for the seller alone."""
        super().__init__(status, text)
        self.loss = loss
        self.detail = detail or text
        self.payer: str | None = None

    def of(self, payer: str | None) -> Self:
        """Name the payer, once a facilitator has vouched for them."""
        self.payer = payer
        return self
