"""The thinking that may be lost on strangers: their messages, and orders that bring nothing."""

from dataclasses import dataclass, field
from decimal import Decimal

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.notices import NoticeKind
from automaton.core.usd import ZERO, Usd
from automaton.features.shop.orders import Orders
from automaton.money.funds import Funds
from automaton.money.limits import Budget, Cause, Headroom, Limit

_ONE_PAYERS_SHARE = Decimal("0.2")
_SHORTAGE = "shop:budget"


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

    def is_spent_by(self, payer: str) -> bool:
        """Whether their failed orders have had their share, which leaves the rest to others."""
        lost = self._orders.thinking_lost(payer, self._core.clock.now() - DAY)
        return lost > self._core.settings.pace.strangers_daily.scaled(_ONE_PAYERS_SHARE)

    def announce_shortage(self, needed: Usd) -> None:
        if self.left() < needed:
            self._core.notices.tell(
                NoticeKind.BRAKE,
                "Orders that need the model are declined, because thinking that brought no real "
                "money has used up its daily budget. To lift it, raise `pace.strangers_daily`.",
                dedupe_key=_SHORTAGE,
            )

    def end_shortage(self) -> None:
        self._core.notices.clear(_SHORTAGE)

    def budget(self, account: str, most: Usd) -> Budget:
        allowed = min(most, self._core.settings.pace.max_per_wake)
        return _SharedTab(account, allowed, aside=True, budget=self)


@dataclass
class _SharedTab(Budget):
    """Looks at the budget before each call, since an order and a message may be under way."""

    budget: StrangersBudget = field(kw_only=True)

    @property
    def rooms(self) -> list[Headroom]:
        return [*super().rooms, Headroom(self.budget.left(), Limit.STRANGERS)]
