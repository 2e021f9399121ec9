"""Queues every reason to wake: messages, and events such as a timer or a changed watcher."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from automaton.core.clock import Clock
from automaton.core.database import Database
from automaton.core.text import Exposure, Origin, storable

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
    """,
    """
    ALTER TABLE inbox ADD COLUMN job INTEGER;
    ALTER TABLE inbox ADD COLUMN held INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE inbox ADD COLUMN exposure INTEGER;
    """,
    "ALTER TABLE inbox ADD COLUMN files TEXT;",
    "ALTER TABLE inbox ADD COLUMN punctual INTEGER NOT NULL DEFAULT 0;",
]
_COLUMNS = (
    "id, due_at, reason, origin, text, rejections, rejected_at_turn, job, exposure, punctual, slot"
)


class Reason(StrEnum):
    MESSAGE = "message"
    GENESIS = "genesis"
    NEWS = "news"
    FORWARD = "forward"  # Someone else's text, which the owner forwarded or quoted.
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
    job: int | None = None
    exposure: Exposure | None = None
    """Known where the runtime wrote the text, and has screened what it quotes."""
    punctual: bool = False
    """Whether it is for a set time of day, which no rest may put off."""
    slot: str | None = None

    def belongs_to(self, open_job: int) -> bool:
        """Tell whether the open job reads it. It reads all that the owner wrote, to any job."""
        return self.job == open_job or self.origin is Origin.OWNER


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
        job: int | None = None,
        exposure: Exposure | None = None,
        held: bool = False,
        punctual: bool = False,
        files: Sequence[str] = (),
    ) -> int:
        """Queue a message and return its id. With a `slot` it replaces the one that waits there.

        One that is `held` wakes nobody, and is read with the owner's next message.
        """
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
                job=job,
                exposure=exposure,
                held=held,
                punctual=punctual,
                files=json.dumps(files) if files else None,
            )

    def files_of(self, message: Message) -> list[str]:
        """Name the files in `records/files/` that the owner handed in with it."""
        stored = self._database.value("SELECT files FROM inbox WHERE id = ?", message.id)
        return list(json.loads(stored or "[]"))

    def set_timer(self, seconds: float, note: str, job: int | None) -> None:
        """Set or replace a job's one timer. With no job, it is the agent's own."""
        due_at = self._clock.now() + seconds
        self.post(Reason.TIMER, note, due_at=due_at, slot=_timer_slot(job), job=job)

    def clear_timer(self, job: int | None) -> None:
        self.withdraw(_timer_slot(job))

    def timers_of_jobs(self) -> list[Message]:
        return self._select("wake IS NULL AND reason = ? AND job IS NOT NULL", Reason.TIMER)

    def withdraw(self, slot: str) -> None:
        self._database.run("DELETE FROM inbox WHERE slot = ? AND wake IS NULL", slot)

    def waits(self, slot: str) -> Message | None:
        return next(iter(self._select("slot = ? AND wake IS NULL", slot)), None)

    def waiting(self, most: int = 100) -> list[Message]:
        return self._select("wake IS NULL AND NOT held ORDER BY due_at, id LIMIT ?", most)

    def owner_waits(self) -> bool:
        """Tell whether a message of the owner's is unread, and no provider has refused it."""
        unread = "wake IS NULL AND NOT held AND +origin = 'owner' AND NOT rejections LIMIT 1"
        return bool(self._select(unread))

    def of_job(self, job: int) -> list[Message]:
        """List the job's unread messages, due or not."""
        return self._select("wake IS NULL AND job = ?", job)

    def hold(self, job: int) -> None:
        unread = "wake IS NULL AND (job = ? OR +origin = 'owner')"
        self._database.run(f"UPDATE inbox SET held = true WHERE {unread}", job)

    def release_held(self) -> None:
        self._database.run("UPDATE inbox SET held = false WHERE wake IS NULL AND held")

    def get(self, message_id: int) -> Message | None:
        return next(iter(self._select("id = ?", message_id)), None)

    def claim(self, messages: list[Message], wake: int) -> None:
        """Mark messages as read. Call it in the transaction that saves the turn which read them."""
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
        """List the owner's latest messages that the agent has read, oldest first."""
        condition = "origin = 'owner' AND +wake IS NOT NULL ORDER BY id DESC LIMIT ?"
        return self._select(condition, most)[::-1]

    def from_owner(self, most: int, *, before: int) -> list[Message]:
        """List the owner's latest messages, read or not, oldest first."""
        condition = "origin = 'owner' AND id < ? ORDER BY id DESC LIMIT ?"
        return self._select(condition, before, most)[::-1]

    def _select(self, condition: str, *values: object) -> list[Message]:
        sql = f"SELECT {_COLUMNS} FROM inbox WHERE {condition}"
        return self._database.records(Message, sql, *values)


def _timer_slot(job: int | None) -> str:
    return Reason.TIMER if job is None else f"{Reason.TIMER}:{job}"
