"""Pays for a model call from the wallet over x402, at the quoted price. It sends no API key."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import httpx2

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.errors import AutomatonError
from automaton.core.http import HttpRequest, HttpResponse, NoReplyError
from automaton.models.faults import Fault, ModelFaultError
from automaton.models.messages import Completion
from automaton.models.providers import Client
from automaton.models.records import Attempt
from automaton.models.sdk.calls import Endpoint
from automaton.models.sending import SdkLostError, Transmission
from automaton.models.sizing import GATEWAY_FEE, GATEWAY_MARKUP
from automaton.money import x402
from automaton.money.bank import Bank
from automaton.money.limits import OverLimitError
from automaton.money.payments import MOST_UNANSWERED, Payment, PaymentKind, Spend
from automaton.money.purchases import with_payment

_FRESH_SECONDS = 30
_AWAITED_SECONDS = 7 * DAY


@dataclass(eq=False)
class _PaidCall:
    attempt: Attempt
    payment: Payment | None = None
    failure: Exception | None = None
    """The SDK would wrap it beyond recognition."""


class Gateway:
    """Sends the SDK's requests, and pays when one meets a 402."""

    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._bank = bank
        self._payments = bank.gate.payments
        self._under_way: list[_PaidCall] = []

    async def prepare(self) -> None:
        if not (url := self._core.settings.models.base_url):
            raise AutomatonError("Paying by x402 needs a gateway. Set `models.base_url` to one.")
        await self._bank.sync(unless_fresher_than=_FRESH_SECONDS)
        for forgotten in self._payments.awaited_since(self._core.clock.now() - _AWAITED_SECONDS):
            self._payments.acknowledge(forgotten)
        if self._payments.distrusted(url):
            raise AutomatonError(
                f"The gateway is frozen: it was paid {MOST_UNANSWERED} times and gave no answer. "
                "Choose another, or write that off with `automaton reconcile --accept`."
            )

    async def call(self, sized: Callable[[], Attempt]) -> Completion:
        """Pay for one try. If a cancel or any crash cuts it off, its payment is resent."""
        call = _PaidCall(sized())
        model, quirks = call.attempt.model, call.attempt.quirks
        endpoint = Endpoint(None, model.wire_name, model.base_url, None, quirks.needs_responses_api)
        client = await Client.of(endpoint, partial(self._exchange, call))
        # Not left to be learned, since a rejection may come after the payment.
        quirks.no_reasoning_with_tools |= client.reasoning.must_be_off_for_tools
        call.attempt = sized()
        self._under_way.append(call)
        try:
            completion = await Transmission(self._core, client, call.attempt).run()
            if call.payment:
                # Before it is acknowledged, so that the answer is not lost to a crash in this wait.
                await self._bank.confirm(call.payment, patient=False)
        except SdkLostError:
            raise
        except ModelFaultError as error:
            self._end(call, answered=False)
            raise call.failure or error from None
        finally:
            self._under_way.remove(call)
        self._end(call, answered=bool(completion.stop or completion.reasoned))
        return completion

    def _end(self, call: _PaidCall, *, answered: bool) -> None:
        if call.payment and answered:
            self._payments.acknowledge(call.payment)
        elif call.payment:
            # From now on it counts against the gateway.
            self._payments.await_answer(call.payment, None)

    async def _exchange(self, call: _PaidCall, request: httpx2.Request) -> httpx2.Response:
        seconds = self._core.settings.models.timeout_seconds
        headers = {"content-type": "application/json"}
        plain = HttpRequest("POST", str(request.url), await request.aread(), headers, seconds)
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

    async def _buy(self, call: _PaidCall, request: HttpRequest) -> HttpResponse:
        demand = await self._bank.wallet.http.send(request)
        if demand.status != 402:
            return demand
        idempotency_key = _idempotency_key(call.attempt, request)
        if reply := await self._resume(call, request, idempotency_key):
            return reply
        with self._core.database.transaction():
            payment = self._pay(call.attempt, demand, idempotency_key)
            self._payments.await_answer(payment, request.body)
        call.payment = payment
        reply = await self._send(request, payment)
        if reply.status == 402:
            said = x402.demand_in(reply).get("error")
            raise ModelFaultError(Fault.UNDELIVERED, f"it refused the payment: {str(said)[:100]!r}")
        return reply

    async def _resume(
        self, call: _PaidCall, request: HttpRequest, idempotency_key: str
    ) -> HttpResponse | None:
        """Resend the payment of an interrupted try at this question, with the bytes it paid for."""
        earlier = self._payments.unfinished(self._core.settings.network, idempotency_key)
        taken = {each.payment.id for each in self._under_way if each.payment}
        if not earlier or not earlier.awaited_request or earlier.id in taken:
            return None
        call.payment = earlier
        reply = await self._send(replace(request, body=earlier.awaited_request), earlier)
        if reply.ok:
            call.attempt.thought.cost += earlier.amount
            return reply
        # A standard gateway takes no payment twice. We hung up, so that is not its fault.
        self._payments.acknowledge(earlier)
        call.payment = None
        return None

    async def _send(self, request: HttpRequest, payment: Payment) -> HttpResponse:
        """Send it a second time if the first fails, which is free."""
        http, paid, reply = self._bank.wallet.http, with_payment(request, payment), None
        with suppress(NoReplyError):
            reply = await http.send(paid)
        if reply is None or reply.status >= 500 or reply.status == 402:
            reply = await http.send(paid)
        self._payments.note_transaction(payment, x402.transaction_in(reply))
        return reply

    def _pay(self, attempt: Attempt, demand: HttpResponse, idempotency_key: str) -> Payment:
        network = self._bank.wallet.connect().network
        try:
            offer = x402.choose_offer(demand, network)
        except x402.OfferError as error:
            raise ModelFaultError(Fault.BAD_QUOTE, str(error)) from None
        thought = attempt.thought
        listed = attempt.tariff.worst(thought.request.likely_tokens, attempt.max_tokens)
        ceiling = listed.scaled(GATEWAY_MARKUP) + GATEWAY_FEE
        if offer.amount > ceiling:
            detail = f"it asks {offer.amount}, and the list price allows {ceiling}"
            raise ModelFaultError(Fault.BAD_QUOTE, detail)
        if offer.amount > thought.budget.room.left:
            raise OverLimitError(offer.amount, thought.budget.room)
        spend = Spend(
            kind=PaymentKind.THOUGHT,
            account=thought.budget.account,
            amount=offer.amount,
            memo=attempt.model.name,
            payee=offer.payee,
            idempotency_key=idempotency_key,
            seller=attempt.model.base_url,
            job=thought.budget.job,
        )
        payment = self._bank.gate.authorize(
            spend, self._bank.wallet.signer(network), seconds=offer.seconds, envelope=offer.envelope
        )
        thought.charge(offer.amount)
        return payment


def _idempotency_key(attempt: Attempt, request: HttpRequest) -> str:
    question = attempt.thought.request.question
    asked = repr((request.url, attempt.model.name, question or request.body))
    return f"thought {hashlib.sha256(asked.encode()).hexdigest()}"
