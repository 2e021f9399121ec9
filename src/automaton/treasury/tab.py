from collections.abc import Callable
from dataclasses import dataclass

from automaton.core.money import ZERO, Usd
from automaton.treasury.limits import Limit, Room


@dataclass
class Tab:
    """What one conversation may spend on thinking, and what it has, failed calls included."""

    account: str
    allowed: Usd
    spent: Usd = ZERO
    aside: bool = False
    """For an order or a subtask: a cheaper model may take over when `allowed` is too little, and
    a fault that its text caused holds up no other conversation."""
    hurried: Callable[[], bool] = lambda: True
    """Whether a person or a buyer waits for the answer. That can change during a call."""

    @property
    def room(self) -> Room:
        return Room(self.allowed - self.spent, Limit.WAKE)
