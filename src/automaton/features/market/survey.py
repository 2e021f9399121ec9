"""Looks at the market: for a need, or as a whole. Reading and what is kept of it are bounded."""

import asyncio
import heapq
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from automaton.core.base import Core
from automaton.core.clock import HOUR
from automaton.core.errors import AutomatonError, InputError, OutageError
from automaton.core.terms import terms
from automaton.core.text import storable
from automaton.features.market.bazaar import MOST_QUERY_CHARACTERS, Bazaar, Entry, NotOfferedError
from automaton.features.market.demand import MarketDemand, revenue_of
from automaton.features.market.listings import DetailedListing, MarketListing
from automaton.features.shop.public import SHOP, Services, service_url
from automaton.money.declaration import Declaration

MOST_SHOWN = 8
MOST_PAGES = 20
_MOST_READING_SECONDS = 60
_MOST_OF_ONE_HOST = 3
_MOST_CANDIDATES = 200
_KEPT_SURVEYS = "market_surveys"
_MOST_KEPT = 10

Rank = tuple[int, ...]


class Survey(BaseModel, frozen=True, defer_build=True):
    query: str
    listings: tuple[DetailedListing, ...]
    demand: MarketDemand | None = None
    incomplete: str | None = None
    """Why the whole index was not read."""
    own_place: str | None = None
    """Where the agent's own services stand in the index's search, if it sells any."""

    def text(self) -> str:
        if not (self.listings or self.query or (self.demand and self.demand.listings)):
            return " ".join(filter(None, ["Nothing is listed in this market.", self.incomplete]))
        shown = [each.listing for each in self.listings]
        if self.demand and self.demand.counts_usage:
            heading = "Those that earned most:" if shown else ""
        elif not shown:
            heading = "No listing matches. Try fewer or other words." if self.query else ""
        elif all(each.calls is None for each in shown):
            heading = "This index gives no counts of calls or payers, so demand is unknown."
        else:
            heading = "Counts are of 30 days. A single payer may be the seller itself."
        whole = self.demand.text() if self.demand else ""
        # Rivals mostly take the same input, so one example shows how its values are written.
        listed = (each.text(with_example=not n) for n, each in enumerate(self.listings))
        parts = [self.incomplete, whole, heading, *listed, self.own_place]
        return "\n".join(filter(None, parts))

    def data(self) -> dict[str, Any]:
        return {
            "query": self.query or None,
            "listings": [each.data() for each in self.listings],
            "demand": self.demand,
            "incomplete": self.incomplete,
            "own_place": self.own_place,
        }


async def survey(core: Core, bazaar: Bazaar, query: str) -> Survey:
    """Find what is sold for a need, or with no query where the demand is."""
    query = " ".join(storable(query).split())
    if len(query) > MOST_QUERY_CHARACTERS:
        raise InputError(f"The query is over {MOST_QUERY_CHARACTERS} characters. Use a few words.")
    key, now = [bazaar.url, bazaar.network.name, query], core.clock.now()
    kept = [k for k in core.database.recall(_KEPT_SURVEYS) or [] if 0 <= now - k["at"] < HOUR]
    if earlier := next((each for each in kept if each["key"] == key), None):
        return Survey.model_validate(earlier["survey"])
    if query:
        with suppress(NotOfferedError):
            entries = await bazaar.search(query)
            place = _own_place(core, entries)
            return Survey(query=query, listings=_shown(bazaar, entries), own_place=place)
    reading = _IndexReading(bazaar, _fit_to(query) if query else _by_revenue)
    await reading.run()
    demand = None if query else MarketDemand.of([*reading.listings.values()])
    shown = _shown(bazaar, reading.best)
    if demand and demand.counts_usage:
        shown = tuple(each for each in shown if revenue_of(each.listing))
    found = Survey(query=query, listings=shown, demand=demand, incomplete=reading.incomplete)
    # One page is cheap to read again, and a new listing should show at once in a small market.
    if reading.pages > 1 and not reading.failed:
        kept.append({"key": key, "at": now, "survey": found.model_dump(mode="json")})
        core.database.keep(_KEPT_SURVEYS, kept[-_MOST_KEPT:])
    return found


