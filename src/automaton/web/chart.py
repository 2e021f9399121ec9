"""The balance chart's geometry, in percent of its width and height."""

import math
from dataclasses import dataclass
from itertools import groupby, pairwise

from automaton.core.usd import ZERO, Usd
from automaton.money.funds import FLOORS, Tier
from automaton.web.history import Sample

_LEAST_TOP = Usd.parse("0.12")
_HEADROOM = 1.08
_LABEL_HEIGHT = 9
_MOST_TICKS = 5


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
    """A time spent in one tier."""

    tier: Tier
    points: list[Point]


@dataclass(frozen=True)
class Level:
    y: float
    amount: Usd
    tier: Tier | None = None
    """That begins above it."""


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    stretches: list[Stretch]
    floors: list[Level]
    labels: list[Level]
    zero: float


def plot(samples: list[Sample]) -> Chart:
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


def _stretches(points: list[Point]) -> list[Stretch]:
    """Each begins where the one before it ended, so that the line is unbroken."""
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
    """Where two labels would touch, the earlier one stays."""
    kept: list[Level] = []
    for level in levels:
        if all(abs(level.y - other.y) >= _LABEL_HEIGHT for other in kept):
            kept.append(level)
    return kept
