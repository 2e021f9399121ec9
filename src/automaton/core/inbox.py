"""Every reason to wake: messages, and events such as a timer or a changed watcher."""

from dataclasses import dataclass
from enum import StrEnum

from automaton.core.clock import Clock
from automaton.core.database import Database, Row
from automaton.core.origin import Origin
from automaton.core.text import storable

_MIGRATIONS = [
    """
    CREATE TABLE inbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        due_at REAL NOT NULL,
        reason TEXT NOT NULL,
        origin TEXT NOT NULL,
        text TEXT NOT NULL,
        slot TEXT,
        rejections INTEGER NOT NULL DEFAULT 0,
        rejected_at_turn INTEGER,
        wake INTEGER
    );
    CREATE INDEX inbox_waiting ON inbox (due_at) WHERE wake IS NULL;
    CREATE UNIQUE INDEX inbox_slot ON inbox (slot) WHERE wake IS NULL;
    CREATE INDEX inbox_by_wake ON inbox (wake) WHERE wake IS NOT NULL;
    CREATE INDEX inbox_from_owner ON inbox (id) WHERE origin = 'owner';
    """
]


class Reason(StrEnum):
    MESSAGE = "message"
    GENESIS = "genesis"
    NEWS = "news"
    TIMER = "timer"
    SCHEDULE = "schedule"
    WATCHER = "watcher"

    @property
    def self_chosen(self) -> bool:
        return self in (Reason.TIMER, Reason.SCHEDULE, Reason.WATCHER)


@dataclass(frozen=True)
class Message:
    id: int
    due_at: float
    reason: Reason
    origin: Origin
    text: str
    rejections: int
    """How often a provider refused a request that held it."""
    rejected_at_turn: int | None


class Inbox:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("inbox", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def post(
        self,
        reason: Reason,
        text: str,
        *,
        origin: Origin = Origin.SELF,
        due_at: float | None = None,
        slot: str | None = None,
    ) -> int:
        """A message with a `slot` replaces the one that still waits there."""
        with self._database.transaction():
            if slot:
                self.withdraw(slot)
            return self._database.insert(
                "inbox",
                due_at=self._clock.now() if due_at is None else due_at,
                reason=reason,
                origin=origin,
                text=storable(text),
                slot=slot,
            )

    def set_timer(self, seconds: float, note: str) -> None:
        """The agent has one timer."""
        self.post(Reason.TIMER, note, due_at=self._clock.now() + seconds, slot=Reason.TIMER)

    def withdraw(self, slot: str) -> None:
        self._database.run("DELETE FROM inbox WHERE slot = ? AND wake IS NULL", slot)

    def waits(self, slot: str) -> Message | None:
        return next(iter(self._select("slot = ? AND wake IS NULL", slot)), None)

    def waiting(self, most: int = 100) -> list[Message]:
        return self._select("wake IS NULL ORDER BY due_at, id LIMIT ?", most)

    def claim(self, messages: list[Message], wake: int) -> None:
        """Call in the transaction that saves the turn which read them."""
        for message in messages:
            self._database.update("inbox", message.id, wake=wake)

    def note_rejection(self, message: Message, turn: int) -> None:
        rejections = message.rejections + 1
        self._database.update("inbox", message.id, rejections=rejections, rejected_at_turn=turn)

    def set_aside(self, message: Message) -> None:
        self._database.run("DELETE FROM inbox WHERE id = ?", message.id)

    def claimed_by(self, wake: int) -> list[Message]:
        return self._select("wake = ? ORDER BY id", wake)

    def wake_of(self, message_id: int) -> int | None:
        wake: int | None = self._database.value("SELECT wake FROM inbox WHERE id = ?", message_id)
        return wake

    def read_from_owner(self, most: int) -> list[Message]:
        """The latest that the agent has already read, oldest first."""
        condition = "origin = 'owner' AND +wake IS NOT NULL ORDER BY id DESC LIMIT ?"
        return self._select(condition, most)[::-1]

    def from_owner(self, most: int, *, before: int) -> list[Message]:
        """The latest, read or not, oldest first."""
        condition = "origin = 'owner' AND id < ? ORDER BY id DESC LIMIT ?"
        return self._select(condition, before, most)[::-1]

    def _select(self, condition: str, *values: object) -> list[Message]:
        rows = self._database.rows(f"SELECT * FROM inbox WHERE {condition}", *values)
        return [_message(row) for row in rows]


def _message(row: Row) -> Message:
    return Message(
        id=row["id"],
        due_at=row["due_at"],
        reason=Reason(row["reason"]),
        origin=Origin(row["origin"]),
        text=row["text"],
        rejections=row["rejections"],
        rejected_at_turn=row["rejected_at_turn"],
    )
