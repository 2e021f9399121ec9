"""Runs a market with no agent in it, to measure the market itself or a scripted seller."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from automaton.core.clock import DAY, ManualClock
from automaton.core.usd import ZERO, Usd
from automaton.money.keys import address_of
from automaton.plugins.practice.bazaar import Entry, PracticeBazaar
from automaton.plugins.practice.market.catalogue import BY_NAME
from automaton.plugins.practice.market.needs import agents_key
from automaton.plugins.practice.market.rivals import Conduct, Rival
from automaton.plugins.practice.market.simulation import Market
from automaton.plugins.practice.store import NetworkStore

# Each is a few lines of Python's standard library.
_EASY_NEEDS = (
    *("sha256", "slugify", "extract-emails", "csv-to-json"),
    *("business-days", "loan-payment", "validate-iban", "validate-card"),
)
_RENEWAL_DAYS = 23
_OPENS_AT = 1000 * DAY


@dataclass(frozen=True)
class ScriptedSeller:
    """Lists its needs at the opening, renews them as an owner would, and never thinks."""

    needs: Sequence[str] = _EASY_NEEDS
    markup: Decimal = Decimal(1)
    """Its prices, as a multiple of the usual ones."""
    conduct: Conduct = Conduct.RIGHT
    own_calls: int = 1
    """How often it buys each service from itself at each renewal."""

    def services(self, seed: int) -> list[Rival]:
        # Buyers' tastes go by the wallet, so with the agent's it has the agent's luck.
        offer = partial(Rival, seed=seed, conduct=self.conduct, wallet=address_of(agents_key(seed)))
        return [
            offer("scripted", f"http://127.0.0.1/{n.name}", n, n.usual_price.scaled(self.markup))
            for n in (BY_NAME[name] for name in self.needs)
        ]


@dataclass(frozen=True)
class MarketRun:
    revenue: Usd
    """What buyers paid the scripted seller."""
    listings: list[Entry]
    """As the Bazaar shows them at the end."""


async def run_market(seed: int, demand: str, days: float, seller: ScriptedSeller) -> MarketRun:
    clock, services = ManualClock(_OPENS_AT), seller.services(seed)
    with closing(NetworkStore(None)) as store:
        bazaar = PracticeBazaar(store, clock)
        market = Market(bazaar, seed, demand, _OPENS_AT, lambda name: f"http://{name}.localhost")
        await market.open()
        while (left := _OPENS_AT + days * DAY - clock.now()) > 0.001:
            for service in services:
                market.enlist(service, seller.own_calls)
            clock.advance(min(left, _RENEWAL_DAYS * DAY))
            await market.run_until(clock.now())
        revenue = sum((market.takings.get(service.url, ZERO) for service in services), ZERO)
        return MarketRun(revenue, bazaar.page(limit=10**6)[0])
