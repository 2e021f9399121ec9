"""Makes the model calls that Conway's credits pay for."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import ROUND_UP, Decimal
from functools import partial

import httpx2

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.usd import ZERO, Usd
from automaton.models.faults import Fault, ModelFaultError
from automaton.models.messages import Completion, TokenUsage
from automaton.models.prepaid import call_prepaid
from automaton.models.prices import Tariff, tariff_of
from automaton.models.providers import Client, Connections
from automaton.models.records import Attempt
from automaton.models.sdk.calls import Endpoint
from automaton.models.selection import Model
from automaton.models.sending import Transmission
from automaton.models.sizing import MODEST_OUTPUT_TOKENS
from automaton.money.bank import Bank
from automaton.money.limits import Headroom, Limit, OverLimitError
from automaton.plugins.conway import sign_in
from automaton.plugins.conway.api import whole_cents
from automaton.plugins.conway.cloud import Conway
from automaton.plugins.conway.credits import FLOOR, LOW_WATER

_MARKUP, _CENT = Decimal("1.3"), Decimal("0.01")


@dataclass(frozen=True)
class ResoldTariff(Tariff):
    """Charges the maker's price and 30%, rounded up to a cent for each call."""

    def affordable_output(self, input_tokens: int, wanted: int, money: Usd) -> int:
        before_markup = whole_cents(money).scaled(1 / _MARKUP)
        return Tariff(self.prices).affordable_output(input_tokens, wanted, before_markup)

    def dollars(self, usage: TokenUsage) -> Decimal:
        return max((super().dollars(usage) * _MARKUP).quantize(_CENT, ROUND_UP), _CENT)


class ConwayReseller:
    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._conway = bank.vendor(Conway)
        self._credits = self._conway.credits
        self._connections = Connections()

    def tariff(self, model: Model) -> Tariff:
        listed = tariff_of(Model(model.name), self._core.settings.models, self._core.clock.now())
        # As the owner's, so that no cost that a reply passes on from the maker is believed.
        return ResoldTariff(listed.prices, True, listed.context_tokens)

    async def call(self, sized: Callable[..., Attempt]) -> Completion:
        key = await self._key()
        with suppress(AutomatonError):
            await self._credits.sync(unless_fresher_than=MINUTE)
        # Sized first, so that a thought which a limit refuses buys no credits either.
        attempt = sized()
        # Credits are not bought for room that a reply seldom uses.
        modest = min(attempt.max_tokens, MODEST_OUTPUT_TOKENS)
        worst = replace(attempt, max_tokens=modest).worst_cost
        await self._conway.top_ups.refill(below=max(worst, LOW_WATER))
        model = Model(f"conway:{attempt.model.wire_name}", f"{self._conway.client.api.url}/v1")
        client = await self._client(model, key, attempt.quirks.needs_responses_api)
        free = self._credits.free
        attempt = sized(Headroom(free if free >= FLOOR else ZERO, Limit.BALANCE))
        transmission = Transmission(self._core, client, replace(attempt, model=model))
        gate = self._conway.bank.gate
        try:
            return await call_prepaid(
                self._core,
                transmission,
                gate.funds.holds,
                partial(gate.hold_credits, self._credits.purse),
            )
        except ModelFaultError as error:
            raise await self._classified(error, worst) from None

    async def _client(self, model: Model, key: str, responses_api: bool) -> Client:
        async def send(request: httpx2.Request) -> httpx2.Response:
            """Send the bare key, as Conway's own clients do."""
            request.headers["authorization"] = key
            return await self._connections.send(request)

        newer = re.match(r"o[1-9]|gpt-([5-9]|4\.1)", model.wire_name) is not None
        endpoint = Endpoint(None, model.wire_name, model.base_url, key, responses_api, newer)
        return await Client.of(endpoint, send)

    async def _key(self) -> str:
        """Give the API key. A child signs itself in, since it has no owner at hand."""
        core = self._core
        try:
            if sign_in.is_descendant(core) and not sign_in.own_key(core):
                await sign_in.log_in(core, self._conway.client.api, self._conway.identity)
            return sign_in.api_key(core)
        except AutomatonError as error:
            raise ModelFaultError(Fault.RESELLER_KEY, str(error)) from None

    async def _classified(self, error: ModelFaultError, worst: Usd) -> Exception:
        """Say whose fault a failure is: a 402 means no credits, and a quota is Conway's own."""
        if error.complaint and error.complaint.status == 402:
            with suppress(AutomatonError):
                await self._credits.sync()
            if self._credits.free < FLOOR:
                return OverLimitError(worst, Headroom(ZERO, Limit.BALANCE))
            return ModelFaultError(Fault.OUTAGE, str(error))
        if error.fault is Fault.QUOTA:
            return ModelFaultError(Fault.RESELLER_QUOTA, str(error), error.retry_after)
        if error.fault is Fault.KEY:
            return ModelFaultError(Fault.RESELLER_KEY, f"{error}; run `automaton conway login`")
        return error


def open_reseller(core: Core, bank: Bank) -> ConwayReseller:
    return bank.vendor(ConwayReseller)
