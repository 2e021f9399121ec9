"""The one gate: limits are checked and money is held in a single transaction."""

from dataclasses import dataclass
from enum import StrEnum

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.core.money import ZERO, Usd
from automaton.ledger import accounts
from automaton.ledger.holds import Hold
from automaton.treasury.funds import Funds
from automaton.treasury.survival import Survival

_LEAST_PACE = Usd.parse("0.02")


class Cause(StrEnum):
    """On whose behalf the agent thinks."""

    OWNER = "owner"
    SELF = "self"

    @property
    def account(self) -> str:
        return f"{accounts.INFERENCE}:{self}"


class Limit(StrEnum):
    """By the name under which the owner can lift it."""

    BALANCE = "balance"
    WAKE = "pace.max_per_wake"
    PACE = "pace.daily_share"
    INFERENCE_DAILY = "treasury.max_inference_daily"


@dataclass(frozen=True, order=True)
class Room:
    """What one limit still allows."""

    left: Usd
    limit: Limit


class OverLimitError(AutomatonError):
    def __init__(self, amount: Usd, room: Room) -> None:
        super().__init__(f"{amount} is more than the {max(room.left, ZERO)} left by {room.limit}.")
        self.room = room


class NotActiveError(AutomatonError):
    def __init__(self, control: Control) -> None:
        super().__init__(f"The agent is {control}, so it spends nothing.")


class Treasury:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.funds = Funds(core)
        self.survival = Survival(core, self.funds)

    def room_to_think(self, cause: Cause) -> Room:
        """The tightest of the limits on a model call."""
        settings = self._core.settings
        daily = settings.treasury.max_inference_daily - self._spent(accounts.INFERENCE, DAY)
        rooms = [Room(self.funds.spendable(), Limit.BALANCE), Room(daily, Limit.INFERENCE_DAILY)]
        if cause is Cause.SELF:
            rooms.append(Room(self.daily_pace() - self._spent(cause.account, DAY), Limit.PACE))
        return min(rooms)

    def hold_for_thought(self, cause: Cause, worst: Usd, *, estimate: Usd, memo: str) -> Hold:
        with self._core.database.transaction():
            self._require_active()
            room = self.room_to_think(cause)
            if worst > room.left:
                raise OverLimitError(worst, room)
            return self.funds.holds.place(
                worst, debit=cause.account, credit=accounts.ALLOWANCE, memo=memo, estimate=estimate
            )

    def book_lost_thought(self, hold: Hold, why: str) -> Usd:
        """The provider may have charged for it, so it never counts as free."""
        assert hold.estimate is not None
        self.funds.holds.post(hold, hold.estimate, note=f"estimated, {why}")
        return hold.estimate

    def recover(self) -> None:
        """At start: book the model calls that a crash cut off."""
        for hold in self.funds.holds.open():
            if hold.estimate is not None:
                self.book_lost_thought(hold, "the process ended during the call")

    def daily_pace(self) -> Usd:
        pace, day_ago = self._core.settings.pace, self._core.clock.now() - DAY
        deposited = -self.funds.books.net(accounts.DEPOSITS, since=day_ago)
        share = (self.funds.balance(at=day_ago) + deposited).scaled(pace.daily_share)
        return min(max(share, _LEAST_PACE), pace.max_daily)

    def grant(self, amount: Usd) -> None:
        with self._core.database.transaction():
            # Before, so that time spent dead is not charged to the new money.
            if self.funds.books.opened_at():
                self.survival.review()
            self.funds.books.enter(
                amount, debit=accounts.ALLOWANCE, credit=accounts.DEPOSITS, memo="Allowance granted"
            )
            self.survival.review()

    def take_back(self, amount: Usd) -> None:
        with self._core.database.transaction():
            self.survival.review()
            free = max(self.funds.spendable(), ZERO)
            if amount > free:
                raise AutomatonError(f"Only {free} of the allowance is unspent. Take that or less.")
            self.funds.books.enter(
                amount,
                debit=accounts.WITHDRAWALS,
                credit=accounts.ALLOWANCE,
                memo="Allowance taken back",
            )
            self.survival.review()

    def _spent(self, account: str, seconds: float) -> Usd:
        """In a rolling window, counting what is held."""
        since = self._core.clock.now() - seconds
        return self.funds.books.net(account, since=since) + self.funds.holds.meant_for(account)

    def _require_active(self) -> None:
        if (control := self._core.switch.position) is not Control.ACTIVE:
            raise NotActiveError(control)
