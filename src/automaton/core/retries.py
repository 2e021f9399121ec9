"""Remembers which background jobs are failing, and when each is next worth a try."""

from dataclasses import dataclass

from automaton.core.clock import Clock, backoff
from automaton.core.database import Database
from automaton.core.text import storable

_MIGRATIONS = [
    """
    CREATE TABLE retries (
        job TEXT PRIMARY KEY,
        failures INTEGER NOT NULL,
        retry_at REAL NOT NULL,
        problem TEXT
    );
    """
]
FAILURES_BEFORE_NOTICE = 3


@dataclass(frozen=True)
class Retry:
    failures: int = 0
    """In a row."""
    retry_at: float = 0
    problem: str | None = None

    @property
    def keeps_failing(self) -> bool:
        """Say whether it has failed often enough for the owner to be told."""
        return self.failures >= FAILURES_BEFORE_NOTICE


class Retries:
    """Counts each job's failures, under a name such as `schedule:backup`.

    A job has a row only while it fails, so whoever gives one up must `clear` it.
    """

    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("retries", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def of(self, job: str) -> Retry:
        sql = "SELECT failures, retry_at, problem FROM retries WHERE job = ?"
        return next(iter(self._database.records(Retry, sql, job)), Retry())

    def is_due(self, job: str) -> bool:
        return self.of(job).retry_at <= self._clock.now()

    def next_at(self) -> float | None:
        sql = "SELECT min(retry_at) FROM retries WHERE retry_at > ?"
        soonest: float | None = self._database.value(sql, self._clock.now())
        return soonest

    def failed(self, job: str, problem: str, *, first: float, longest: float) -> Retry:
        """Count a failure, and double the wait: from `first` seconds up to `longest`."""
        with self._database.transaction():
            failures = self.of(job).failures + 1
            wait = backoff(failures, first=first, longest=longest)
            retry = Retry(failures, self._clock.now() + wait, storable(problem))
            sql = "INSERT OR REPLACE INTO retries VALUES (?, ?, ?, ?)"
            self._database.run(sql, job, retry.failures, retry.retry_at, retry.problem)
        return retry

    def hurry(self, job: str) -> None:
        """Make it due now, and keep its count."""
        self._database.run("UPDATE retries SET retry_at = 0 WHERE job = ?", job)

    def clear(self, job: str) -> None:
        if self.of(job).failures:  # A job that works should cost no write.
            self._database.run("DELETE FROM retries WHERE job = ?", job)
