"""Gets a buyer's payment checked and settled by the facilitator."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.notices import NoticeKind
from automaton.shop.checkout import Tender
from automaton.shop.endpoint import RefusedError
from automaton.shop.listing import HOLD_SECONDS, Listing
from automaton.shop.location import Location
from automaton.shop.orders import Event, Order, Orders
from automaton.shop.services import Services
from automaton.treasury.bank import BLOCK_SECONDS, Bank
from automaton.treasury.payments import State
from automaton.wallet.errors import ChainError
from automaton.wallet.facilitator import FacilitatorAnswer, Verdict

_MOST_BEING_VERIFIED = 64
_MOST_TRIES = 5
_BLOCKS_BETWEEN_TRIES = 5
_TRUSTED_SECONDS = MINUTE
_MOST_TRUSTED = 10_000
_UNANSWERED_BEFORE_NOTICE = 3
_OUTAGE = "shop:outage"
_UNAVAILABLE = "facilitator_unavailable"


class Collector:
    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._bank = bank
        self._payments = bank.treasury.payments
        self._orders = Orders(core.database, core.clock)
        self._services = Services(core.database)
        self._verifying = asyncio.Semaphore(_MOST_BEING_VERIFIED)
        self._paid_at: dict[str, float] = {}
        self._unanswered = 0

    def trusts(self, payer: str) -> bool:
        return self._core.clock.now() < self._paid_at.get(payer, 0) + _TRUSTED_SECONDS

    async def verify(self, tender: Tender) -> None:
        """Raise unless the facilitator says that the payment is good."""

        async def ask() -> FacilitatorAnswer:
            if (facilitator := self._bank.wallet.connect().facilitator) is None:
                return FacilitatorAnswer(Verdict.UNKNOWN)
            async with self._verifying:
                return await facilitator.verify(tender.authorization, tender.signature)

        answer = await self._patiently(ask)
        self._note_outage(answer)
        if answer.verdict is Verdict.NO:
            raise RefusedError(402, error_code(answer.reason))
        if answer.verdict is not Verdict.YES:
            raise RefusedError(503, "The seller's facilitator is down. Nothing was charged.")

    async def collect(
        self,
        order: Order,
        deadline: float,
        is_abandoned: Callable[[], Awaitable[bool]],
        *,
        first: bool = False,
    ) -> None:
        """Go on until the order is paid or refused, the buyer has left, or the deadline is here.

        A no counts only at the `first` try: after that it may only mean that the nonce is used.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                answer = await self._patiently(lambda: self.settle(order), is_abandoned)
                if first and answer.verdict in (Verdict.NO, Verdict.TRY_AGAIN):
                    unavailable = f"{_UNAVAILABLE}: " * (answer.verdict is Verdict.TRY_AGAIN)
                    self._orders.apply(order, Event.REFUSED, remark=unavailable + answer.reason)
                for block in range(1, int(HOLD_SECONDS / BLOCK_SECONDS)):
                    if not self._awaits_payment(order) or await is_abandoned():
                        return
                    await self._core.clock.sleep(BLOCK_SECONDS)
                    with suppress(ChainError):
                        await self._bank.sync(unless_fresher_than=BLOCK_SECONDS)
                    if block % _BLOCKS_BETWEEN_TRIES == 0 and self._awaits_payment(order):
                        await self.settle(order)

    async def settle(self, order: Order) -> FacilitatorAnswer:
        """Ask once. That is safe to repeat, since a nonce is spent only once."""
        connection, payment = self._bank.wallet.connect(), self._payments.get(order.payment)
        expired = self._core.clock.now() >= payment.authorization.valid_before
        if connection.facilitator is None or payment.state is not State.OPEN or expired:
            return FacilitatorAnswer(Verdict.UNKNOWN)
        service, public_url = self._services.get(order.service), Location(self._core).public_url
        listing = public_url and Listing.of(self._core, connection, public_url)
        answer = await connection.facilitator.settle(
            payment.authorization,
            payment.signature,
            listing.discovery(service) if listing and service else None,
        )
        self._paid_at.pop(order.payer, None)
        with self._core.database.transaction():
            # A repeat that fails names a transaction that paid nothing.
            if answer.verdict is not Verdict.NO:
                self._payments.note_transaction(payment, answer.transaction)
            if answer.verdict is Verdict.YES:
                self._orders.apply(order, Event.PAID)
                self._trust(order.payer)
        return answer

    async def _patiently(
        self,
        ask: Callable[[], Awaitable[FacilitatorAnswer]],
        is_abandoned: Callable[[], Awaitable[bool]] | None = None,
    ) -> FacilitatorAnswer:
        """Ask again while the facilitator says that it has done nothing yet."""
        answer = await ask()
        for tries in range(1, _MOST_TRIES):
            if answer.verdict is not Verdict.TRY_AGAIN:
                break
            await self._core.clock.sleep(tries)
            if is_abandoned and await is_abandoned():
                break
            answer = await ask()
        return answer

    def _note_outage(self, answer: FacilitatorAnswer) -> None:
        answered = answer.verdict in (Verdict.YES, Verdict.NO)
        self._unanswered = 0 if answered else self._unanswered + 1
        if answered:
            self._core.notices.clear(_OUTAGE)
        elif self._unanswered >= _UNANSWERED_BEFORE_NOTICE:
            self._core.notices.tell(
                NoticeKind.FAULT,
                f"Buyers are turned away, because the facilitator checks no payment "
                f"({answer.reason}). If that goes on, set `chain.facilitator_url` to another.",
                standing=_OUTAGE,
            )

    def _awaits_payment(self, order: Order) -> bool:
        """Look whether the chain has decided meanwhile."""
        decided = {State.SETTLED: Event.PAID, State.VOID: Event.EXPIRED}
        waits = self._orders.get(order.id).stage.awaits_payment
        if waits and (event := decided.get(self._payments.get(order.payment).state)):
            return not self._orders.apply(order, event)
        return waits

    def _trust(self, payer: str) -> None:
        self._paid_at[payer] = self._core.clock.now()
        if len(self._paid_at) > _MOST_TRUSTED:
            del self._paid_at[next(iter(self._paid_at))]


def error_code(reason: str) -> str:
    """Give the buyer a refusal's code alone: the rest may be about the seller's account."""
    return reason.partition(":")[0] or "invalid_payload"
