"""What others think of an agent, from ratings that anyone may give."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from automaton.core.text import count
from automaton.social.identity.registries import Registries
from automaton.wallet import erc8004

QUALITY_TAG = "starred"
"""The standard's tag for quality, from 0 to 100. Other tags have other scales."""
POINTS_PER_STAR = 20
MOST_RATERS = 100


@dataclass(frozen=True)
class Reputation:
    score: float | None
    """Out of 5. Each rater counts once, however often they rated."""
    ratings: int
    raters: int
    partial: bool
    """Whether earlier raters were left out."""

    def __str__(self) -> str:
        if self.score is None:
            return "no ratings"
        raters = count(self.raters, "rater")
        whose = f"the latest {raters}" if self.partial else raters
        return f"{self.score:.1f} of 5 ({count(self.ratings, 'rating')} from {whose})"


async def reputation_of(registries: Registries, agent_id: int) -> Reputation:
    (clients,) = await registries.read(erc8004.GET_CLIENTS(agent_id))
    stars: dict[str, list[float]] = defaultdict(list)
    if clients:
        asked = erc8004.READ_ALL_FEEDBACK(agent_id, clients[-MOST_RATERS:], QUALITY_TAG, "", False)
        raters, _, values, decimals = await registries.read(asked)
        for rater, value, places in zip(raters, values, decimals, strict=False):
            # The registry takes any number, and one of 10^38 would decide the mean.
            if 0 <= (points := value / 10**places) <= 100:
                stars[rater].append(points / POINTS_PER_STAR)
    return Reputation(
        score=round(fmean(map(fmean, stars.values())), 2) if stars else None,
        ratings=sum(map(len, stars.values())),
        raters=len(stars),
        partial=len(clients) > MOST_RATERS,
    )
