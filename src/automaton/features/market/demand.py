"""Adds up where the demand is, and counts only the figures that can be believed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_low

from automaton.core.text import count
from automaton.core.usd import ZERO, Usd
from automaton.features.market.listings import MarketListing

LEAST_PAYERS = 3
"""With fewer, the calls may be the seller's own, and a crawler's."""
MOST_BELIEVED_PRICE = Usd.parse("1")
"""A higher amount is often a ceiling, and the official client refuses it by default."""
_MOST_TOPICS = 12
_MOST_ALIKE = 3


@dataclass(frozen=True)
class TopicDemand:
    tag: str
    """Or a few, if the same listings carry them."""
    sellers: int
    """Hosts that list anything under it, with buyers or without."""
    calls: int
    revenue: Usd


@dataclass(frozen=True)
class MarketDemand:
    listings: int
    median_price: Usd | None
    counts_usage: bool
    median_calls: int
    with_buyers: int
    """Listings whose figures are believed. The next three are about those alone."""
    calls: int
    revenue: Usd
    topics: tuple[TopicDemand, ...]

    @classmethod
    def of(cls, listings: Sequence[MarketListing]) -> "MarketDemand":
        prices = [each.price.micros for each in listings if each.price and not each.is_ceiling]
        counted = [each.calls for each in listings if each.calls is not None]
        believed = [each for each in listings if revenue_of(each)]
        return cls(
            listings=len(listings),
            median_price=Usd(median_low(prices)) if prices else None,
            counts_usage=bool(counted),
            median_calls=median_low(counted or [0]),
            with_buyers=len(believed),
            calls=sum(each.calls or 0 for each in believed),
            revenue=sum(map(revenue_of, believed), ZERO),
            topics=_topics(listings),
        )

    def text(self) -> str:
        price = f", median price {self.median_price}" if self.median_price else ""
        lines = [f"{count(self.listings, 'listing')}{price}."]
        if self.counts_usage:
            lines[0] += (
                f" The median one had {count(self.median_calls, 'call')} in 30 days. "
                f"{self.with_buyers:,} had {LEAST_PAYERS} or more payers at a fixed price up to "
                f"{MOST_BELIEVED_PRICE}, and shared {count(self.calls, 'call')} and about "
                f"{self.revenue}. Only those count as demand."
            )
        topics = [
            f"{each.tag} ({count(each.sellers, 'seller')}"
            + (f", {each.revenue})" if self.counts_usage else ")")
            for each in self.topics
        ]
        return "\n".join([*lines, f"By tag: {'; '.join(topics)}"] if topics else lines)


def revenue_of(listing: MarketListing) -> Usd:
    """Estimate what others paid in 30 days. Zero where that cannot be believed."""
    price = listing.price
    if price is None or listing.is_ceiling or price > MOST_BELIEVED_PRICE:
        return ZERO
    return price.scaled(listing.calls or 0) if (listing.payers or 0) >= LEAST_PAYERS else ZERO


def _topics(listings: Sequence[MarketListing]) -> tuple[TopicDemand, ...]:
    hosts: defaultdict[str, set[str]] = defaultdict(set)
    calls, micros = Counter[str](), Counter[str]()
    for listing in listings:
        revenue = revenue_of(listing)
        for tag in set(listing.tags):
            hosts[tag].add(listing.host)
            calls[tag] += (listing.calls or 0) if revenue else 0
            micros[tag] += revenue.micros
    # Tags that always stand together would fill the list with one topic.
    alike: defaultdict[tuple[object, ...], list[str]] = defaultdict(list)
    for tag in sorted(hosts, key=lambda tag: (-micros[tag], -len(hosts[tag]), tag)):
        alike[frozenset(hosts[tag]), calls[tag], micros[tag]].append(tag)
    return tuple(
        TopicDemand(
            tag=", ".join([tag, *others][:_MOST_ALIKE]),
            sellers=len(hosts[tag]),
            calls=calls[tag],
            revenue=Usd(micros[tag]),
        )
        for tag, *others in islice(alike.values(), _MOST_TOPICS)
    )
