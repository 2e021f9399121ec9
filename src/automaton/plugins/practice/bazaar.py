"""Keeps the Bazaar's listings and their usage, and searches them. `bazaar_api.py` serves it.

A simulation fills it directly, best inside `with bazaar.batch():`:

    bazaar.add(entry)                               # as `/discovery/resources` shows one
    bazaar.record(entry["resource"], payer, at=yesterday, calls=3)
    bazaar.search("weather forecast", limit=5)

The rules are those of Coinbase's Bazaar. Its formula for rank is not public, so ours only has the
same ingredients: fit, recent usage and metadata.
"""

import heapq
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from automaton.core.clock import DAY, MINUTE, Clock, iso, utc
from automaton.core.terms import terms
from automaton.money.declaration import at_path
from automaton.plugins.practice.store import NetworkStore

Entry = dict[str, Any]
"""A listing as the API gives it."""

WINDOW_SECONDS = 30 * DAY
"""How long a call is counted, and how long a route stays listed without one."""
INDEXING_SECONDS = 15 * MINUTE
"""The longest that Coinbase says a new route takes to show."""
_PLACEHOLDER = re.compile(
    r"\W*(|todo|tbd|n/?a|test|example|placeholder|(my |no )?description|lorem ipsum.*"
    r"|(access to )?(an? |my )?(paid |premium |protected )?(api|content|endpoint|resource))\W*",
    re.IGNORECASE,
)
_FROM_METADATA = 0.5
_FROM_PAYERS = 0.2
_FROM_CALLS = 0.05


@dataclass(eq=False)
class _ListedRoute:
    entry: Entry
    shown_from: float
    last_settled: float
    calls: int = 0
    payers: Counter[str] = field(default_factory=Counter)
    words: frozenset[str] = frozenset()
    completeness: float = 0
    merit: float = 1
    """What its fit to a query is multiplied by."""

    def describe(self, entry: Entry) -> None:
        description = entry.get("description") or ""
        description = "" if _PLACEHOLDER.fullmatch(description) else description
        name, tags = entry.get("serviceName") or "", entry.get("tags") or []
        path = entry["resource"].split("/", 3)[3:]
        example = at_path(entry, "extensions", "bazaar", "info", "output", "example")
        self.entry = entry
        self.words = frozenset(terms(" ".join([description, name, *tags, *path])))
        self.completeness = (3 * bool(description) + bool(name) + bool(tags) + bool(example)) / 6
        self._rate()

    def count(self, payer: str, calls: int) -> None:
        """Add a payer's calls, or with a negative number take them off."""
        self.calls += calls
        self.payers[payer] += calls
        if not self.payers[payer]:
            del self.payers[payer]
        self._rate()

    def is_shown(self, now: float) -> bool:
        return self.shown_from <= now < self.last_settled + WINDOW_SECONDS

    def shown(self) -> Entry:
        quality = {
            "l30DaysTotalCalls": self.calls,
            "l30DaysUniquePayers": len(self.payers),
            "lastCalledAt": iso(utc(self.last_settled)),
        }
        return self.entry | {"quality": quality}

    def _rate(self) -> None:
        usage = _FROM_PAYERS * math.log1p(len(self.payers)) + _FROM_CALLS * math.log1p(self.calls)
        self.merit = 1 + _FROM_METADATA * self.completeness + usage


class _RouteIndex:
    """Holds the routes in memory, by URL and by word, each in the order of listing."""

    def __init__(self) -> None:
        self.by_url: dict[str, _ListedRoute] = {}
        self.by_word: defaultdict[str, dict[_ListedRoute, None]] = defaultdict(dict)
        self._counted: list[tuple[float, str, str, int]] = []  # A heap, the oldest first.

    def count(self, url: str, at: float, payer: str, calls: int) -> None:
        route = self.by_url[url]
        route.count(payer, calls)
        route.last_settled = max(route.last_settled, at)
        heapq.heappush(self._counted, (at, url, payer, calls))

    def forget_calls(self, until: float) -> None:
        while self._counted and self._counted[0][0] <= until:
            _, url, payer, calls = heapq.heappop(self._counted)
            self.by_url[url].count(payer, -calls)

    def put(self, entry: Entry, shown_from: float, last_settled: float) -> None:
        new = _ListedRoute(entry, shown_from, last_settled)
        route = self.by_url.setdefault(entry["resource"], new)
        route.shown_from, route.last_settled, before = shown_from, last_settled, route.words
        route.describe(entry)
        for word in before - route.words:
            del self.by_word[word][route]
        for word in route.words - before:
            self.by_word[word][route] = None


