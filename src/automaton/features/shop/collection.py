"""Reads a buyer's payment, and gets it checked and settled by the facilitator."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import HOUR, MINUTE
from automaton.core.errors import InputError
from automaton.core.fields import Address, parse_address
from automaton.core.notices import NoticeKind
from automaton.core.usd import Usd
from automaton.features.shop.declaration import HOLD_SECONDS
from automaton.features.shop.listing import Listing
from automaton.features.shop.location import Location
from automaton.features.shop.losses import Loss, TurnedAwayError
from automaton.features.shop.orders import EVENT_OF_PAYMENT, Event, Order, Orders
from automaton.features.shop.services import Services
from automaton.money import accounts, x402
from automaton.money.bank import BLOCK_SECONDS, Bank
from automaton.money.facilitator import FacilitatorResponse, FacilitatorVerdict
from automaton.money.networks import ChainError
from automaton.money.payments import PaymentState
from automaton.money.signing import Authorization

_LEAST_SECONDS_LEFT = 6

_MOST_BEING_VERIFIED = 64
_MOST_TRIES = 5
_BLOCKS_BETWEEN_TRIES = 5
_TRUSTED_SECONDS = MINUTE
_MOST_TRUSTED = 10_000
_UNANSWERED_BEFORE_NOTICE = 3
_OUTAGE = "shop:outage"
_UNAVAILABLE = "facilitator_unavailable"


@dataclass(frozen=True)
class PaymentPayload:
    version: int
    authorization: Authorization
    signature: str
    identifier: str | None


def read_payload(headers: Mapping[str, str]) -> PaymentPayload | None:
    version = next((v for v, name in x402.PAYMENT_HEADERS.items() if name in headers), None)
    if version is None:
        return None
    payment = x402.decode(headers[x402.PAYMENT_HEADERS[version]])
    fields = _part(_part(payment, "payload"), "authorization")
    if not fields:
        raise InputError("The payment is not base64 of JSON with payload.authorization.")

    def number(name: str) -> int:
        return int(_matching(fields, name, r"[0-9]{1,18}"))

    authorization = Authorization(
        payer=parse_address(str(fields.get("from"))),
        payee=parse_address(str(fields.get("to"))),
        amount=Usd(number("value")),
        valid_after=number("validAfter"),
        valid_before=number("validBefore"),
        nonce=_matching(fields, "nonce", r"0x[0-9a-fA-F]{64}").lower(),
    )
    signature = _matching(payment["payload"], "signature", r"0x([0-9a-fA-F]{2}){1,6000}").lower()
    info = _part(_part(_part(payment, "extensions"), "payment-identifier"), "info")
    identifier = _matching(info, "id", r"[A-Za-z0-9_-]{16,128}") if "id" in info else None
    return PaymentPayload(version, authorization, signature, identifier)


def objection(payload: PaymentPayload, seller: Address, price: Usd, now: float) -> str:
    """Say why the payment cannot be accepted, by x402's error codes, or nothing if it can.

    The signature is left to the facilitator: a contract wallet's can have any form.
    """
    signed, prefix = payload.authorization, "invalid_exact_evm_payload_"
    if signed.payee != seller or signed.payer == seller:
        return f"{prefix}recipient_mismatch"
    if signed.amount != price:
        return f"{prefix}authorization_value_mismatch"
    if signed.valid_after > now:
        return f"{prefix}authorization_valid_after"
    # One that stays valid for long would have to be watched for as long.
    if not now + _LEAST_SECONDS_LEFT <= signed.valid_before <= now + HOUR:
        return f"{prefix}authorization_valid_before"
    return ""


def _part(whole: dict[str, Any], name: str) -> dict[str, Any]:
    part = whole.get(name)
    return part if isinstance(part, dict) else {}


def _matching(fields: dict[str, Any], name: str, pattern: str) -> str:
    if not re.fullmatch(pattern, text := str(fields.get(name))):
        raise InputError(f"The payment's {name} is missing or malformed.")
    return text


class Collector:
    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._bank = bank
        self._payments = bank.gate.payments
        self._orders = Orders(core.database, core.clock)
        self._services = Services(core.database)
        self._verifying = asyncio.Semaphore(_MOST_BEING_VERIFIED)
        self._paid_at: dict[str, float] = {}
        self._unanswered = 0

    def trusts(self, payer: str) -> bool:
        return self._core.clock.now() < self._paid_at.get(payer, 0) + _TRUSTED_SECONDS

    async def verify(self, payload: PaymentPayload) -> None:
        """Raise unless the facilitator says that the payment is good."""

        async def ask() -> FacilitatorResponse:
            if (facilitator := self._bank.wallet.connect().facilitator) is None:
                return FacilitatorResponse(FacilitatorVerdict.UNKNOWN)
            async with self._verifying:
                return await facilitator.verify(payload.authorization, payload.signature)

        answer = await self._patiently(ask)
        self._note_outage(answer)
        if answer.verdict is FacilitatorVerdict.NO:
            raise TurnedAwayError(402, error_code(answer.reason), Loss.BAD_PAYMENT, answer.reason)
        if answer.verdict is not FacilitatorVerdict.YES:
            down = "The seller's facilitator is down. Nothing was charged."
            raise TurnedAwayError(503, down, Loss.OUTAGE, f"The facilitator: {answer.reason}")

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
                if first:
                    await self._take_refusal(order, answer)
                for block in range(1, int(HOLD_SECONDS / BLOCK_SECONDS)):
                    if not self._awaits_payment(order) or await is_abandoned():
                        return
                    await self._core.clock.sleep(BLOCK_SECONDS)
                    with suppress(ChainError):
                        await self._bank.sync(unless_fresher_than=BLOCK_SECONDS)
                    if block % _BLOCKS_BETWEEN_TRIES == 0 and self._awaits_payment(order):
                        await self.settle(order)

    async def settle(self, order: Order) -> FacilitatorResponse:
        """Ask once. That is safe to repeat, since a nonce is spent only once."""
        connection, payment = self._bank.wallet.connect(), self._payments.get(order.payment)
        expired = self._core.clock.now() >= payment.authorization.valid_before
        if connection.facilitator is None or payment.state is not PaymentState.OPEN or expired:
            return FacilitatorResponse(FacilitatorVerdict.UNKNOWN)
        service, public_url = self._services.get(order.service), Location(self._core).public_url
        listing = public_url and Listing.of(self._core, connection, public_url)
        answer = await connection.facilitator.settle(
            payment.authorization,
            payment.signature,
            listing.discovery(service) if listing and service else None,
        )
        self._paid_at.pop(order.payer, None)
        # If a power cut loses the facilitator's word, the chain says the same.
        with self._core.database.unhurried(), self._core.database.transaction():
            # A repeat that fails names a transaction that paid nothing.
            if answer.verdict is not FacilitatorVerdict.NO:
                self._payments.note_transaction(payment, answer.transaction)
            if answer.verdict is FacilitatorVerdict.YES:
                self._orders.apply(order, Event.PAID)
                self._trust(order.payer)
        return answer

    async def _patiently(
        self,
        ask: Callable[[], Awaitable[FacilitatorResponse]],
        is_abandoned: Callable[[], Awaitable[bool]] | None = None,
    ) -> FacilitatorResponse:
        """Ask again while the facilitator says that it has done nothing yet."""
        answer = await ask()
        for tries in range(1, _MOST_TRIES):
            if answer.verdict is not FacilitatorVerdict.TRY_AGAIN:
                break
            await self._core.clock.sleep(tries)
            if is_abandoned and await is_abandoned():
                break
            answer = await ask()
        return answer

    async def _take_refusal(self, order: Order, answer: FacilitatorResponse) -> None:
        if answer.verdict is FacilitatorVerdict.TRY_AGAIN:
            self._orders.apply(order, Event.REFUSED, remark=f"{_UNAVAILABLE}: {answer.reason}")
        elif answer.verdict is FacilitatorVerdict.NO and not await self._may_have_arrived(order):
            self._orders.apply(order, Event.REFUSED, remark=answer.reason)

    async def _may_have_arrived(self, order: Order) -> bool:
        """Say whether money that came in lately, and is still unnamed, may be this payment.

        A buyer may settle a payment themselves, before its order is stored. The money was then
        free to spend, and may be gone: such an order must be delivered, not refused and refunded.
        """
        payment, funds = self._payments.get(order.payment), self._bank.gate.funds
        block = funds.cursors.of(payment.network).block
        if block is not None and funds.books.net(accounts.unnamed_deposits(payment.network)):
            with suppress(ChainError):
                return await self._bank.wallet.connect().chain.is_used(payment.authorization, block)
        return False

    def _note_outage(self, answer: FacilitatorResponse) -> None:
        answered = answer.verdict in (FacilitatorVerdict.YES, FacilitatorVerdict.NO)
        self._unanswered = 0 if answered else self._unanswered + 1
        if answered:
            self._core.notices.clear(_OUTAGE)
        elif self._unanswered >= _UNANSWERED_BEFORE_NOTICE:
            self._core.notices.tell(
                NoticeKind.FAULT,
                f"Buyers are turned away, because the facilitator checks no payment "
                f"({answer.reason}). If that goes on, set `chain.facilitator_url` to another.",
                dedupe_key=_OUTAGE,
            )

    def _awaits_payment(self, order: Order) -> bool:
        """Look whether the chain has decided meanwhile."""
        waits = self._orders.get(order.id).stage.awaits_payment
        if waits and (event := EVENT_OF_PAYMENT.get(self._payments.get(order.payment).state)):
            return not self._orders.apply(order, event)
        return waits

    def _trust(self, payer: str) -> None:
        self._paid_at[payer] = self._core.clock.now()
        if len(self._paid_at) > _MOST_TRUSTED:
            del self._paid_at[next(iter(self._paid_at))]


def loss_in(refused: Order) -> Loss:
    return Loss.OUTAGE if refused.remark.startswith(_UNAVAILABLE) else Loss.BAD_PAYMENT


def error_code(reason: str) -> str:
    """Give the buyer a refusal's code alone: the rest may be about the seller's account."""
    return reason.partition(":")[0] or "invalid_payload"
