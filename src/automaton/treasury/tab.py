"""Counts what one conversation spends on thinking, against what it may."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from automaton.core.money import ZERO, Usd
from automaton.treasury.limits import Limit, Room
from automaton.treasury.payments import Kind, Spend


@dataclass
class Tab:
    account: str
    allowed: Usd
    spent: Usd = ZERO
    """Failed calls included."""
    aside: bool = False
    """For an order or a subtask: a cheaper model may take over when `allowed` is too little, and
    a fault that its text caused holds up no other conversation."""
    hurried: Callable[[], bool] = lambda: True
    """Whether a person or a buyer waits for the answer. That can change during a call."""
    job: int | None = None
    """The job whose cost and budget this thinking counts toward."""

    @property
    def rooms(self) -> list[Room]:
        return [Room(self.allowed - self.spent, Limit.WAKE)]

    @property
    def room(self) -> Room:
        return min(self.rooms)

    def spend(self, amount: Usd, memo: str = "") -> Spend:
        return Spend(Kind.THOUGHT, self.account, amount, memo, job=self.job)

    @contextmanager
    def share(self, most: Usd) -> Iterator["Tab"]:
        """Open a tab for a conversation aside, and add what that spends to this one."""
        allowed = min(most, self.room.left)
        shared = Tab(self.account, allowed, aside=True, hurried=self.hurried, job=self.job)
        try:
            yield shared
        finally:
            self.spent += shared.spent