class PracticeBazaar:
    """Works from memory, and writes each change through to the store. Any thread may call it."""

    def __init__(self, store: NetworkStore, clock: Clock, indexing_seconds: float = 0) -> None:
        self._store = store
        self._clock = clock
        self.indexing_seconds = indexing_seconds
        self._moment: float | None = None

    @contextmanager
    def as_of(self, moment: float) -> Iterator[None]:
        """Act as if it were that moment, to play a history. Such moments must come in order."""
        with self._store.transaction():
            self._moment = moment
            try:
                yield
            finally:
                self._moment = None

    def drop(self, pattern: str) -> None:
        """Forget the routes whose URLs match a glob, with their calls."""
        with self._store.transaction():
            for table in ("bazaar_routes", "bazaar_calls"):
                self._store.run(f"DELETE FROM {table} WHERE url GLOB ?", pattern)
            vars(self).pop("_index", None)

    def batch(self) -> AbstractContextManager[None]:
        """Make many changes with one commit."""
        return self._store.transaction()

    def add(self, entry: Entry, *, at: float | None = None) -> None:
        """List a route as if it was paid for at that time, or replace its entry. It counts no call.

        The entry is taken on trust, and needs only `resource`.
        """
        at = self._now() if at is None else at
        entry = {"type": "http", "x402Version": 2, "lastUpdated": iso(utc(at)), **entry}
        with self._store.transaction():
            known = self._index.by_url.get(entry["resource"])
            if known and known.last_settled > at - WINDOW_SECONDS:
                times = known.shown_from, max(at, known.last_settled)
            else:
                times = at + self.indexing_seconds, at
            keep = (
                "INSERT INTO bazaar_routes VALUES (?1, ?2, ?3, ?4) "
                "ON CONFLICT (url) DO UPDATE SET entry = ?2, shown_from = ?3, last_settled = ?4"
            )
            self._store.run(keep, entry["resource"], json.dumps(entry), *times)
            self._index.put(entry, *times)

    def record(self, resource: str, payer: str, *, at: float | None = None, calls: int = 1) -> None:
        """Count settled calls to a route that has been added, which also keeps it listed."""
        with self._present() as now:
            call = (resource, now if at is None else at, payer.lower(), calls)
            route = self._index.by_url[resource]
            self._store.run("DELETE FROM bazaar_calls WHERE at <= ?", now - WINDOW_SECONDS)
            self._store.run("INSERT INTO bazaar_calls VALUES (?, ?, ?, ?)", *call)
            self._index.count(*call)
            renew = "UPDATE bazaar_routes SET last_settled = ? WHERE url = ?"
            self._store.run(renew, route.last_settled, resource)

    def find(self, resource: str, *, pending: bool = False) -> Entry | None:
        """Give a route's entry if it shows. With `pending`, also if it is still being indexed."""
        with self._present() as now:
            if (route := self._index.by_url.get(resource)) is None:
                return None
            shows = route.is_shown(now) or (pending and route.shown_from > now)
            return route.shown() if shows else None

    def page(
        self, offset: int = 0, limit: int = 100, where: Callable[[Entry], bool] = lambda _: True
    ) -> tuple[list[Entry], int]:
        """Give some entries, the newest first, and how many there are in all."""
        with self._present() as now:
            routes = reversed(self._index.by_url.values())
            shown = [route for route in routes if route.is_shown(now) and where(route.entry)]
            return [route.shown() for route in shown[offset : offset + limit]], len(shown)

    def search(
        self, query: str, limit: int = 20, where: Callable[[Entry], bool] = lambda _: True
    ) -> list[Entry]:
        """Give the best entries for a query, or the most used for none. Ties go by URL."""
        with self._present() as now:
            ranked = [
                (-fit * fit * route.merit, route.entry["resource"], route)
                for route, fit in self._fits(query).items()
            ]
            wanted = (r for r in _best_first(ranked) if r.is_shown(now) and where(r.entry))
            return [route.shown() for route in islice(wanted, limit)]

    def _now(self) -> float:
        return self._clock.now() if self._moment is None else self._moment

    @contextmanager
    def _present(self) -> Iterator[float]:
        """Take the store's lock, stop counting the calls that are too old, and give the time."""
        with self._store.transaction():
            now = self._now()
            self._index.forget_calls(now - WINDOW_SECONDS)
            yield now

    def _fits(self, query: str) -> dict[_ListedRoute, float]:
        """Add up the query's words that each route has. A rare word weighs more."""
        index = self._index
        if not query.strip():
            return dict.fromkeys(index.by_url.values(), 1)
        fits: defaultdict[_ListedRoute, float] = defaultdict(float)
        for word in dict.fromkeys(terms(query)):
            if routes := index.by_word.get(word):
                weight = math.log1p(len(index.by_url) / len(routes))
                for route in routes:
                    fits[route] += weight
        return fits

    @cached_property
    def _index(self) -> _RouteIndex:
        since, index = self._clock.now() - WINDOW_SECONDS, _RouteIndex()
        self._store.run("DELETE FROM bazaar_routes WHERE last_settled <= ?", since)
        self._store.run("DELETE FROM bazaar_calls WHERE at <= ?", since)
        for _, entry, *times in self._store.run("SELECT * FROM bazaar_routes ORDER BY rowid"):
            index.put(json.loads(entry), *times)
        for call in self._store.run("SELECT * FROM bazaar_calls"):
            index.count(*call)
        return index


def _best_first(ranked: list[tuple[float, str, _ListedRoute]]) -> Iterator[_ListedRoute]:
    heapq.heapify(ranked)
    while ranked:
        yield heapq.heappop(ranked)[2]
