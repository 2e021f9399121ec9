"""Plays a market's events in order of time, and keeps the Bazaar's figures by them.

Buyers treat every listing alike. Only the carriage differs: a rival's answer is a function call and
its payment a line in the Bazaar, while anyone else is reached through `outside`.
"""

import heapq
import itertools
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from automaton.core.clock import DAY
from automaton.core.http import HttpRequest
from automaton.core.usd import ZERO, Usd
from automaton.plugins.practice.bazaar import WINDOW_SECONDS, PracticeBazaar
from automaton.plugins.practice.market import arrivals
from automaton.plugins.practice.market.buyers import Buyer, CheckoutResult, Satisfaction
from automaton.plugins.practice.market.catalogue import FEEDS, NEEDS
from automaton.plugins.practice.market.needs import chance, fraction
from automaton.plugins.practice.market.rivals import SELLERS, Conduct, Locate, Rival

RICHNESS = {"real": 1, "busy": 5}
"""How many more buyers search than in the real market."""
DEMAND_IN_WORDS = {
    "real": "simulated, with demand fitted to published figures",
    "busy": f"simulated, with INVENTED demand: {RICHNESS['busy']} times as many buyers search",
}
_HISTORY_DAYS = 30
_BULK_PRICE = Usd.parse("0.03")
"""The most that a standing order pays for a call."""
_GIVES_UP = 1 / 3
_OWN_CALLS = (1, 1, 1, 1, 1, 1, 2, 2, 3, 5)


class Outside(Protocol):
    """Reaches the sellers that are not simulated."""

    async def buy(self, buyer: Buyer, url: str, request: HttpRequest) -> CheckoutResult: ...

    async def probe(self, url: str) -> None: ...


