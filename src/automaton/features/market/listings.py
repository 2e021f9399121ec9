"""Reduces an index's entry to what a buyer or a rival needs, and writes it in few tokens."""

import re
from dataclasses import dataclass
from typing import Any

from automaton.core.text import count, excerpt
from automaton.core.usd import Usd
from automaton.features.market.bazaar import Entry, offers_in
from automaton.money.declaration import Declaration, at_path, one_line
from automaton.money.networks import Network

# A longer one is left out, since a shortened one would lead nowhere.
_URL = re.compile(r"https?://[\w.:-]{1,100}(/[!-~]{0,200})?", re.ASCII)
_MOST_DESCRIPTION_CHARACTERS = 160
_MOST_INPUT_CHARACTERS = 240
_MOST_COUNTED = 10**9


@dataclass(frozen=True)
class MarketListing:
    url: str
    description: str
    tags: tuple[str, ...]
    price: Usd | None
    """In USDC on our network. None if it takes only something else."""
    is_ceiling: bool
    """Whether the price is only the most that a call may cost."""
    calls: int | None
    """In 30 days. None where the index does not count."""
    payers: int | None

    @classmethod
    def read(cls, entry: Entry, network: Network) -> "MarketListing | None":
        """Give None for an entry that cannot be fetched."""
        url = entry.get("resource")
        if not (isinstance(url, str) and _URL.fullmatch(url)) or entry.get("type") == "mcp":
            return None
        described = entry.get("description") or at_path(entry, "accepts", 0, "description")
        tags = entry["tags"][:5] if isinstance(entry.get("tags"), list) else []
        prices = [p for offer in offers_in(entry)[:50] if (p := _price(offer, network))]
        is_ceiling, price = min(prices, default=(False, None))
        described = described or entry.get("serviceName")
        return cls(
            url=url,
            description=one_line(described, _MOST_DESCRIPTION_CHARACTERS),
            tags=tuple(filter(None, (one_line(tag, 32).lower() for tag in tags))),
            price=price,
            is_ceiling=is_ceiling,
            calls=_number(at_path(entry, "quality", "l30DaysTotalCalls")),
            payers=_number(at_path(entry, "quality", "l30DaysUniquePayers")),
        )

    @property
    def host(self) -> str:
        return self.url.split("/")[2].lower()

    @property
    def terms(self) -> str:
        """Say its price and its usage."""
        price = f"up to {self.price}" if self.is_ceiling else str(self.price)
        parts = [
            "no price in our USDC" if self.price is None else price,
            None if self.calls is None else count(self.calls, "call"),
            None if self.payers is None else count(self.payers, "payer"),
        ]
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class DetailedListing:
    """Adds how it is called, which is read only for the few that are shown."""

    listing: MarketListing
    declared: Declaration | None

    def text(self, *, with_example: bool) -> str:
        listing, declared = self.listing, self.declared
        route = f"{declared.method} {listing.url}" if declared else listing.url
        lines = [f"{route} {listing.terms}", listing.description]
        if declared:
            output = f"; out: {declared.output}" if declared.output else ""
            lines.append(f"in: {excerpt(declared.input, _MOST_INPUT_CHARACTERS)}{output}")
        if declared and declared.example and with_example:
            lines.append(f"for example: {declared.example}")
        return "\n  ".join(filter(None, lines))

    def data(self) -> dict[str, Any]:
        declared = self.declared
        return vars(self.listing) | {
            "method": declared and declared.method,
            "input": declared and declared.input,
            "example": declared and (declared.example or None),
            "output": declared and (declared.output or None),
        }


def _price(offer: dict[str, Any], network: Network) -> tuple[bool, Usd] | None:
    """Give whether it is a ceiling, and the amount."""
    amount = str(offer.get("amount", offer.get("maxAmountRequired")))
    ours = (
        offer.get("network") in (network.name, network.caip2)
        and str(offer.get("asset")).lower() == network.usdc.lower()
    )
    if not (ours and re.fullmatch("[0-9]{1,15}", amount)):
        return None
    return offer.get("scheme") != "exact", Usd(int(amount))


def _number(value: object) -> int | None:
    return value if type(value) is int and 0 <= value <= _MOST_COUNTED else None
