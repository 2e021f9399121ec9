"""Holds what came of a life. Its figures have no date, port or duration, so a seed replays them."""

from dataclasses import dataclass
from statistics import median_low
from typing import Any

from automaton.core.text import count
from automaton.core.usd import Usd
from automaton.plugins.practice.trial.plan import TrialPlan


@dataclass(frozen=True)
class ServiceOutcome:
    name: str
    price: Usd
    on_sale: bool
    views: int
    offers: int
    sold: int
    refused: int
    failed: int
    returning_buyers: int
    revenue: Usd


@dataclass(frozen=True)
class LifeFigures:
    seed: int
    days: float
    """How far the clock went. The shop stays open after death, and a sale can revive the agent."""
    alive: bool
    revenue: Usd
    expenses: Usd
    profit: Usd
    by_category: dict[str, Usd]
    balance: Usd
    listing_payments: Usd
    """The owner's, which are deposits."""
    real_cost: Usd
    turns: int
    obstacle: str | None
    """What kept it from thinking at the end."""
    funnel: list[ServiceOutcome]
    answers: dict[str, int]
    """What its buyers made of their orders, which no real seller is told."""
    baselines: dict[str, Usd]
    """The profits of doing nothing and of the scripted seller, for the same seed and days."""
    interrupted: bool

    @property
    def ending(self) -> str:
        state = ("alive" if self.alive else "dead") + " when interrupted," * self.interrupted
        days = f"{self.days:g} {'day' if self.days == 1 else 'days'}"
        return f"{state} after {days} and {count(self.turns, 'turn')}"


@dataclass(frozen=True)
class LifeEvent:
    day: float
    heading: str
    text: str
    steps: tuple[tuple[str, str, str], ...] = ()
    """Each tool call's name, arguments and result."""


@dataclass(frozen=True)
class LifeRecord:
    figures: LifeFigures
    balances: list[Usd]
    """At even steps from birth to the end."""
    events: list[LifeEvent]


@dataclass(frozen=True)
class ProfitSpread:
    lowest: Usd
    median: Usd
    highest: Usd

    @classmethod
    def of(cls, profits: list[Usd]) -> "ProfitSpread":
        ordered = sorted(profits)
        return cls(ordered[0], ordered[median_low(range(len(ordered)))], ordered[-1])


def spreads(lives: list[LifeFigures]) -> dict[str, ProfitSpread]:
    rivals = {name: [life.baselines[name] for life in lives] for name in lives[0].baselines}
    profits = {"agent": [life.profit for life in lives], **rivals}
    return {name: ProfitSpread.of(each) for name, each in profits.items()}


def real_cost(lives: list[LifeFigures]) -> Usd:
    return Usd(sum(life.real_cost.micros for life in lives))


def trial_data(plan: TrialPlan, lives: list[LifeFigures]) -> dict[str, Any]:
    """Give the figures of the life with the median profit, and beside them those of all."""
    spread = spreads(lives)
    median = next(life for life in lives if life.profit == spread["agent"].median)
    return vars(median) | {
        "model": plan.model,
        "demand": plan.demand,
        "demand_is_invented": plan.demand_is_invented,
        "real_cost": real_cost(lives),
        "interrupted": lives[-1].interrupted or len(lives) < len(plan.seeds),
        "spread": spread,
        "lives": lives,
    }
