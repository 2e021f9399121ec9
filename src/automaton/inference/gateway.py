"""A model call that the wallet pays for over x402, at the quoted price. No API key is ever sent."""

import asyncio
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass

import httpx2
from pydantic_ai import models
from pydantic_ai.providers import infer_provider_class

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.http import NoReplyError, Request, Response
from automaton.inference.billing import Attempt, Completion
from automaton.inference.faults import Fault, ModelFaultError
from automaton.inference.models import Model
from automaton.inference.providers import compatible_client, http_client
from automaton.inference.sizing import GATEWAY_FEE, GATEWAY_MARKUP
from automaton.inference.transmission import Transmission
from automaton.treasury.bank import Bank
from automaton.treasury.limits import OverLimitError
from automaton.treasury.payments import MOST_UNANSWERED, Kind, Payment, Spend
from automaton.treasury.purchases import with_payment
from automaton.wallet import x402

_FRESH_SECONDS = 30


def refuses_tools_while_reasoning(model: Model) -> bool:
    """Tell whether OpenAI's chat completions take tools for it only with its reasoning off."""
    name = model.wire_name.rpartition("/")[2]
    profile = dict(infer_provider_class("openai").model_profile(name) or {})
    return bool(
        profile.get("openai_chat_function_tools_require_reasoning_off")
        and profile.get("openai_supports_reasoning_effort_none")
    )


@dataclass
class _Call:
    attempt: Attempt
    payment: Payment | None = None
    failure: Exception | None = None
    """The SDK would wrap it beyond recognition."""


_current: ContextVar[_Call] = ContextVar("call")


class Gateway(httpx2.AsyncBaseTransport):
    """Sits under the provider's SDK as its transport, and pays when that meets a 402."""

    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._bank = bank
        self._payments = bank.treasury.payments
        self._clients: dict[tuple[Model, bool], models.Model] = {}

    async def prepare(self) -> None:
        if not (url := self._core.settings.models.base_url):
            raise AutomatonError("Paying by x402 needs a gateway. Set `models.base_url` to one.")
        await self._bank.sync(unless_fresher_than=_FRESH_SECONDS)
        if self._payments.distrusted(url):
            raise AutomatonError(
                f"The gateway is frozen: it was paid {MOST_UNANSWERED} times and gave no answer. "
                "Choose another, or write that off with `automaton reconcile --accept`."
            )

    async def call(self, attempt: Attempt) -> Completion:
        call = _Call(attempt)
        _current.set(call)
        try:
            completion = await Transmission(self._core, self._client(attempt), attempt).run()
        except ModelFaultError as error:
            raise call.failure or error from None
        except asyncio.CancelledError:
            # We hung up, so the missing answer does not count against the gateway.
            if call.payment:
                self._payments.conclude(call.payment)
            raise
        if call.payment and (completion.stop or completion.reasoned):
            self._payments.conclude(call.payment)
            await self._bank.confirm(call.payment, patient=False)
        return completion

    def _client(self, attempt: Attempt) -> models.Model:
        model, responses_api = wanted = attempt.model, attempt.quirks.needs_responses_api
        if wanted not in self._clients:
            # Gateways quote by `max_tokens`.
            self._clients[wanted] = compatible_client(
                model,
                None,
                http_client(self),
                responses_api=responses_api,
                max_completion_tokens=False,
            )
        return self._clients[wanted]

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
        call.payment = self._pay(call.attempt, reply)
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

    def _pay(self, attempt: Attempt, demand: Response) -> Payment:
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
        if offer.amount > thought.tab.room.left:
            raise OverLimitError(offer.amount, thought.tab.room)
        spend = Spend(
            kind=Kind.THOUGHT,
            account=thought.tab.account,
            amount=offer.amount,
            memo=attempt.model.name,
            payee=offer.payee,
            seller=attempt.model.base_url,
            job=thought.tab.job,
        )
        payment = self._bank.treasury.authorize(
            spend, self._bank.wallet.signer(network), seconds=offer.seconds, envelope=offer.envelope
        )
        thought.charge(offer.amount)
        return payment
