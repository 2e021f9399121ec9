"""Makes the one metered model call: which model answers, and which stands in when it cannot."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.settings import Effort
from automaton.core.usd import Usd
from automaton.models.attempt_loop import AttemptLoop
from automaton.models.faults import Fault, ModelBackoff, ModelBackoffs, ModelFaultError
from automaton.models.messages import Completion, ModelResponse, Stop
from automaton.models.prices import Succession, UnpricedError, succession
from automaton.models.records import Reply, Thought
from automaton.models.request import InferenceRequest
from automaton.models.selection import Model, ladder
from automaton.models.sizing import LEAST_OUTPUT_TOKENS
from automaton.money.bank import Bank, open_bank
from automaton.money.funds import Tier
from automaton.money.limits import OWN_LIMITS, Budget, Cause, OverLimitError

_REJECTIONS = (Fault.TOO_LONG, Fault.REJECTED, Fault.FILTERED)
_MOST_WAITS = 100
_NO_ANSWERS = (Fault.EMPTY, Fault.ALL_REASONING)
_EFFORTS: dict[Tier, Effort] = {Tier.HIGH: "medium", Tier.NORMAL: "medium", Tier.LOW_COMPUTE: "low"}


class ModelUnavailableError(AutomatonError):
    def __init__(self, backoff: ModelBackoff, *, rejected: bool = False) -> None:
        """Set `rejected` if the provider has just refused this request, perhaps for its content."""
        super().__init__(backoff.text)
        self.rejected = rejected
        self.retry_at = backoff.until


class HistoryRejectedError(AutomatonError):
    """Says that the provider refuses the conversation so far, but may take a fresh one."""

    def __init__(self, text: str, *, too_long: bool = False) -> None:
        super().__init__(text)
        self.too_long = too_long


class Inference:
    """Answers requests with the tier's model, a cheaper one, a successor or the fallback."""

    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._attempts = AttemptLoop(core, bank)
        self._backoffs = ModelBackoffs(core)
        # A new process may have a new environment.
        self._backoffs.allow_retry(only=Fault.KEY)

    async def think(
        self,
        request: InferenceRequest,
        tier: Tier,
        budget: Budget,
        on_text: Callable[[str], None] | None = None,
    ) -> Reply:
        """Ask the tier's model or, if money is too short for it, the next cheaper one.

        `on_text` gets the reply's words so far as they grow, and "" when they are withdrawn.
        Every try is booked and added to `budget.spent` before this returns or raises.
        """
        effort = self._core.settings.models.effort or _EFFORTS.get(tier, "none")
        thought = Thought(request, budget, effort, on_text)
        for _ in range(_MOST_WAITS):
            try:
                return _reply(*await self._ask_down_ladder(tier, thought), thought)
            except OverLimitError as error:
                if error.room.limit in OWN_LIMITS:
                    raise
                short = self.least_cost(request, tier) - error.room.left
                if not await self._attempts.wait_for_holds(short):
                    raise
        return _reply(*await self._ask_down_ladder(tier, thought), thought)

    async def try_out(self, model: Model, request: InferenceRequest, budget: Budget) -> Reply:
        """Ask that very model, whatever its past faults. A new fault holds up nobody else."""
        thought = Thought(request, budget, "low")
        completion = await self._attempts.complete(model, thought)
        self._backoffs.clear(model)
        return _reply(model, completion, thought)

    def least_cost(self, request: InferenceRequest, tier: Tier, tokens: int | None = None) -> Usd:
        """Give the money that the shortest answer from the cheapest working model needs.

        The request counts as `tokens`, or else as the most that it can have.
        """
        settings = self._core.settings.models
        models = [self._serving(model) for model in ladder(settings, tier)]
        if (backoff := self._backoffs.holding(models[0])) and not settings.fallback:
            raise ModelUnavailableError(backoff)
        least = min(settings.max_output_tokens or LEAST_OUTPUT_TOKENS, LEAST_OUTPUT_TOKENS)
        read = tokens or request.most_tokens
        return min(self._attempts.tariff(model).worst(read, least) for model in models)

    def window(self, tier: Tier) -> int | None:
        """Give the tokens that a request may have and still leave room for a reply, if known."""
        model = self._model_of(tier)
        if (whole := self._attempts.windows.of(model)) is None:
            return None
        return whole - min(self._attempts.ceiling(model), whole // 4)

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
        return next(
            (successor for successor in line.successors if not self._is_unknown(successor)), model
        )

    def _is_unknown(self, model: Model) -> bool:
        backoff = self._backoffs.holding(model)
        return backoff is not None and backoff.fault == Fault.UNKNOWN_MODEL.name

    async def _ask_down_ladder(self, tier: Tier, thought: Thought) -> tuple[Model, Completion]:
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
        named, asked = model, self._backoffs.holding(model) is None
        outcome = await self._ask(model, thought)
        while (successor := self._serving(named)) not in (named, model):
            model, asked = successor, self._backoffs.holding(successor) is None
            outcome = await self._ask(successor, thought)
        if isinstance(outcome, Completion) and outcome.stop is not Stop.REFUSED:
            return model, outcome
        name, backoffs = self._core.settings.models.fallback, []
        if name and name != model.name:
            fallback = Model(name, model.base_url)
            harmless = (HistoryRejectedError,) if isinstance(outcome, Completion) else ()
            with suppress(OverLimitError, UnpricedError, *harmless):
                if isinstance(second := await self._ask(fallback, thought), Completion):
                    return fallback, second
                backoffs.append(second)
        if isinstance(outcome, Completion):
            return model, outcome
        soonest = min([outcome, *backoffs], key=lambda each: each.until)
        raise ModelUnavailableError(soonest, rejected=asked and Fault[outcome.fault] in _REJECTIONS)

    def _succession(self, model: Model) -> Succession | None:
        return succession(model, self._core.settings.models, self._core.clock.now())

    async def _ask(self, model: Model, thought: Thought) -> Completion | ModelBackoff:
        if backoff := self._backoffs.holding(model):
            return backoff
        try:
            completion = await self._attempts.complete(model, thought)
        except ModelFaultError as error:
            # A provider's error is not for a stranger's eyes, as a refusal's words may be.
            if error.fault is Fault.FILTERED and not thought.budget.aside:
                return Completion(ModelResponse.of(error.server_words), Stop.REFUSED)
            rejected = error.fault in _REJECTIONS
            if (rejected and thought.request.can_shrink) or (
                thought.budget.aside and (rejected or error.fault in _NO_ANSWERS)
            ):
                text = f"{model.name} {error.fault.advice} ({error})"
                raise HistoryRejectedError(text, too_long=error.fault is Fault.TOO_LONG) from None
            line = self._succession(model) if error.fault is Fault.UNKNOWN_MODEL else None
            return self._backoffs.record(model, error, line.advice if line else "")
        self._backoffs.clear(model)
        return completion


def _reply(model: Model, completion: Completion, thought: Thought) -> Reply:
    assert completion.stop
    response = completion.response
    thought.show(response.text.strip())
    reply = Reply(model.name, response, thought.cost, completion.stop)
    return replace(reply, service_tier="flex") if response.service_tier == "flex" else reply


def one_word_request() -> InferenceRequest:
    return InferenceRequest.asking("Answer in one word.", "Are you ready?")


def owners_budget(core: Core) -> Budget:
    return Budget(Cause.OWNER.account, core.settings.pace.max_per_wake)


def test_call(core: Core) -> Reply:
    """Ask the model for one word. The call is paid and booked like any other."""
    with core.process.claim():
        bank = open_bank(core)
        request, budget = one_word_request(), owners_budget(core)
        return asyncio.run(Inference(core, bank).think(request, bank.gate.funds.tier(), budget))
