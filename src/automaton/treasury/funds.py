"""What the agent has, and how long that will last."""

import math

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.money import ZERO, Usd
from automaton.ledger import accounts
from automaton.ledger.books import Books
from automaton.ledger.holds import Holds
from automaton.treasury.tiers import Tier

_BURN_WINDOW_SECONDS = 7 * DAY


class Funds:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.books = Books(core.database, core.clock)
        self.holds = Holds(core.database, self.books)

    def purses(self) -> list[str]:
        """The accounts that make up the balance: what can pay for thinking, and what is owed."""
        return [accounts.ALLOWANCE, accounts.UPKEEP_OWED]

    def balance(self, at: float = math.inf) -> Usd:
        return sum((self.books.net(purse, until=at) for purse in self.purses()), ZERO)

    def held(self) -> Usd:
        return sum((self.holds.taken_from(purse) for purse in self.purses()), ZERO)

    def spendable(self) -> Usd:
        return self.balance() - self.held()

    def tier(self) -> Tier:
        return Tier.of(self.balance())

    def received(self, since: float = -math.inf) -> Usd:
        """Deposits and sales."""
        return -self.books.net(accounts.DEPOSITS, since=since) - self.books.net(
            accounts.INCOME, since=since
        )

    def burn_per_day(self) -> Usd:
        """Upkeep, plus the past week's other expenses less its revenue. Negative is a profit."""
        now = self._core.clock.now()
        since = now - _BURN_WINDOW_SECONDS
        age = now - (self.books.opened_at() or now)
        loss = (
            self.books.net(accounts.EXPENSES, since=since)
            - self.books.net(accounts.UPKEEP, since=since)
            + self.books.net(accounts.INCOME, since=since)
        )
        # A first busy minute says little about a whole day.
        days = min(max(age, DAY), _BURN_WINDOW_SECONDS) / DAY
        return Usd(round(loss.micros / days)) + self._core.settings.upkeep_per_day

    def runway_days(self) -> float | None:
        """None when the balance is not falling."""
        balance, burn = self.balance(), self.burn_per_day()
        if balance < ZERO:
            return 0.0
        return round(balance.micros / burn.micros, 1) if burn > ZERO else None
