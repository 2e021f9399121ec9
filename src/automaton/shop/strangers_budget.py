"""The thinking that may be lost on strangers: their messages, and orders that bring nothing."""

from dataclasses import dataclass, field

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.money import ZERO, Usd
from automaton.shop.orders import Orders
from automaton.treasury.funds import Funds
from automaton.treasury.limits import Cause, Limit, Room
from automaton.treasury.tab import Tab


class StrangersBudget:
    def __init__(self, core: Core, funds: Funds) -> None:
        self._core = core
        self._funds = funds
        self._orders = Orders(core.database, core.clock)

    def left(self) -> Usd:
        funds, since = self._funds, self._core.clock.now() - DAY
        # A sale for play money does not pay back real thinking.
        repaid = self._orders.thinking_sold(since) if funds.wallet_counts else ZERO
        spent = (funds.spent(cause.account, since) for cause in (Cause.ORDERS, Cause.STRANGERS))
        return self._core.settings.pace.strangers_daily + repaid - sum(spent, ZERO)

    def tab(self, account: str, most: Usd) -> Tab:
        allowed = min(most, self._core.settings.pace.max_per_wake)
        return _SharedTab(account, allowed, aside=True, budget=self)


@dataclass
class _SharedTab(Tab):
    """Looks at the budget before each call, since an order and a message may be under way."""

    budget: StrangersBudget = field(kw_only=True)

    @property
    def room(self) -> Room:
        return min(super().room, Room(self.budget.left(), Limit.STRANGERS))
