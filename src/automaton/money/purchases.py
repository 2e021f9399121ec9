"""Buys over x402. What was paid for is asked for again with the same signature."""

import codecs
import hashlib
import mimetypes
import re
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Protocol
from urllib.parse import urlsplit

from automaton.core.address_guard import Guard, canonical_host
from automaton.core.approvals import Approval, ApprovalNeededError
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.http import HttpRequest, HttpResponse, NoReplyError
from automaton.core.text import excerpt, storable
from automaton.core.usd import Usd
from automaton.money import accounts, x402
from automaton.money.bank import Bank
from automaton.money.insiders import Insider, insider_at
from automaton.money.networks import ChainError
from automaton.money.payments import GoodsFile, Payment, PaymentKind, PaymentState, Spend
from automaton.money.sellers import announce_undelivered

_FOLDER = "purchases"
_TEXT_TYPES = re.compile(r"text/.*|application/(.*[-+])?(json|ndjson|xml|yaml|javascript)|")
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]{1,40})""")
# Python has codecs by these names, which are no character sets.
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")

# In the 202 of an automaton's shop, for an order that the same payment can collect later.
_ORDER_URL = re.compile(r'"status_url": ?"[^"]*/orders/')
# A 402 with any other reason may only mean that the seller's facilitator is down.
_FINAL_REFUSAL = re.compile("invalid|insufficient|unsupported|match", re.IGNORECASE)


def read_goods(reply: HttpResponse) -> tuple[str, GoodsFile | None]:
    """Give what the model is shown, and the file that this names, if it names one."""
    if reply.status == 402:
        demand = x402.demand_in(reply)
        asked = excerpt(str(demand.get("accepts")), 500)
        said = excerpt(str(demand.get("error")), 200)
        return f"HTTP 402: the seller refused the payment ({said}), and now asks: {asked}", None
    where = excerpt(reply.headers.get("location", ""), 500)
    if where and 300 <= reply.status < 400:
        return f"HTTP {reply.status}: a redirect to {where}, which is not followed.", None
    declared = reply.headers.get("content-type", "").lower()
    media_type = declared.partition(";")[0].strip()
    text, file = _decoded(reply.body, declared), None
    exact = text is not None and text.encode() == reply.body and _TEXT_TYPES.fullmatch(media_type)
    if reply.ok and reply.body and not exact:
        name = hashlib.sha256(reply.body).hexdigest()[:12]
        extension = mimetypes.guess_extension(media_type) or ".bin"
        file = GoodsFile(f"{_FOLDER}/{name}{extension}", reply.body)
        kind = excerpt(media_type, 80) or "no declared type"
        saved = f"[{len(reply.body):,} bytes of {kind}, saved unchanged in {file.path}]"
        text = f"{saved}\n{text}" if text else saved
    elif text is None:
        text = reply.text
    if reply.status == 200:
        return text, file
    location = f"Location: {where}\n" if where else ""
    return f"HTTP {reply.status}\n{location}{text}", file


def _decoded(body: bytes, content_type: str) -> str | None:
    """Give None for what is not text."""
    declared = _CHARSET.findall(content_type)[:1]
    # As in a browser, text that names no charset and is not UTF-8 is taken for Western.
    guessed = ["cp1252"] if content_type.startswith("text/") else []
    for charset in (*declared, "utf-8", *guessed):
        with suppress(LookupError, ValueError):
            if codecs.lookup(charset).name not in _NOT_CHARSETS:
                text = storable(body.decode(charset))
                return None if "\0" in text else text
    return None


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
    unpaid_reply: HttpResponse | None = None
    """The reply itself, if the seller asked for no payment."""
    paid_reply: HttpResponse | None = None
    """The reply itself, if the payment was sent just now."""


class Sponsor(Protocol):
    """Stands for work that buys within a budget of its own, such as a buyer's order."""

    key: str
    """Keeps its purchases apart from equal ones of other work."""

    def paying(self, spend: Spend) -> AbstractContextManager[Spend]:
        """Raise unless the budget covers it. The block signs what this yields."""


def seller_of(request: HttpRequest) -> str:
    return canonical_host(urlsplit(request.url).hostname or "").encode("idna").decode()


def with_payment(request: HttpRequest, payment: Payment) -> HttpRequest:
    header = x402.payment_header(payment.envelope, payment.authorization, payment.signature)
    return replace(request, headers={**request.headers, **header})


