"""Defines the records of a model call, from request to reply."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

from automaton.core.usd import ZERO, Usd
from automaton.models.messages import Completion, ModelResponse, Stop

if TYPE_CHECKING:
    from automaton.core.settings import Effort
    from automaton.models.prices import Tariff
    from automaton.models.request import InferenceRequest
    from automaton.models.selection import Model
    from automaton.models.server_quirks import Quirks
    from automaton.money.limits import Budget


@dataclass(frozen=True)
class Reply:
    """Holds the answer to one request, with its model and cost."""

    model: str
    response: ModelResponse
    cost: Usd
    """Of every try that it took."""
    stop: Stop = Stop.DONE
    service_tier: Literal["flex", "standard"] = "standard"


@dataclass
class Thought:
    """Follows one request through all of its tries, and adds up what they cost."""

    request: InferenceRequest
    budget: Budget
    effort: Effort
    on_text: Callable[[str], None] | None = None
    cost: Usd = ZERO
    shown: str = ""
    flex_failed: bool = False

    def charge(self, cost: Usd) -> None:
        self.cost += cost
        self.budget.spent += cost

    def show(self, text: str) -> None:
        """Pass on the reply so far. What does not continue the last text first withdraws it."""
        if self.on_text is None or text == self.shown:
            return
        if text and not text.startswith(self.shown):
            self.on_text("")
        self.shown = text
        self.on_text(text)


@dataclass(frozen=True)
class Attempt:
    """Describes one try, sized to the money that there is."""

    thought: Thought
    model: Model
    tariff: Tariff
    quirks: Quirks
    max_tokens: int
    flex: bool = False
    lowered_effort: Effort | None = None

    @property
    def worst_cost(self) -> Usd:
        """Price the longest reply at the standard tier, which may serve a flex request too."""
        return self.tariff.worst(self.thought.request.most_tokens, self.max_tokens)


class Reseller(Protocol):
    """Serves other makers' models for prepaid credits."""

    def tariff(self, model: Model) -> Tariff:
        """Return the model's prices, with the reseller's markup and rounding."""

    async def call(self, sized: Callable[..., Attempt]) -> Completion:
        """Pay for one try and send it.

        `sized(*rooms)` fits the try to every limit and to these, or raises OverLimitError.
        """
