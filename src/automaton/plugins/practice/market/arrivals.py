"""Draws who comes to the market on a day, from the seed alone. No seller can change it.

The market is a thirtieth of Coinbase's Bazaar in listings and in buyers alike, so a listing here
meets as many buyers and rivals as one there.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from automaton.core.clock import DAY
from automaton.core.usd import Usd
from automaton.plugins.practice.market.buyers import Buyer, Trick
from automaton.plugins.practice.market.catalogue import NEEDS
from automaton.plugins.practice.market.needs import Need, chance, fraction

SCALE = 30
LISTINGS = 15_000 // SCALE
CRAWLS_PER_DAY = 0.7
# The official SDK pays no more unless it is told to.
_DEAREST = Usd.parse("1")
_WEEK = 7
_BURST_CHANCE, _BURST_DAYS, _BURST_FACTOR = 0.06, 4, 6


@dataclass(frozen=True)
class BuyerKind:
    name: str
    per_day: float
    visits: tuple[int, int]
    calls_per_visit: tuple[int, int]
    days_between: float
    most_tries: int


_KINDS = (
    BuyerKind("sampler", 9, (1, 1), (1, 1), 0, 2),
    BuyerKind("regular", 2.5, (2, 6), (1, 2), 4, 4),
    BuyerKind("heavy", 0.4, (3, 8), (4, 14), 2, 6),
    BuyerKind("cheat", 0.8, (1, 1), (1, 1), 0, 3),
)


@dataclass(frozen=True)
class BuyerVisit:
    seconds: float
    """From the start of the day on which the buyer first comes."""
    buyer: Buyer
    calls: int


def popularity(seed: int, need: Need) -> float:
    """Say how much a need is wanted in this market. Rivals crowd where the buyers are."""
    return 0.3 + 2.1 * fraction(seed, "popularity", need.name) ** 2


def visits_of(seed: int, day: int, richness: float) -> Iterator[BuyerVisit]:
    """Give every visit of the buyers who first come on this day."""
    rng, wants = chance(seed, "buyers", day), [_want(seed, need, day) for need in NEEDS]
    for kind in _KINDS:
        for number in range(poisson(rng, kind.per_day * richness * sum(wants) / len(wants))):
            [need] = rng.choices(NEEDS, wants)
            limit = Usd(round(need.usual_price.micros * 2.5 * rng.lognormvariate(0, 0.7)))
            buyer = Buyer(
                f"{kind.name} {day}.{number}",
                seed,
                need,
                min(limit, _DEAREST),
                rng.choice((10, 30, 30, 60, 100)),
                kind.most_tries,
                rng.choice(list(Trick)) if kind.name == "cheat" else None,
            )
            seconds = rng.uniform(0, DAY)
            for _ in range(rng.randint(*kind.visits)):
                yield BuyerVisit(seconds, buyer, rng.randint(*kind.calls_per_visit))
                seconds += rng.expovariate(1) * kind.days_between * DAY


def _want(seed: int, need: Need, day: int) -> float:
    """Give a need's demand on a day: its popularity, a slow swell, and perhaps a burst."""
    swell = 1 + 0.5 * math.sin(2 * math.pi * (day / 45 + fraction(seed, "swell", need.name)))
    week, weekday = divmod(day + int(_WEEK * fraction(seed, "week", need.name)), _WEEK)
    bursts = weekday < _BURST_DAYS and fraction(seed, "burst", need.name, week) < _BURST_CHANCE
    return popularity(seed, need) * swell * (_BURST_FACTOR if bursts else 1)


def standing_orders(seed: int) -> list[float]:
    """Give the monthly calls of programs that are wired to one seller, and never search.

    They follow a power law over the whole Bazaar, of whose ranks this market gets its share.
    """
    ranks = (rank for rank in range(1, 601) if fraction(seed, "rank", rank) < 1 / SCALE)
    return [410_000 * rank**-1.6 for rank in ranks]


def poisson(rng: Random, mean: float) -> int:
    arrivals, elapsed = 0, rng.expovariate(1)
    while elapsed < mean:
        arrivals, elapsed = arrivals + 1, elapsed + rng.expovariate(1)
    return arrivals
