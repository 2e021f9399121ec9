"""The policy engine. Features supply the rules; the first denial wins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from automaton.core.origin import Origin


class Risk(StrEnum):
    SAFE = "safe"
    CAUTION = "caution"
    DANGEROUS = "dangerous"
    FORBIDDEN = "forbidden"


@dataclass(frozen=True)
class Action:
    """A tool call with valid arguments, about to run."""

    tool: str
    category: str
    risk: Risk
    arguments: Mapping[str, object]
    origin: Origin
    position: int
    """How many calls came before it in its turn."""


@dataclass(frozen=True)
class Denial:
    """Tells the model why, and what it may do instead."""

    reason: str


Rule = Callable[[Action], Denial | None]


def decide(action: Action, rules: Sequence[Rule]) -> Denial | None:
    return next((denial for rule in rules if (denial := rule(action))), None)
