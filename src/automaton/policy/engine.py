"""The policy engine. Features supply the rules; the first denial wins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from automaton.core.origin import Exposure, Origin


class Risk(StrEnum):
    SAFE = "safe"
    CAUTION = "caution"
    DANGEROUS = "dangerous"
    FORBIDDEN = "forbidden"


class Concern(StrEnum):
    """The categories of rule, in the order in which they are asked."""

    VALIDATION = "validation"
    PATHS = "paths"
    COMMAND_SAFETY = "command safety"
    AUTHORITY = "authority"
    FINANCIAL = "financial"
    RATE_LIMITS = "rate limits"


@dataclass(frozen=True)
class Action:
    """A tool call with well-formed arguments, about to run."""

    tool: str
    category: str
    risk: Risk
    arguments: Mapping[str, object]
    origin: Origin
    exposure: Exposure
    delegated: bool
    position: int
    """How many calls came before it in its turn."""


@dataclass(frozen=True)
class Denial:
    """Tells the model why, and what it may do instead."""

    reason: str


@dataclass(frozen=True)
class AskOwner:
    reason: str


@dataclass(frozen=True)
class Rule:
    concern: Concern
    judge: Callable[[Action], Denial | AskOwner | None]


def decide(action: Action, rules: Sequence[Rule]) -> tuple[Concern, Denial | AskOwner] | None:
    """None allows. The owner is asked only about what no rule denies."""
    question = None
    for rule in sorted(rules, key=lambda rule: list(Concern).index(rule.concern)):
        verdict = rule.judge(action)
        if isinstance(verdict, Denial):
            return rule.concern, verdict
        if verdict and not question:
            question = rule.concern, verdict
    return question
