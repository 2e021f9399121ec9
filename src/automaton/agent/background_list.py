"""Stores what runs in the background: for the owner, for the jobs, and for after a crash."""

from dataclasses import dataclass
from datetime import datetime

from automaton.core.clock import utc
from automaton.core.database import Database
from automaton.core.inbox import Message
from automaton.core.text import excerpt

_KEY, _NEWEST, _CANCELLED = "background", "background:newest", "background:cancelled"
_SLOT_PREFIX = "background:"


def news_slot(number: int) -> str:
    """Name the inbox slot in which the news of a command's end waits."""
    return f"{_SLOT_PREFIX}{number}"


def is_end_of_command(message: Message) -> bool:
    return (message.slot or "").startswith(_SLOT_PREFIX)


@dataclass(frozen=True)
class Listed:
    id: int
    command: str
    job: int | None
    started_at: datetime
    ports: list[int]
    awaited: bool
    """Whether the agent waits for its end, which keeps its job open."""

    @property
    def summary(self) -> str:
        facts = [f"job {self.job}" if self.job else "no job", *(f"port {n}" for n in self.ports)]
        return f"{self.id}: {excerpt(self.command, 80)} ({', '.join(facts)})"


@dataclass(frozen=True)
class BackgroundList:
    _database: Database

    def all(self) -> list[Listed]:
        rows = self._database.recall(_KEY) or []
        return [Listed(**row | {"started_at": utc(row["started_at"])}) for row in rows]

    def keep(self, running: list[Listed]) -> None:
        if running != self.all():
            rows = [vars(each) | {"started_at": each.started_at.timestamp()} for each in running]
            self._database.keep(_KEY, rows or None)

    def new_id(self) -> int:
        self._database.keep(_NEWEST, number := int(self._database.recall(_NEWEST) or 0) + 1)
        return number

    def awaited_by(self, job: int) -> bool:
        return any(each.awaited and each.job == job for each in self.all())

    def cancel_all(self) -> None:
        """Order the process to end those that were started so far."""
        self._database.keep(_CANCELLED, self._database.recall(_NEWEST))

    def is_cancelled(self, number: int) -> bool:
        return number <= int(self._database.recall(_CANCELLED) or 0)

    def cancel_waits(self) -> bool:
        return any(self.is_cancelled(each.id) for each in self.all())
