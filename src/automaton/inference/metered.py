"""The one metered model call: hold the worst case, call, post the real cost."""

import asyncio
from dataclasses import dataclass

from pydantic_ai.messages import ModelResponse

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.money import ZERO, Usd
from automaton.inference.conversation import Request, likely_tokens
from automaton.inference.faults import Fault, ModelFaultError, Setback, Setbacks
from automaton.inference.models import SUCCESSORS, Model, ladder
from automaton.inference.prices import Tariff, UnpricedError, tariff_of
from automaton.inference.providers import Providers
from automaton.ledger.holds import Hold
from automaton.treasury.gate import Cause, Limit, OverLimitError, Room, Treasury
from automaton.treasury.tiers import Tier

_LEAST_OUTPUT_TOKENS = 512


@dataclass
class Tab:
    """What the caller may still spend, and what its calls have cost, failed ones included."""

    cause: Cause
    allowed: Usd
    spent: Usd = ZERO


@dataclass(frozen=True)
class Reply:
    model: str
    response: ModelResponse
    cost: Usd


class ModelUnavailableError(AutomatonError):
    def __init__(self, setback: Setback) -> None:
        super().__init__(setback.text)
        self.retry_at = setback.until


class HistoryRejectedError(AutomatonError):
    """The provider refuses the conversation so far, but may take a fresh one."""


class Inference:
    def __init__(self, core: Core, treasury: Treasury) -> None:
        self._core = core
        self._treasury = treasury
        self._providers = Providers(core.home)
        self._setbacks = Setbacks(core)
        # A new process may have a new environment.
        self._setbacks.allow_retry(only=Fault.KEY)

    async def think(self, request: Request, tier: Tier, tab: Tab) -> Reply:
        """Ask the tier's model or, if money is too short for it, the next cheaper one."""
        *dearer, cheapest = ladder(self._core.settings.models, tier)
        for model in dearer:
            try:
                return await self._ask_or_fall_back(model, request, tab)
            except OverLimitError as error:
                # A wake at its cap should end, not limp on with a weaker model.
                if error.room.limit is Limit.WAKE:
                    raise
        return await self._ask_or_fall_back(cheapest, request, tab)

    async def _ask_or_fall_back(self, model: Model, request: Request, tab: Tab) -> Reply:
        outcome = await self._ask(model, request, tab)
        if isinstance(outcome, Reply):
            return outcome
        setbacks = [outcome]
        for stand_in in self._stand_ins(model, outcome):
            try:
                outcome = await self._ask(stand_in, request, tab)
            except (OverLimitError, UnpricedError):
                continue
            if isinstance(outcome, Reply):
                return outcome
            setbacks.append(outcome)
        raise ModelUnavailableError(min(setbacks, key=lambda setback: setback.until))

    def _stand_ins(self, model: Model, setback: Setback) -> list[Model]:
        retired = setback.fault == Fault.UNKNOWN_MODEL.name and not model.base_url
        names = [
            SUCCESSORS.get(model.name) if retired else None,
            self._core.settings.models.fallback,
        ]
        return [Model(name, model.base_url) for name in names if name and name != model.name]

    async def _ask(self, model: Model, request: Request, tab: Tab) -> Reply | Setback:
        if setback := self._setbacks.holding(model):
            return setback
        try:
            reply = await self._call(model, request, tab)
        except ModelFaultError as error:
            if error.fault in (Fault.TOO_LONG, Fault.REJECTED) and request.history:
                raise HistoryRejectedError(f"{model.name} {error.fault.advice} ({error})") from None
            return self._setbacks.record(model, error)
        self._setbacks.clear(model)
        return reply

    async def _call(self, model: Model, request: Request, tab: Tab) -> Reply:
        settings = self._core.settings.models
        tariff = tariff_of(model, settings, self._core.clock.now())
        # Connecting is slow the first time, and a crash during it should cost nothing.
        self._providers.client(model)
        hold, max_tokens = self._hold(model, tariff, request, tab)
        try:
            response = await self._providers.send(
                model, request, max_tokens=max_tokens, timeout_seconds=settings.timeout_seconds
            )
        except ModelFaultError as error:
            if error.fault in (Fault.LOST, Fault.EMPTY):
                tab.spent += self._treasury.book_lost_thought(hold, "no answer arrived")
            else:
                self._treasury.funds.holds.void(hold)
            raise
        except asyncio.CancelledError:
            tab.spent += self._treasury.book_lost_thought(hold, "the call was interrupted")
            raise
        cost, note = _cost(response, request, tariff)
        self._treasury.funds.holds.post(hold, cost, note=note)
        tab.spent += cost
        if not response.tool_calls and not (response.text or "").strip():
            raise ModelFaultError(Fault.EMPTY)
        return Reply(model.name, response, cost)

    def _hold(self, model: Model, tariff: Tariff, request: Request, tab: Tab) -> tuple[Hold, int]:
        """Hold the worst case, with the output limit shrunk to what there is money for."""
        wanted = self._core.settings.models.max_output_tokens
        least = min(wanted, _LEAST_OUTPUT_TOKENS)
        with self._core.database.transaction():
            room = self._treasury.room_to_think(tab.cause)
            room = min(room, Room(tab.allowed - tab.spent, Limit.WAKE))
            max_tokens = tariff.affordable_output(request.most_tokens, wanted, room.left)
            if max_tokens < least:
                raise OverLimitError(tariff.worst(request.most_tokens, least), room)
            hold = self._treasury.hold_for_thought(
                tab.cause,
                tariff.worst(request.most_tokens, max_tokens),
                estimate=tariff.estimate(request.likely_tokens, least),
                memo=model.name,
            )
        return hold, max_tokens


def _cost(response: ModelResponse, request: Request, tariff: Tariff) -> tuple[Usd, str]:
    usage = response.usage
    note = f"{usage.input_tokens} in ({usage.cache_read_tokens} cached), {usage.output_tokens} out"
    if usage.cost is not None and usage.cost > 0 and not tariff.set_by_owner:
        return Usd.nearest(usage.cost), f"{note}, as charged"
    if usage.input_tokens > 0:
        try:
            return tariff.cost(usage), note
        except ValueError:
            pass  # Counts that contradict each other are as good as none.
    output_tokens = max(likely_tokens(response), usage.output_tokens)
    return tariff.estimate(request.likely_tokens, output_tokens), "estimated, no usage reported"
