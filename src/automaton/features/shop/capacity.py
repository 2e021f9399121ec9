"""Limits how much work the shop takes on: by its places, by time, and by the money at risk."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from decimal import Decimal
from weakref import WeakValueDictionary

from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE, Clock
from automaton.core.notices import NoticeKind
from automaton.core.usd import ZERO, Usd
from automaton.features.shop.orders import Orders
from automaton.features.shop.services import Service, purchases_account
from automaton.money.funds import Funds
from automaton.money.limits import Budget, Cause, Headroom, Limit

_TIMES_KEPT = 5
_LEAST_EXPECTED_SECONDS, _MOST_EXPECTED_SECONDS = 10, 65
_SECONDS_BEFORE_ANOTHER_TRY = 15 * MINUTE

_ONE_PAYERS_SHARE = Decimal("0.2")
_SHORTAGE = "shop:budget"


class Durations:
    """Learns how long a service takes. Other instructions, or another command, start afresh."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._times: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_TIMES_KEPT))
        self._overruns: dict[str, dict[str, float]] = defaultdict(dict)

    def seconds_after_payment(self, service: Service) -> float:
        """Estimate how long the buyer's connection must still be held once they have paid."""
        if service.works_on_credit or service.slow:
            return 0
        longest = max(self._times[_work_of(service)], default=_MOST_EXPECTED_SECONDS)
        return min(max(longest, _LEAST_EXPECTED_SECONDS), _MOST_EXPECTED_SECONDS)

    def is_too_slow(self, service: Service, payer: str | None) -> bool:
        """Say whether it overran lately: for this payer, or for two, since one may be at fault."""
        overruns = self._overruns[_work_of(service)]
        if service.slow or not (len(overruns) > 1 or payer in overruns):
            return False
        return self._clock.now() < max(overruns.values()) + _SECONDS_BEFORE_ANOTHER_TRY

    def note(self, service: Service, seconds: float) -> None:
        self._times[_work_of(service)].append(seconds)

    def note_overrun(self, service: Service, payer: str) -> None:
        self._overruns[_work_of(service)][payer] = self._clock.now()

    def note_success(self, service: Service) -> None:
        self._overruns.pop(_work_of(service), None)


def _work_of(service: Service) -> str:
    return f"{service.name} {service.instructions or service.command}"


class Places:
    def __init__(self, *, total: int, per_service: int, per_payer: int) -> None:
        self._all = asyncio.Semaphore(total)
        self._services = Shares(per_service)
        self._payers = Shares(per_payer)

    @asynccontextmanager
    async def one_for(self, service: str, payer: str) -> AsyncIterator[None]:
        """Wait in the narrowest line first, so that a payer's backlog stands in no other's way."""
        async with self._payers.of(payer), self._services.of(service), self._all:
            yield


class Shares:
    """Gives each name the same number of places, and remembers none that is not in use."""

    def __init__(self, each: int) -> None:
        self._each = each
        self._lines: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def of(self, name: str) -> asyncio.Semaphore:
        return self._lines.setdefault(name, asyncio.Semaphore(self._each))


class StrangersBudget:
    """Bounds the money lost on strangers: on their messages, and on orders that fail."""

    def __init__(self, core: Core, funds: Funds) -> None:
        self._core = core
        self._funds = funds
        self._orders = Orders(core.database, core.clock)

    def left(self) -> Usd:
        funds, since = self._funds, self._core.clock.now() - DAY
        thought, bought = self._orders.spent_on_sales(since)
        # A sale for play money does not pay back real thinking.
        repaid = bought + (thought if funds.wallet_counts else ZERO)
        spent = [funds.spent(cause.account, since) for cause in (Cause.ORDERS, Cause.STRANGERS)]
        spent.append(funds.sent(purchases_account(funds.network), since))
        return self._core.settings.pace.strangers_daily + repaid - sum(spent, ZERO)

    def is_spent_by(self, payer: str) -> bool:
        """Say whether their failed orders have had their share, which leaves the rest to others."""
        lost = self._orders.lost_on(payer, self._core.clock.now() - DAY)
        return lost > self._core.settings.pace.strangers_daily.scaled(_ONE_PAYERS_SHARE)

    def announce_shortage(self, needed: Usd) -> None:
        if self.left() < needed:
            self._core.notices.tell(
                NoticeKind.BRAKE,
                "Orders that cost money are declined, because work that brought no real money "
                "has used up its daily budget. To lift it, raise `pace.strangers_daily`.",
                dedupe_key=_SHORTAGE,
            )

    def end_shortage(self) -> None:
        self._core.notices.clear(_SHORTAGE)

    def budget(self, account: str, most: Usd, *, leeway: Usd = ZERO) -> "OrderBudget":
        return OrderBudget(account, self.most_for(most), aside=True, shared=self, leeway=leeway)

    def most_for(self, wanted: Usd) -> Usd:
        return min(wanted, self._core.settings.pace.max_per_wake)


@dataclass(kw_only=True)
class OrderBudget(Budget):
    """Looks at the strangers' budget before each spend, since others may be under way."""

    shared: StrangersBudget
    leeway: Usd = ZERO
    """What its first call may hold beyond `allowed`, for text that is dearer than it looks."""
    signed: Usd = ZERO
    """The part of `spent` that went on purchases."""
    bought: Usd = ZERO
    """The part of that which was delivered."""

    @property
    def rooms(self) -> list[Headroom]:
        own = self.allowed - self.spent + (ZERO if self.spent else self.leeway)
        return [Headroom(own, Limit.ORDER), Headroom(self.shared.left(), Limit.STRANGERS)]

    @property
    def thought(self) -> Usd:
        return self.spent - self.signed

    def note_signed(self, amount: Usd) -> None:
        self.spent += amount
        self.signed += amount
