"""What the ways of paying for a model call have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from pydantic_ai.messages import ModelResponse

from automaton.core.money import Usd
from automaton.inference.conversation import Request
from automaton.inference.faults import Fault, ModelFaultError
from automaton.inference.models import Model
from automaton.inference.prices import Tariff
from automaton.inference.stop import Stop
from automaton.treasury.tab import Tab

LEAST_OUTPUT_TOKENS = 512


@dataclass(frozen=True)
class Job:
    """One call, sized to the money that there is."""

    model: Model
    tariff: Tariff
    request: Request
    max_tokens: int
    tab: Tab


@dataclass(frozen=True)
class Reply:
    model: str
    response: ModelResponse
    cost: Usd
    stop: Stop = Stop.DONE
    service_tier: str = "standard"


class Reseller(Protocol):
    """Serves other makers' models for prepaid credits."""

    def tariff(self, model: Model) -> Tariff:
        """With its markup and rounding."""

    async def call(self, sized: Callable[..., Job]) -> Reply:
        """`sized(*rooms)` fits the call to every limit and to these, or raises OverLimitError."""


def require_content(response: ModelResponse) -> None:
    if not response.tool_calls and not (response.text or "").strip():
        raise ModelFaultError(Fault.EMPTY)
