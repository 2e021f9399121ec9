"""Buying over x402. What was paid for is asked for again with the same signature."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from automaton.core.address_guard import Guard, canonical_host
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.http import NoReplyError, Request, Response
from automaton.core.money import Usd
from automaton.core.notices import NoticeKind
from automaton.core.text import excerpt
from automaton.ledger import accounts
from automaton.policy.approvals import Approval, ApprovalNeededError
from automaton.treasury.bank import Bank
from automaton.treasury.payments import Kind, Payment, Spend, State
from automaton.wallet import x402
from automaton.wallet.errors import ChainError

# The seller has taken the order, and the result is still to come.
_ACCEPTED = "HTTP 202\n"


@dataclass(frozen=True)
class Fetched:
    text: str
    """The reply, or what is known instead of one."""
    payment: Payment | None = None
    delivered: bool = True

    @property
    def unfinished(self) -> bool:
        return self.text.startswith(_ACCEPTED)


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
            fetched, refused = await self._collect(request, guard, earlier)
            # Only a seller that took the money and now demands more is a case for the owner.
            if not refused or approval or earlier.state is not State.SETTLED:
                return fetched
        reply = await self._bank.wallet.http.send(request, guard)
        if reply.status != 402:
            return Fetched(_shown(reply))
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
        return (await self._collect(request, guard, payment))[0]

    async def _earlier(self, request: Request, approval: Approval | None) -> Payment | None:
        network = self._core.settings.network

        def look() -> Payment | None:
            earlier = self._payments.unfinished(network, intent_of(request))
            # An approval buys anew, unless it has already been used or the goods have come.
            if approval and earlier and earlier.state is State.SETTLED and not earlier.reply:
                return earlier if earlier == self._payments.by_approval(approval.id) else None
            return earlier

        if (earlier := look()) and earlier.state is State.OPEN:
            with suppress(ChainError):
                await self._bank.sync()
        return look()

    async def _collect(
        self, request: Request, guard: Guard, payment: Payment
    ) -> tuple[Fetched, bool]:
        """Also says whether the seller answered the payment with another demand."""
        if payment.reply is not None and not payment.reply.startswith(_ACCEPTED):
            return Fetched(payment.reply, payment), False
        self._bank.treasury.require_active()
        refused = False
        try:
            reply = await self._bank.wallet.http.send(with_payment(request, payment), guard)
        except NoReplyError as error:
            text = str(error)
        else:
            text, refused = _shown(reply), reply.status == 402
            if reply.ok:
                self._payments.keep_reply(payment, text)
            elif payment.reply is not None:
                # It was accepted earlier, and has now failed or is no longer known.
                self._payments.keep_reply(payment, None)
        payment = await self._bank.confirm(payment, patient=False)
        if payment.reply is None and payment.state is State.SETTLED:
            self._core.notices.tell(
                NoticeKind.MONEY,
                f"{payment.amount} was paid for {payment.memo}, and nothing was delivered. "
                f"To claim it back, show the seller: {payment.receipt}.",
                standing=f"undelivered:{payment.id}",
            )
        elif payment.reply is not None:
            self._core.notices.clear(f"undelivered:{payment.id}")
        return Fetched(text, payment, delivered=payment.reply is not None), refused


def require_same_terms(approval: Approval, offer: x402.Offer, network: str) -> None:
    terms = approval.terms
    if (offer.payee, network) != (terms["payee"], terms["network"]):
        raise AutomatonError(
            "The payee or the network is not the approved one. Nothing was signed."
        )
    if offer.amount > Usd.parse(terms["amount"]):
        raise AutomatonError(f"The price has risen to {offer.amount}. Nothing was signed.")


def _shown(reply: Response) -> str:
    if reply.status == 200:
        return reply.text
    if reply.status == 402:
        demand = x402.demand_in(reply)
        asked = excerpt(str(demand.get("accepts")), 500)
        said = excerpt(str(demand.get("error")), 200)
        return f"HTTP 402: the seller refused the payment ({said}), and now asks: {asked}"
    where = reply.headers.get("location")
    if where and 300 <= reply.status < 400:
        return f"HTTP {reply.status}: a redirect to {excerpt(where, 500)}, which is not followed."
    return f"HTTP {reply.status}\n{reply.text}"
