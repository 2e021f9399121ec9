"""Buying over x402. What was paid for is asked for again with the same signature."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from automaton.core.address_guard import Guard, canonical_host
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.http import NoReplyError, Request, Response
from automaton.core.money import Usd
from automaton.core.text import excerpt
from automaton.ledger import accounts
from automaton.policy.approvals import Approval, ApprovalNeededError
from automaton.treasury.bank import Bank
from automaton.treasury.goods import read_goods
from automaton.treasury.payments import GoodsFile, Kind, Payment, Spend, State
from automaton.treasury.purchase_notices import announce_undelivered
from automaton.wallet import x402
from automaton.wallet.errors import ChainError

# How an automaton's shop answers for an order that the same payment can collect later.
_ORDER_TAKEN = re.compile(r'HTTP 202\n.*"status_url": ?"[^"]*/orders/', re.DOTALL)
# A 402 with any other reason may only mean that the seller's facilitator is down.
_FINAL_REFUSAL = re.compile("invalid|insufficient|unsupported|match", re.IGNORECASE)


@dataclass(frozen=True)
class Fetched:
    text: str
    """The reply, or what is known instead of one."""
    goods: GoodsFile | None = None
    """The file that the text names. Whoever shows the text writes it first."""
    payment: Payment | None = None
    delivered: bool = True
    unfinished: bool = False
    """The seller has taken the order, and the same payment asks for its result."""
    refused: bool = False
    """The seller answered the payment with another demand."""
    outage: bool = False


def intent_of(request: Request) -> str:
    return hashlib.sha256(f"{request.method} {request.url} ".encode() + request.body).hexdigest()


def seller_of(request: Request) -> str:
    return canonical_host(urlsplit(request.url).hostname or "").encode("idna").decode()


def with_payment(request: Request, payment: Payment) -> Request:
    header = x402.payment_header(payment.envelope, payment.authorization, payment.signature)
    return replace(request, headers={**request.headers, **header})


class Purchases:
    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._bank = bank
        self._payments = bank.treasury.payments

    async def fetch(
        self, request: Request, guard: Guard, approval: Approval | None, job: int | None
    ) -> Fetched:
        if earlier := await self._earlier(request, approval):
            fetched = await self._collect(request, guard, earlier)
            # Only a seller that took the money and now demands more is a case for the owner.
            if not fetched.refused or approval or earlier.state is not State.SETTLED:
                return fetched
        reply = await self._bank.wallet.http.send(request, guard)
        if reply.status != 402:
            if approval and _is_outage(reply):
                raise OutageError(f"{seller_of(request)} answers HTTP {reply.status}.")
            return Fetched(*read_goods(reply))
        connection = await self._bank.sync()
        offer = x402.choose_offer(reply, connection.network)
        spend = Spend(
            kind=Kind.PURCHASE,
            account=accounts.on(connection.network.name, accounts.PURCHASES),
            amount=offer.amount,
            memo=f"{request.method} {excerpt(request.url, 300)}",
            payee=offer.payee,
            intent=intent_of(request),
            seller=seller_of(request),
            approval=approval.id if approval else None,
            job=job,
        )
        if approval:
            require_same_terms(approval, offer, connection.network.name)
        signer = self._bank.wallet.signer(connection.network)
        try:
            payment = await self._bank.permitted(
                lambda: self._bank.treasury.authorize(
                    spend, signer, seconds=offer.seconds, envelope=offer.envelope
                )
            )
        except ApprovalNeededError as need:
            need.terms["request"] = intent_of(request)
            raise
        return await self._collect(request, guard, payment)

    async def _earlier(self, request: Request, approval: Approval | None) -> Payment | None:
        network = self._core.settings.network

        def look() -> Payment | None:
            earlier = self._payments.unfinished(network, intent_of(request))
            # An approval buys anew, unless it has already been used or the goods have come.
            if approval and earlier and earlier.state is State.SETTLED and not earlier.reply:
                return earlier if earlier.approval == approval.id else None
            return earlier

        if (earlier := look()) and earlier.state is State.OPEN:
            with suppress(ChainError):
                await self._bank.sync()
        return look()

    async def _collect(self, request: Request, guard: Guard, payment: Payment) -> Fetched:
        if payment.reply is not None and not _ORDER_TAKEN.match(payment.reply):
            return Fetched(payment.reply, payment.goods, payment)
        self._bank.treasury.require_active()
        try:
            reply = await self._bank.wallet.http.send(with_payment(request, payment), guard)
        except NoReplyError as error:
            text, refused, outage = str(error), False, True
        else:
            text = self._take_in(payment, reply)
            refused, outage = reply.status == 402, _is_outage(reply)
        # Goods go on at once. Without any, all depends on whether the money has left.
        delivered = self._payments.get(payment.id).reply is not None
        payment = await self._bank.confirm(payment, patient=not delivered)
        self._tell_if_undelivered(payment)
        if payment.reply is None:
            outage = outage and not (refused and payment.state is State.SETTLED)
            return Fetched(text, None, payment, delivered=False, refused=refused, outage=outage)
        # A seller that takes no payment twice has delivered with its 202, however that looked.
        unfinished = bool(_ORDER_TAKEN.match(payment.reply)) and not refused
        return Fetched(payment.reply, payment.goods, payment, unfinished=unfinished)

    def _take_in(self, payment: Payment, reply: Response) -> str:
        """Store the receipt and the goods before anything else can fail."""
        text, goods = read_goods(reply)
        with self._core.database.transaction():
            self._payments.note_transaction(payment, x402.transaction_in(reply))
            if reply.ok:
                self._payments.keep_reply(payment, text, goods)
            elif payment.state is State.VOID or not (reply.status == 402 or _is_outage(reply)):
                # An order that was taken earlier has now failed, or is no longer known.
                self._payments.keep_reply(payment, None)
        return text

    def _tell_if_undelivered(self, payment: Payment) -> None:
        if payment.reply is None and payment.state is State.SETTLED:
            announce_undelivered(self._core, payment)
        elif payment.reply is not None:
            self._core.notices.clear(f"undelivered:{payment.id}")


def require_same_terms(approval: Approval, offer: x402.Offer, network: str) -> None:
    terms = approval.terms
    if (offer.payee, network) != (terms["payee"], terms["network"]):
        raise AutomatonError(
            "The payee or the network is not the approved one. Nothing was signed."
        )
    if offer.amount > Usd.parse(terms["amount"]):
        raise AutomatonError(f"The price has risen to {offer.amount}. Nothing was signed.")


def _is_outage(reply: Response) -> bool:
    if reply.status == 402:
        return not _FINAL_REFUSAL.search(str(x402.demand_in(reply).get("error")))
    return reply.status >= 500 or reply.status in (408, 429)
