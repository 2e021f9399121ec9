"""Stores cron schedules, in UTC, and says when each is due."""

from dataclasses import dataclass

from cronsim import CronSim, CronSimError

from automaton.core.clock import MINUTE, Clock, backoff, utc
from automaton.core.clock_jumps import take_shift_flag
from automaton.core.database import Database
from automaton.core.errors import InputError

_MIGRATIONS = [
    """
    CREATE TABLE schedules (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL UNIQUE,
        task TEXT NOT NULL,
        cron TEXT,
        payload TEXT NOT NULL,
        mark TEXT NOT NULL,
        last_result TEXT,
        due_at REAL NOT NULL,
        leased_until REAL NOT NULL DEFAULT 0,
        failures INTEGER NOT NULL DEFAULT 0
    );
    """
]


@dataclass(frozen=True)
class Schedule:
    id: int
    name: str
    task: str
    cron: str | None
    """None runs at every tick."""
    payload: str
    mark: str
    """Shown after its name, if it was written after reading outside text."""
    last_result: str | None
    due_at: float
    leased_until: float
    failures: int


def next_occurrence(cron: str, after: float) -> float:
    try:
        if len(cron.split()) == 5:
            return next(CronSim(cron, utc(after))).timestamp()
    except (CronSimError, StopIteration):
        pass
    raise InputError(f"{cron!r} is not a schedule. Give five cron fields, as in */15 * * * *.")


class Schedules:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("schedules", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def put(
        self, name: str, task: str, cron: str | None, payload: str = "", mark: str = ""
    ) -> None:
        with self._database.transaction():
            self.remove(name)
            self._database.insert(
                "schedules",
                name=name,
                task=task,
                cron=cron,
                payload=payload,
                mark=mark,
                due_at=next_occurrence(cron, self._clock.now()) if cron else 0,
            )

    def remember(self, name: str, result: str) -> None:
        """Store the result of a run that was made outside the heartbeat."""
        self._database.run("UPDATE schedules SET last_result = ? WHERE name = ?", result, name)

    def remove(self, name: str) -> None:
        self._database.run("DELETE FROM schedules WHERE name = ?", name)

    def all(self) -> list[Schedule]:
        return self._database.records(Schedule, "SELECT * FROM schedules")

    def follow_clock(self) -> None:
        """Put each schedule on its next date, if the clock was set since the last call."""
        with self._database.transaction():
            for schedule in self.all() if take_shift_flag(self._database) else []:
                due_at = self._next(schedule, 0)
                self._database.update("schedules", schedule.id, due_at=due_at, leased_until=0)

    def lease(self, schedule: Schedule, seconds: float) -> bool:
        """Take a due schedule. If its run dies with the process, it waits out the lease."""
        now = self._clock.now()
        if schedule.cron is None:
            # The runtime's own tasks are safe to repeat, and an idle tick should write little.
            return schedule.due_at <= now
        sql = (
            "UPDATE schedules SET leased_until = ? WHERE id = ? AND max(due_at, leased_until) <= ?"
        )
        return self._database.run(sql, now + seconds, schedule.id, now).rowcount > 0

    def release(self, schedule: Schedule) -> None:
        """Give back a schedule whose run does not count. It stays due."""
        self._database.update("schedules", schedule.id, leased_until=0)

    def succeeded(self, schedule: Schedule, result: str | None, *, least_gap: float) -> None:
        """Store the result and set the next run. Runs that were missed are not made up."""
        if schedule.cron is None and not schedule.failures and result == schedule.last_result:
            return
        due_at = self._next(schedule, least_gap)
        self._database.update(
            "schedules", schedule.id, due_at=due_at, leased_until=0, failures=0, last_result=result
        )

    def failed(self, schedule: Schedule, *, longest_wait: float) -> None:
        """Count a failure, and skip the runs that fall within a growing wait."""
        failures = schedule.failures + 1
        due_at = self._next(schedule, backoff(failures, first=MINUTE, longest=longest_wait))
        self._database.update(
            "schedules", schedule.id, due_at=due_at, leased_until=0, failures=failures
        )

    def _next(self, schedule: Schedule, least_gap: float) -> float:
        if schedule.cron:
            return next_occurrence(schedule.cron, self._clock.now() + max(least_gap - MINUTE, 0))
        return self._clock.now() + least_gap if least_gap else 0
