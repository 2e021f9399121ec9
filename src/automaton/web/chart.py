"""Samples the balance, and lays out its chart in percent of the width and height."""

import math
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise

from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE, utc
from automaton.core.usd import ZERO, Usd
from automaton.money.funds import FLOORS, Funds, Tier

_SAMPLES = 96
_LEAST_TOP = Usd.parse("0.12")
_HEADROOM = 1.08
_LABEL_HEIGHT = 9
_MOST_TICKS = 5


@dataclass(frozen=True)
class Sample:
    at: datetime
    balance: Usd


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    sample: Sample

    @property
    def tier(self) -> Tier:
        return Tier.of(self.sample.balance)


@dataclass(frozen=True)
class Stretch:
    """Holds the points of a time spent in one tier."""

    tier: Tier
    points: list[Point]


@dataclass(frozen=True)
class Level:
    y: float
    amount: Usd
    tier: Tier | None = None
    """The tier that begins above it."""


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    stretches: list[Stretch]
    floors: list[Level]
    labels: list[Level]
    zero: float


def balance_chart(core: Core, days: float | None) -> Chart:
    """Chart the balance up to now, from so many days ago or else from the first entry."""
    samples = _samples(Funds(core), core.clock.now(), days)
    balances = [sample.balance.micros for sample in samples]
    top, bottom = max(*balances, _LEAST_TOP.micros) * _HEADROOM, min(*balances, 0) * _HEADROOM

    def y(amount: Usd) -> float:
        return round(100 * (top - amount.micros) / (top - bottom), 2)

    step = 100 / (len(samples) - 1)
    points = [Point(round(n * step, 2), y(each.balance), each) for n, each in enumerate(samples)]
    floors = [Level(y(floor), floor, tier) for tier, floor in FLOORS if floor.micros < top]
    ticks = [Level(y(tick), tick) for tick in _round_amounts(top)]
    labels = _uncrowded([Level(y(ZERO), ZERO), *floors, *ticks])
    return Chart(points, _stretches(points), floors, labels, y(ZERO))


def _samples(funds: Funds, now: float, days: float | None) -> list[Sample]:
    opened_at = funds.books.opened_at() or now
    start = opened_at if days is None else max(opened_at, now - days * DAY)
    seconds = max(now - start, MINUTE)
    moments = (now - seconds * step / _SAMPLES for step in range(_SAMPLES, 0, -1))
    # The first entry counts from the start, so that a newborn's line does not rise from nothing.
    past = [Sample(utc(at), funds.balance(max(at, opened_at + 0.001))) for at in moments]
    return [*past, Sample(utc(now), funds.balance())]


def _stretches(points: list[Point]) -> list[Stretch]:
    """Group the points by tier. Each group begins where the last ended, for an unbroken line."""
    stretches = []
    for tier, group in groupby(pairwise(points), key=lambda pair: pair[1].tier):
        pairs = list(group)
        stretches.append(Stretch(tier, [pairs[0][0], *(later for _, later in pairs)]))
    return stretches


def _round_amounts(top: float) -> list[Usd]:
    unit = 10 ** int(math.log10(top / _MOST_TICKS))
    step = next(unit * n for n in (1, 2, 5, 10) if unit * n >= top / _MOST_TICKS)
    return [Usd(micros) for micros in range(step, int(top), step)]


def _uncrowded(levels: list[Level]) -> list[Level]:
    """Drop each label that would touch an earlier one."""
    kept: list[Level] = []
    for level in levels:
        if all(abs(level.y - other.y) >= _LABEL_HEIGHT for other in kept):
            kept.append(level)
    return kept