def _own_place(core: Core, entries: list[Entry]) -> str | None:
    """Say how far down a buyer with this query finds the shop, which its funnel cannot show."""
    base = SHOP.of(core.settings).public_url
    if not (base and entries and (on_sale := Services(core.database).on_sale())):
        return None
    names = {service_url(base, each.name): each.name for each in on_sale}
    urls = (str(entry.get("resource")) for entry in entries)
    places = [f"{names[url]} is number {n}" for n, url in enumerate(urls, 1) if url in names]
    found = ", ".join(places) or "none is in the results"
    return f"Of this shop's services, {found} (the index gave {len(entries)})."


class _IndexReading:
    """Reads an index page by page, and keeps whole entries only of those that rank best."""

    def __init__(self, bazaar: Bazaar, rank: Callable[[MarketListing], Rank | None]) -> None:
        self._bazaar = bazaar
        self._rank = rank
        self._best: list[tuple[Rank, Entry]] = []
        self.listings: dict[str, MarketListing] = {}
        self.pages = 0
        self.failed = False
        self.incomplete: str | None = None

    @property
    def best(self) -> list[Entry]:
        return [entry for _, entry in self._best]

    async def run(self) -> None:
        try:
            async with asyncio.timeout(_MOST_READING_SECONDS):
                why = await self._read_pages()
        except TimeoutError:
            if not self.pages:
                raise OutageError("The market did not answer in time. Try again later.") from None
            why = "The index is slow."
        except AutomatonError as error:
            if not self.pages:
                raise
            why, self.failed = str(error), True
        if why:
            self.incomplete = f"Only the first {len(self.listings):,} listings were read. {why}"

    async def _read_pages(self) -> str | None:
        offset = 0
        before: list[object] = []
        while self.pages < MOST_PAGES:
            entries, total = await self._bazaar.page(offset)
            if (urls := [entry.get("resource") for entry in entries]) and urls == before:
                return "The index repeats its pages."
            before = urls
            self._take_in(entries)
            self.pages, offset = self.pages + 1, offset + len(entries)
            if not entries or (total is not None and offset >= total):
                return None
        return "That is the limit."

    def _take_in(self, entries: list[Entry]) -> None:
        for entry in entries:
            listing = MarketListing.read(entry, self._bazaar.network)
            if listing and listing.url not in self.listings:
                self.listings[listing.url] = listing
                if (rank := self._rank(listing)) is not None:
                    self._best.append((rank, entry))
        self._best = heapq.nlargest(_MOST_CANDIDATES, self._best, key=lambda pair: pair[0])


def _by_revenue(listing: MarketListing) -> Rank | None:
    if revenue := revenue_of(listing):
        return (revenue.micros,)
    # Where nothing is counted, the index's own order stands.
    return (0,) if listing.calls is None and listing.price is not None else None


def _fit_to(query: str) -> Callable[[MarketListing], Rank | None]:
    wanted = set(terms(query))

    def rank(listing: MarketListing) -> Rank | None:
        words = terms(" ".join([listing.description, listing.url, *listing.tags]))
        fit = len(wanted.intersection(words))
        return (fit, listing.price is not None, listing.payers or 0) if fit else None

    return rank


def _shown(bazaar: Bazaar, entries: list[Entry]) -> tuple[DetailedListing, ...]:
    """Choose the first few. One host's many routes come after the other hosts'."""
    read = [(one, entry) for entry in entries if (one := MarketListing.read(entry, bazaar.network))]
    hosts = [listing.host for listing, _ in read]
    order = sorted(range(len(read)), key=lambda n: hosts[:n].count(hosts[n]) >= _MOST_OF_ONE_HOST)
    return tuple(
        DetailedListing(listing=read[n][0], declared=Declaration.read(read[n][1]))
        for n in sorted(order[:MOST_SHOWN])
    )
