"""Keeps the owner's jobs. A job is all that one message causes, and only one is open at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from automaton.core.clock import Clock
from automaton.core.database import Database
from automaton.core.inbox import Inbox, Reason
from automaton.core.settings import Pace
from automaton.core.text import Origin, paragraphs, storable
from automaton.core.usd import ZERO, Usd

_MIGRATIONS = [
    """
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        active_at REAL NOT NULL,
        request TEXT NOT NULL,
        messages INTEGER NOT NULL DEFAULT 0,
        from_owner INTEGER NOT NULL DEFAULT 0,
        cap_micros INTEGER,
        hurried INTEGER NOT NULL DEFAULT 0,
        fresh INTEGER NOT NULL DEFAULT 0,
        ending TEXT
    );
    CREATE INDEX jobs_open ON jobs (id) WHERE ending IS NULL;
    INSERT INTO jobs (at, active_at, request, messages, from_owner, hurried)
        SELECT min(due_at), due_at, text, count(*), true, true FROM inbox
        WHERE wake IS NULL AND +origin = 'owner' GROUP BY +origin;
    UPDATE inbox SET job = 1 WHERE wake IS NULL AND +origin = 'owner';
    """,
    "ALTER TABLE jobs ADD COLUMN from_chat INTEGER NOT NULL DEFAULT 0;",
]
_COLUMNS = (
    "id, at, active_at, request, messages, from_owner, cap_micros AS cap, hurried, fresh, "
    "ending, from_chat"
)


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"  # For its timer, an approval or a background command.
    DONE = "done"
    CANCELLED = "cancelled"
    OVER_BUDGET = "over_budget"
    UNFINISHED = "unfinished"  # A brake or a refusal ended it.


@dataclass(frozen=True)
class Job:
    id: int
    at: float
    active_at: float
    """When it last had a message or a turn."""
    request: str
    """The owner's first message in it, or else the genesis."""
    messages: int
    from_owner: bool
    """False for a genesis that the owner has added no word to."""
    cap: Usd | None
    """From `--budget`."""
    hurried: bool
    """Whether the owner waits for it."""
    fresh: bool
    """Whether the conversation before it is still to be put aside."""
    ending: JobState | None
    from_chat: bool = False
    """Whether its latest message came from a chat app, so that `pace.chat_daily` caps it."""

    def budget(self, pace: Pace) -> Usd:
        return pace.max_per_wake.scaled(self.messages) if self.cap is None else self.cap

    def left(self, pace: Pace, cost: Usd) -> Usd:
        return ZERO if self.ending is JobState.CANCELLED else self.budget(pace) - cost

    @property
    def halted(self) -> bool:
        """Tell whether nothing of it may wake the agent until the owner writes again."""
        stopped_short = self.from_owner and self.ending is JobState.OVER_BUDGET
        return stopped_short or self.ending is JobState.CANCELLED


class Jobs:
    def __init__(self, database: Database, clock: Clock, inbox: Inbox) -> None:
        database.migrate("jobs", _MIGRATIONS)
        self._database = database
        self._clock = clock
        self._inbox = inbox

    def submit(
        self,
        text: str,
        *,
        files: Mapping[str, str] = {},
        hurried: bool = True,
        from_chat: bool = False,
        due_at: float | None = None,
    ) -> int:
        """Post the owner's message to the open job, or to a new one. Returns the message's id.

        `files` has, by the name of each file that came with it, a line that tells the model of it.
        """
        with self._database.transaction():
            job = self._join(text)
            request = job.request if job.from_owner else storable(text)
            self._database.update(
                "jobs",
                job.id,
                request=request,
                from_owner=True,
                hurried=hurried,
                from_chat=from_chat,
            )
            self._inbox.release_held()
            whole = paragraphs(text, "\n".join(files.values()))
            return self._inbox.post(
                Reason.MESSAGE,
                whole,
                origin=Origin.OWNER,
                due_at=due_at,
                job=job.id,
                files=[*files],
            )

    def submit_genesis(self, genesis: str, message: str | None, *, hurried: bool) -> None:
        """Post the birth at moment zero, before whatever the owner has said since `init`."""
        with self._database.transaction():
            job = self._join(genesis)
            self._inbox.post(Reason.GENESIS, "", due_at=0, job=job.id)
            if message:
                self.submit(message, due_at=0)
            self._database.update("jobs", job.id, hurried=hurried or job.hurried)

    def current(self) -> Job | None:
        return next(iter(self._select("ending IS NULL")), None)

    def get(self, job_id: int | None) -> Job | None:
        return next(iter(self._select("id = ?", job_id)), None)

    def latest(self, most: int) -> list[Job]:
        """List the latest jobs, oldest first."""
        return self._select("true ORDER BY id DESC LIMIT ?", most)[::-1]

    def set_cap(self, job_id: int, cap: Usd) -> None:
        self._database.update("jobs", job_id, cap_micros=cap.micros)

    def set_fresh(self, job_id: int, fresh: bool) -> None:
        self._database.update("jobs", job_id, fresh=fresh)

    def note_turn(self, job_id: int) -> None:
        self._database.update("jobs", job_id, active_at=self._clock.now())

    def end(self, job_id: int, ending: JobState) -> None:
        with self._database.transaction():
            self._database.update("jobs", job_id, ending=ending)
            if (job := self.get(job_id)) and job.halted:
                self._inbox.clear_timer(job_id)
                self._inbox.hold(job_id)

    def _join(self, request: str) -> Job:
        """Count a message in the open job, which is opened first if there is none."""
        now = self._clock.now()
        if (job := self.current()) is None:
            self._database.insert("jobs", at=now, active_at=now, request=storable(request))
            return self._join(request)
        self._database.update("jobs", job.id, messages=job.messages + 1, active_at=now)
        return job

    def _select(self, condition: str, *values: object) -> list[Job]:
        sql = f"SELECT {_COLUMNS} FROM jobs WHERE {condition}"
        return self._database.records(Job, sql, *values)