class Purchases:
    def __init__(self, core: Core, bank: Bank, sponsor: Sponsor | None = None) -> None:
        self._sponsor = sponsor
        self._core = core
        self._bank = bank
        self._payments = bank.gate.payments

    async def fetch(
        self,
        request: HttpRequest,
        guard: Guard,
        approval: Approval | None,
        job: int | None,
        account: str | None = None,
        unpaid: HttpResponse | None = None,
    ) -> Fetched:
        """Send the request, and pay if it is asked to. `account` is one under the purchases.

        `unpaid` is the reply to this request, if it has just been sent without a payment.
        """
        if earlier := await self._earlier(request, approval):
            fetched = await self._collect(request, guard, earlier)
            # Only a seller that took the money and now demands more is a case for the owner.
            if not fetched.refused or approval or earlier.state is not PaymentState.SETTLED:
                return fetched
        reply = unpaid or await self._bank.wallet.http.send(request, guard)
        if reply.status != 402:
            if approval and _is_outage(reply):
                raise OutageError(f"{seller_of(request)} answers HTTP {reply.status}.")
            return Fetched(*read_goods(reply), unpaid_reply=reply)
        connection = await self._bank.sync()
        offer = x402.choose_offer(reply, connection.network)
        spend = Spend(
            kind=PaymentKind.PURCHASE,
            account=account or self._account_for(connection.network.name, offer.payee),
            amount=offer.amount,
            memo=f"{request.method} {excerpt(request.url, 300)}",
            payee=offer.payee,
            idempotency_key=self._key_of(request),
            seller=seller_of(request),
            approval=approval.id if approval else None,
            job=job,
        )
        if approval:
            require_same_terms(approval, offer, connection.network.name)
        signer = self._bank.wallet.signer(connection.network)

        def sign() -> Payment:
            with self._sponsor.paying(spend) if self._sponsor else nullcontext(spend) as admitted:
                return self._bank.gate.authorize(
                    admitted, signer, seconds=offer.seconds, envelope=offer.envelope
                )

        try:
            payment = await self._bank.permitted(sign)
        except ApprovalNeededError as need:
            need.terms["request"] = self._key_of(request)
            raise
        return await self._collect(request, guard, payment)

    def _account_for(self, network: str, payee: str) -> str:
        if (insider := insider_at(self._core, payee)) and insider is not Insider.OWNER:
            return accounts.bought_from(network, insider)
        return accounts.on(network, accounts.PURCHASES)

    def _key_of(self, request: HttpRequest) -> str:
        digest = hashlib.sha256(f"{request.method} {request.url} ".encode() + request.body)
        return (self._sponsor.key if self._sponsor else "") + digest.hexdigest()

    def unfinished(self, request: HttpRequest) -> Payment | None:
        return self._payments.unfinished(self._core.settings.network, self._key_of(request))

    async def _earlier(self, request: HttpRequest, approval: Approval | None) -> Payment | None:
        network = self._core.settings.network

        def look() -> Payment | None:
            earlier = self._payments.unfinished(network, self._key_of(request))
            # An approval buys anew, unless it has already been used or the goods have come.
            if approval and earlier and earlier.state is PaymentState.SETTLED and not earlier.reply:
                return earlier if earlier.approval == approval.id else None
            return earlier

        if (earlier := look()) and earlier.state is PaymentState.OPEN:
            with suppress(ChainError):
                await self._bank.sync()
        return look()

    async def _collect(self, request: HttpRequest, guard: Guard, payment: Payment) -> Fetched:
        if payment.reply is not None and not payment.order_taken:
            return Fetched(payment.reply, payment.goods, payment)
        self._bank.gate.require_active()
        try:
            reply = await self._bank.wallet.http.send(with_payment(request, payment), guard)
        except NoReplyError as error:
            paid_reply, text, refused, outage = None, str(error), False, True
        else:
            paid_reply, text = reply, self._take_in(payment, reply)
            refused, outage = reply.status == 402, _is_outage(reply)
        # Goods go on at once. Without any, all depends on whether the money has left.
        delivered = self._payments.get(payment.id).reply is not None
        payment = await self._bank.confirm(payment, patient=not delivered)
        self._tell_if_undelivered(payment)
        if payment.reply is None:
            outage = outage and not (refused and payment.state is PaymentState.SETTLED)
            return Fetched(
                text,
                None,
                payment,
                delivered=False,
                refused=refused,
                outage=outage,
                paid_reply=paid_reply,
            )
        # A seller that takes no payment twice has delivered with its 202, however that looked.
        unfinished = payment.order_taken and not refused
        return Fetched(
            payment.reply, payment.goods, payment, unfinished=unfinished, paid_reply=paid_reply
        )

    def _take_in(self, payment: Payment, reply: HttpResponse) -> str:
        """Store the receipt and the goods before anything else can fail."""
        text, goods = read_goods(reply)
        with self._core.database.transaction():
            self._payments.note_transaction(payment, x402.transaction_in(reply))
            if reply.ok:
                taken = reply.status == 202 and bool(_ORDER_URL.search(text))
                self._payments.keep_reply(payment, text, goods, order_taken=taken)
            elif payment.state is PaymentState.VOID or not (
                reply.status == 402 or _is_outage(reply)
            ):
                # An order that was taken earlier has now failed, or is no longer known.
                self._payments.keep_reply(payment, None)
        return text

    def _tell_if_undelivered(self, payment: Payment) -> None:
        if payment.reply is None and payment.state is PaymentState.SETTLED:
            announce_undelivered(self._core, payment)
        elif payment.reply is not None:
            self._core.notices.clear(payment.undelivered_notice)


def require_same_terms(approval: Approval, offer: x402.Offer, network: str) -> None:
    terms = approval.terms
    if (offer.payee, network) != (terms["payee"], terms["network"]):
        raise AutomatonError(
            "The payee or the network is not the approved one. Nothing was signed."
        )
    if offer.amount > Usd.parse(terms["amount"]):
        raise AutomatonError(f"The price has risen to {offer.amount}. Nothing was signed.")


def _is_outage(reply: HttpResponse) -> bool:
    if reply.status == 402:
        return not _FINAL_REFUSAL.search(str(x402.demand_in(reply).get("error")))
    return reply.status >= 500 or reply.status in (408, 429)
