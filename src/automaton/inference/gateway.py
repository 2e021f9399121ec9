"""A model call that the wallet pays for over x402, at the quoted price. No API key is ever sent."""

from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal

import httpx2
from pydantic_ai import models

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.http import NoReplyError, Request, Response
from automaton.core.money import ZERO, Usd
from automaton.inference.billing import Job, Reply, require_content
from automaton.inference.faults import Fault, ModelFaultError
from automaton.inference.models import Model
from automaton.inference.providers import Providers, compatible_client
from automaton.treasury.bank import Bank
from automaton.treasury.limits import OverLimitError
from automaton.treasury.payments import MOST_UNANSWERED, Kind, Payment, Spend
from automaton.treasury.purchases import with_payment
from automaton.wallet import x402

_MARKUP, _FEE = Decimal("1.5"), Usd.parse("0.002")
_FRESH_SECONDS = 30


def list_price_within(money: Usd) -> Usd:
    """The list price whose highest acceptable quote is `money`."""
    return max(money - _FEE, ZERO).scaled(1 / _MARKUP)


@dataclass
class _Call:
    job: Job
    payment: Payment | None = None
    failure: Exception | None = None
    """The SDK would wrap it beyond recognition."""


_current: ContextVar[_Call] = ContextVar("call")


class Gateway(httpx2.AsyncBaseTransport):
    """Sits under the provider's SDK as its transport, and pays when that meets a 402."""

    def __init__(self, core: Core, bank: Bank, providers: Providers) -> None:
        self._core = core
        self._bank = bank
        self._payments = bank.treasury.payments
        self._providers = providers
        self._clients: dict[Model, models.Model] = {}

    async def prepare(self) -> None:
        if not (url := self._core.settings.models.base_url):
            raise AutomatonError("Paying by x402 needs a gateway. Set `models.base_url` to one.")
        await self._bank.sync(unless_fresher_than=_FRESH_SECONDS)
        if self._payments.distrusted(url):
            raise AutomatonError(
                f"The gateway is frozen: it was paid {MOST_UNANSWERED} times and gave no answer. "
                "Choose another, or write that off with `automaton reconcile --accept`."
            )

    async def call(self, job: Job) -> Reply:
        if job.model not in self._clients:
            self._clients[job.model] = compatible_client(job.model, None, transport=self)
        call = _Call(job)
        _current.set(call)
        try:
            response = await self._providers.send(self._clients[job.model], job)
        except ModelFaultError as error:
            raise call.failure or error from None
        require_content(response)
        if call.payment is None:
            return Reply(job.model.name, response, ZERO)
        self._payments.conclude(call.payment)
        await self._bank.confirm(call.payment, patient=False)
        return Reply(job.model.name, response, call.payment.amount)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        call, seconds = _current.get(), self._core.settings.models.timeout_seconds
        headers = {"content-type": "application/json"}
        plain = Request("POST", str(request.url), await request.aread(), headers, seconds)
        try:
            reply = await self._buy(call, plain)
        except NoReplyError as error:
            fault = Fault.UNDELIVERED if call.payment else Fault.OUTAGE
            call.failure = ModelFaultError(fault, str(error))
            raise
        except Exception as error:
            call.failure = error
            raise
        kept = {k: v for k, v in reply.headers.items() if k in ("content-type", "retry-after")}
        return httpx2.Response(reply.status, headers=kept, content=reply.body)

    async def _buy(self, call: _Call, request: Request) -> Response:
        http = self._bank.wallet.http
        reply = await http.send(request)
        if reply.status != 402:
            return reply
        call.payment = self._pay(call.job, reply)
        paid = with_payment(request, call.payment)
        # Sending the same payment a second time is free.
        with suppress(NoReplyError):
            reply = await http.send(paid)
            if reply.status < 500 and reply.status != 402:
                return reply
        reply = await http.send(paid)
        if reply.status == 402:
            said = x402.demand_in(reply).get("error")
            raise ModelFaultError(Fault.UNDELIVERED, f"it refused the payment: {str(said)[:100]!r}")
        return reply

    def _pay(self, job: Job, demand: Response) -> Payment:
        network = self._bank.wallet.connect().network
        try:
            offer = x402.choose_offer(demand, network)
        except x402.OfferError as error:
            raise ModelFaultError(Fault.BAD_QUOTE, str(error)) from None
        ceiling = job.tariff.worst(job.request.likely_tokens, job.max_tokens).scaled(_MARKUP) + _FEE
        if offer.amount > ceiling:
            detail = f"it asks {offer.amount}, and the list price allows {ceiling}"
            raise ModelFaultError(Fault.BAD_QUOTE, detail)
        if offer.amount > job.tab.room.left:
            raise OverLimitError(offer.amount, job.tab.room)
        spend = Spend(
            kind=Kind.THOUGHT,
            account=job.tab.account,
            amount=offer.amount,
            memo=job.model.name,
            payee=offer.payee,
            seller=job.model.base_url,
            job=job.tab.job,
        )
        payment = self._bank.treasury.authorize(
            spend, self._bank.wallet.signer(network), seconds=offer.seconds, envelope=offer.envelope
        )
        job.tab.spent += offer.amount
        return payment
