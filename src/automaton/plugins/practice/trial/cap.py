"""Lets play money count in a trial's balance, and bounds the real bill that this could run up."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from automaton.core.home import Home
from automaton.core.settings import Settings
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.guards import SpendGuard
from automaton.money.limits import Headroom, Limit
from automaton.money.payment_methods import PLAY_MONEY_COUNTS
from automaton.money.payments import PaymentKind, Spend
from automaton.plugins.practice import IN_TRIAL

# In memory only, so that a trial's home can spend nothing in any other process.
_confirmed: dict[Home, Usd] = {}


@contextmanager
def capped(home: Home, cap: Usd) -> Iterator[None]:
    """Let the agent in `home` think for up to `cap` in its whole life, while the block runs."""
    _confirmed[home] = cap
    try:
        yield
    finally:
        del _confirmed[home]


@PLAY_MONEY_COUNTS
def play_money_counts(settings: Settings) -> bool:
    return IN_TRIAL.of(settings)


class ThinkingCap(SpendGuard):
    def room_for(self, spend: Spend) -> Headroom | None:
        if spend.kind is not PaymentKind.THOUGHT or not IN_TRIAL.of(self.core.settings):
            return None
        spent = self.funds.spent(accounts.INFERENCE, -math.inf)
        return Headroom(_confirmed.get(self.core.home, ZERO) - spent, Limit.TRIAL)
