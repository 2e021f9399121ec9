"""Makes the one metered model call: which model answers, and which stands in when it cannot."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from pydantic_ai.messages import ModelResponse, TextPart

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.settings import Effort
from automaton.core.usd import Usd
from automaton.models.attempts import Completion, Reply, Stop, Thought
from automaton.models.faults import Fault, ModelBackoff, ModelBackoffs, ModelFaultError
from automaton.models.prices import Succession, UnpricedError, succession
from automaton.models.request import InferenceRequest
from automaton.models.selection import Model, ladder
from automaton.models.sizing import LEAST_OUTPUT_TOKENS
from automaton.models.tries import Tries
from automaton.money.bank import Bank, open_bank
from automaton.money.funds import Tier
from automaton.money.limits import OWN_LIMITS, Budget, Cause, OverLimitError

_REJECTIONS = (Fault.TOO_LONG, Fault.REJECTED, Fault.FILTERED)
_MOST_WAITS = 100
_SILENCES = (Fault.EMPTY, Fault.ALL_REASONING)
_EFFORTS: dict[Tier, Effort] = {Tier.HIGH: "medium", Tier.NORMAL: "medium", Tier.LOW_COMPUTE: "low"}


class ModelUnavailableError(AutomatonError):
    def __init__(self, setback: ModelBackoff, *, rejected: bool = False) -> None:
        """`rejected`: the provider has just refused this very request, perhaps for its content."""
        super().__init__(setback.text)
        self.rejected = rejected
        self.retry_at = setback.until


class HistoryRejectedError(AutomatonError):
    """The provider refuses the conversation so far, but may take a fresh one."""

    def __init__(self, text: str, *, too_long: bool = False) -> None:
        super().__init__(text)
        self.too_long = too_long


class Inference:
    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._tries = Tries(core, bank)
        self._setbacks = ModelBackoffs(core)
        # A new process may have a new environment.
        self._setbacks.allow_retry(only=Fault.KEY)

    async def think(
        self,
        request: InferenceRequest,
        tier: Tier,
        budget: Budget,
        on_text: Callable[[str], None] | None = None,
    ) -> Reply:
        """Ask the tier's model or, if money is too short for it, the next cheaper one.

        `on_text` gets the reply's words so far as they grow, and "" when they are withdrawn.
        Every try is booked and added to `tab.spent` before this returns or raises.
        """
        effort = self._core.settings.models.effort or _EFFORTS.get(tier, "none")
        thought = Thought(request, budget, effort, on_text)
        for _ in range(_MOST_WAITS):
            try:
                return _reply(*await self._descend(tier, thought), thought)
            except OverLimitError as error:
                if error.room.limit in OWN_LIMITS:
                    raise
                short = self.least_cost(request, tier) - error.room.left
                if not await self._tries.wait_for_holds(short):
                    raise
        return _reply(*await self._descend(tier, thought), thought)

    async def try_out(self, model: Model, request: InferenceRequest, budget: Budget) -> Reply:
        """Ask that very model, whatever its past faults. A new fault holds up nobody else."""
        thought = Thought(request, budget, "low")
        completion = await self._tries.complete(model, thought)
        self._setbacks.clear(model)
        return _reply(model, completion, thought)

    def least_cost(self, request: InferenceRequest, tier: Tier) -> Usd:
        """Give the money that the shortest answer from the cheapest working model needs."""
        settings = self._core.settings.models
        models = [self._serving(model) for model in ladder(settings, tier)]
        if (setback := self._setbacks.holding(models[0])) and not settings.fallback:
            raise ModelUnavailableError(setback)
        least = min(settings.max_output_tokens or LEAST_OUTPUT_TOKENS, LEAST_OUTPUT_TOKENS)
        return min(self._tries.tariff(m).worst(request.most_tokens, least) for m in models)

    def window(self, tier: Tier) -> int | None:
        """Give the tokens that a request may have and still leave room for a reply, if known."""
        model = self._model_of(tier)
        if (whole := self._tries.windows.of(model)) is None:
            return None
        return whole - min(self._tries.ceiling(model), whole // 4)

    def cache_seconds(self, tier: Tier) -> float:
        """Give the time for which the provider is likely to keep a prompt cached."""
        model = self._model_of(tier)
        is_claude = model.provider == "anthropic" or "claude" in model.wire_name
        return (5 if is_claude else 30) * MINUTE

    def _model_of(self, tier: Tier) -> Model:
        settings = self._core.settings.models
        models = ladder(settings, tier) or ladder(settings, Tier.CRITICAL)
        return self._serving(models[0])

    def _serving(self, model: Model) -> Model:
        """Give the model, or the one that answers in its place since it was retired."""
        if not self._is_unknown(model) or not (line := self._succession(model)):
            return model
        return next((heir for heir in line.heirs if not self._is_unknown(heir)), model)

    def _is_unknown(self, model: Model) -> bool:
        setback = self._setbacks.holding(model)
        return setback is not None and setback.fault == Fault.UNKNOWN_MODEL.name

    async def _descend(self, tier: Tier, thought: Thought) -> tuple[Model, Completion]:
        *dearer, cheapest = ladder(self._core.settings.models, tier)
        for model in dearer:
            try:
                return await self._ask_or_fall_back(model, thought)
            except OverLimitError as error:
                # A wake at its cap should end, not limp on with a weaker model.
                if error.room.limit in OWN_LIMITS and not thought.budget.aside:
                    raise
        return await self._ask_or_fall_back(cheapest, thought)

    async def _ask_or_fall_back(self, model: Model, thought: Thought) -> tuple[Model, Completion]:
        named, asked = model, self._setbacks.holding(model) is None
        outcome = await self._ask(model, thought)
        while (heir := self._serving(named)) not in (named, model):
            model, asked = heir, self._setbacks.holding(heir) is None
            outcome = await self._ask(heir, thought)
        if isinstance(outcome, Completion) and outcome.stop is not Stop.REFUSED:
            return model, outcome
        name, setbacks = self._core.settings.models.fallback, []
        if name and name != model.name:
            fallback = Model(name, model.base_url)
            harmless = (HistoryRejectedError,) if isinstance(outcome, Completion) else ()
            with suppress(OverLimitError, UnpricedError, *harmless):
                if isinstance(second := await self._ask(fallback, thought), Completion):
                    return fallback, second
                setbacks.append(second)
        if isinstance(outcome, Completion):
            return model, outcome
        soonest = min([outcome, *setbacks], key=lambda each: each.until)
        raise ModelUnavailableError(soonest, rejected=asked and Fault[outcome.fault] in _REJECTIONS)

    def _succession(self, model: Model) -> Succession | None:
        return succession(model, self._core.settings.models, self._core.clock.now())

    async def _ask(self, model: Model, thought: Thought) -> Completion | ModelBackoff:
        if setback := self._setbacks.holding(model):
            return setback
        try:
            completion = await self._tries.complete(model, thought)
        except ModelFaultError as error:
            # A provider's error is not for a stranger's eyes, as a refusal's words may be.
            if error.fault is Fault.FILTERED and not thought.budget.aside:
                words = str(error).partition(": ")[2]
                return Completion(ModelResponse([TextPart(words)] if words else []), Stop.REFUSED)
            rejected = error.fault in _REJECTIONS
            if (rejected and thought.request.can_shrink) or (
                thought.budget.aside and (rejected or error.fault in _SILENCES)
            ):
                text = f"{model.name} {error.fault.advice} ({error})"
                raise HistoryRejectedError(text, too_long=error.fault is Fault.TOO_LONG) from None
            line = self._succession(model) if error.fault is Fault.UNKNOWN_MODEL else None
            return self._setbacks.record(model, error, line.advice if line else "")
        self._setbacks.clear(model)
        return completion


def _reply(model: Model, completion: Completion, thought: Thought) -> Reply:
    assert completion.stop
    thought.show((completion.response.text or "").strip())
    flex = completion.named_tier == "flex"
    return Reply(
        model.name,
        completion.response,
        thought.cost,
        completion.stop,
        "flex" if flex else "standard",
    )


def one_word_request() -> InferenceRequest:
    return InferenceRequest.asking("Answer in one word.", "Are you ready?")


def owners_budget(core: Core) -> Budget:
    return Budget(Cause.OWNER.account, core.settings.pace.max_per_wake)


def test_call(core: Core) -> Reply:
    """Paid and booked like any other."""
    with core.process.claim():
        bank = open_bank(core)
        request, budget = one_word_request(), owners_budget(core)
        return asyncio.run(Inference(core, bank).think(request, bank.gate.funds.tier(), budget))