class Market:
    def __init__(
        self,
        bazaar: PracticeBazaar,
        seed: int,
        demand: str,
        opens_at: float,
        locate: Locate,
        outside: Outside | None = None,
    ) -> None:
        self.rivals: dict[str, Rival] = {}
        self.takings: dict[str, Usd] = {}
        """What buyers have paid each rival since the opening, by its URL."""
        self.outside_orders = Counter[Satisfaction]()
        """How honest buyers fared with the sellers that are not simulated."""
        self._bazaar = bazaar
        self._seed = seed
        self._richness = RICHNESS[demand]
        self._opens_at = opens_at
        self._locate = locate
        self._outside = outside
        self._events: list[tuple[float, int, Callable[[], Awaitable[None]]]] = []
        self._numbers, self._rival_numbers = itertools.count(), itertools.count(1)
        self._popularity = [arrivals.popularity(seed, need) for need in NEEDS]
        self._standing: list[tuple[Rival, float]] = []
        self._bought_outside = False

    async def open(self) -> None:
        """Play the time before the opening, so that rivals have the record that they earned."""
        seed, first = self._seed, self._opens_at - _HISTORY_DAYS * DAY
        volumes = arrivals.standing_orders(seed)
        for slot in range(arrivals.LISTINGS - len(FEEDS)):
            rival, at = self._draw_rival(), first - WINDOW_SECONDS * fraction(seed, "slot", slot)
            if volumes and rival.conduct is Conduct.RIGHT and rival.price <= _BULK_PRICE:
                self._standing.append((rival, volumes.pop()))
            self._plan(at, partial(self._renew, rival, at))
        for seller, feed in zip(SELLERS, FEEDS, strict=False):
            url = f"{self._locate(seller)}/{feed.name}"
            self._standing.append(
                (upstream := Rival(seller, url, feed, feed.usual_price, seed), 60)
            )
            self._plan(first - 1, partial(self._renew, upstream, first - 1))
        self._plan(first, partial(self._begin_day, -_HISTORY_DAYS))
        await self.run_until(self._opens_at)
        self.takings.clear()

    @property
    def next_at(self) -> float:
        return self._events[0][0]

    async def step(self) -> bool:
        """Play the next event, and say whether a buyer went to a seller that is not simulated."""
        self._bought_outside = False
        await heapq.heappop(self._events)[2]()
        return self._bought_outside

    async def run_until(self, moment: float) -> None:
        """Play events at their own times, whatever the clock says, and among rivals only."""
        outside, self._outside = self._outside, None
        with self._bazaar.batch():
            while self.next_at < moment:
                with self._bazaar.as_of(self.next_at):
                    await self.step()
        self._outside = outside

    def enlist(self, rival: Rival, own_calls: int = 1) -> None:
        """List a simulated seller, as its owner does: by paying it from a second wallet."""
        self.rivals[rival.url] = rival
        self._bazaar.add(rival.entry)
        self._bazaar.record(rival.url, f"owner of {rival.seller}", calls=own_calls)

    def _plan(self, at: float, event: Callable[[], Awaitable[None]]) -> None:
        heapq.heappush(self._events, (at, next(self._numbers), event))

    def _draw_rival(self) -> Rival:
        rng = chance(self._seed, "rival", number := next(self._rival_numbers))
        [need] = rng.choices(NEEDS, self._popularity)
        return Rival.draw(rng, need, number, self._seed, self._locate)

    async def _renew(self, rival: Rival, at: float) -> None:
        """Keep a listing for another month, or abandon it and let a newcomer take its place."""
        rng = chance(self._seed, "renewal", round(at - self._opens_at))
        is_kept = rival.url not in self.rivals or any(rival is each for each, _ in self._standing)
        if not is_kept and rng.random() < _GIVES_UP:
            rival.conduct, rival = Conduct.REFUSES, self._draw_rival()
        self.enlist(rival, rng.choice(_OWN_CALLS))
        self._plan(at + WINDOW_SECONDS, partial(self._renew, rival, at + WINDOW_SECONDS))

    async def _begin_day(self, day: int) -> None:
        start, rng = self._opens_at + day * DAY, chance(self._seed, "day", day)
        self._plan(start + DAY, partial(self._begin_day, day + 1))
        for visit in arrivals.visits_of(self._seed, day, self._richness):
            self._plan(start + visit.seconds, partial(self._visit, visit))
        for _ in range(arrivals.poisson(rng, arrivals.CRAWLS_PER_DAY)):
            self._plan(start + rng.uniform(0, DAY), self._crawl)
        for rival, monthly in self._standing:
            wallets = max(1, round(monthly**0.45 / 2))
            today = 1 + wallets // 20
            if calls := int(monthly / 30 / today + rng.random()):
                for wallet in rng.sample(range(wallets), today):
                    self._bazaar.record(rival.url, f"program {wallet}", calls=calls)

    async def _visit(self, visit: arrivals.BuyerVisit) -> None:
        for url, outcome in await visit.buyer.visit(self._bazaar, self._checkout, visit.calls):
            if url not in self.rivals and not visit.buyer.trick:
                self.outside_orders[outcome] += 1

    async def _checkout(self, buyer: Buyer, url: str, request: HttpRequest) -> CheckoutResult:
        if (rival := self.rivals.get(url)) is None:
            self._bought_outside = True
            return (
                await self._outside.buy(buyer, url, request)
                if self._outside
                else CheckoutResult.none()
            )
        if buyer.trick:
            return CheckoutResult.none()
        reply, is_paid = rival.answer(request.body)
        if is_paid:
            self._bazaar.record(url, buyer.name)
            self.takings[url] = self.takings.get(url, ZERO) + rival.price
        return CheckoutResult(reply, rival.price if is_paid else ZERO, rival.seconds)

    async def _crawl(self) -> None:
        """Probe without paying. A rival would only answer 402, and is left out."""
        if self._outside:
            others, _ = self._bazaar.page(where=lambda entry: entry["resource"] not in self.rivals)
            for entry in others:
                await self._outside.probe(entry["resource"])
