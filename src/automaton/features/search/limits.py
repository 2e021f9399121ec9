"""Lets the gate pay the seller in `search.url` for searches alone, within caps of their own."""

from automaton.core.clock import DAY
from automaton.core.usd import Usd
from automaton.features.search import SEARCH, SearchSettings
from automaton.features.search.errors import SearchSetupError
from automaton.money import accounts
from automaton.money.funds import Funds
from automaton.money.guards import SpendGuard
from automaton.money.payments import Spend


def bought_searches(funds: Funds) -> str:
    """Name their account. Only `web_search` spends from it, and only at `search.url`."""
    return accounts.searches(funds.here(accounts.PURCHASES))


def require_fair_price(price: Usd, settings: SearchSettings) -> None:
    if price > settings.max_price:
        raise SearchSetupError(
            "The seller asks more for a search than `search.max_price` allows.",
            "Raise that, or name another seller in `search.url`.",
            f"It asks {price}. Nothing was paid.",
        )


class SearchGuard(SpendGuard):
    def check(self, spend: Spend) -> None:
        if spend.account != bought_searches(self.funds):
            return
        settings = SEARCH.of(self.core.settings)
        require_fair_price(spend.amount, settings)
        spent = self.funds.sent(spend.account, self.core.clock.now() - DAY)
        if spent + spend.amount > settings.max_daily:
            raise SearchSetupError(
                "The searches of the last 24 hours have used up `search.max_daily`.",
                "Raise that, or let it wait.",
            )

    def lists_seller(self, spend: Spend) -> bool:
        return spend.account == bought_searches(self.funds)
