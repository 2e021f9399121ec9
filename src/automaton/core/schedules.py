"""Stores cron schedules, and says when each is due by the clocks of the owner's zone.

A time that the clocks skip runs as they jump past it, and one that they repeat runs the first time.
Only a schedule for every hour runs whenever the clocks show its minutes, and so keeps its pace.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cronsim import CronSim, CronSimError

from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE, backoff
from automaton.core.clock_jumps import take_shift_flag
from automaton.core.errors import InputError
from automaton.core.notices import NoticeKind
from automaton.core.zones import Zone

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
_MOST_SET_TIMES = 4
_ZONE = "schedules_zone"
RUNTIME_PREFIX = "runtime:"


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

    @property
    def has_set_times(self) -> bool:
        """Say whether it runs at a few times of day, as opposed to every so often."""
        times = CronSim(self.cron or "* * * * *", datetime.now(UTC))
        return len(times.hours) * len(times.minutes) <= _MOST_SET_TIMES


def next_occurrence(cron: str, after: float, zone: Zone) -> float:
    """Give the first run that is later than `after`."""
    # If the clocks are about to go back, times that have passed will come again.
    start = min(zone.wall(after), zone.wall(after + DAY) - timedelta(days=1))
    times, soonest = _wall_times(cron, start), math.inf
    for wall in times:
        runs = zone.moments(wall) if len(times.hours) == 24 else [zone.reaches(wall)]
        soonest = min([soonest, *(run for run in runs if run > after)])
        if runs and runs[0] > after:
            return soonest
    raise _no_schedule(cron)


def _retimed(cron: str, due_at: float, now: float, old: Zone, new: Zone) -> float:
    """Move a schedule's next run to another zone.

    A set time keeps its date, so that a day's run is neither repeated nor left out: it may now be
    overdue. One that runs every so often just goes on, or it would be silent for hours.
    """
    times = _wall_times(cron, old.wall(due_at - 1))
    if len(times.hours) == 24 or any(field.startswith("*") for field in cron.split()[:2]):
        return due_at if due_at <= now else next_occurrence(cron, now, new)
    return new.reaches(next(times))


def _wall_times(cron: str, after: datetime) -> CronSim:
    """Iterate with no zone, since CronSim's own rules repeat or lose runs as the clocks change."""
    with suppress(CronSimError):
        if len(cron.split()) == 5:
            return CronSim(cron, after)
    raise _no_schedule(cron)


def _no_schedule(cron: str) -> InputError:
    return InputError(f"{cron!r} is not a schedule. Give five cron fields, as in */15 * * * *.")


class Schedules:
    def __init__(self, core: Core) -> None:
        core.database.migrate("schedules", _MIGRATIONS)
        self._core = core
        self._database = core.database
        self._clock = core.clock

    def put(
        self, name: str, task: str, cron: str | None, payload: str = "", mark: str = ""
    ) -> None:
        with self._database.transaction():
            self.follow_zone()
            self.remove(name)
            self._database.insert(
                "schedules",
                name=name,
                task=task,
                cron=cron,
                payload=payload,
                mark=mark,
                due_at=next_occurrence(cron, self._clock.now(), self._zone) if cron else 0,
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
                due_at = self._next(schedule, 0, self._clock.now())
                self._database.update("schedules", schedule.id, due_at=due_at, leased_until=0)

    def follow_zone(self) -> str:
        """Re-time the schedules if the zone has changed. Tell the owner what moved, and say it."""
        with self._database.transaction():
            old, new, now = self._zone, Zone(self._core.settings.timezone), self._clock.now()
            if new == old:
                return ""
            self._database.keep(_ZONE, new.name)
            moves = []
            for each in self.all():
                due_at = _retimed(each.cron, each.due_at, now, old, new) if each.cron else None
                if due_at is None or due_at == each.due_at:
                    continue
                self._database.update("schedules", each.id, due_at=due_at)
                if not each.name.startswith(RUNTIME_PREFIX):
                    when = new.minute(due_at) if due_at > now else "now"
                    was = old.minute(each.due_at)
                    moves.append(f"{each.name} ({each.cron}) is next due {when}, not {was}.")
            if not moves:
                return ""
            text = "\n".join([f"Schedules now follow {new.name}, not {old.name}.", *moves])
            self._core.notices.tell(NoticeKind.UPDATE, text)
            return text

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
        due_at = self._next(schedule, least_gap, self._ran_for(schedule))
        self._database.update(
            "schedules", schedule.id, due_at=due_at, leased_until=0, failures=0, last_result=result
        )

    def failed(self, schedule: Schedule, *, longest_wait: float) -> None:
        """Count a failure, and skip the runs that fall within a growing wait."""
        failures = schedule.failures + 1
        wait = backoff(failures, first=MINUTE, longest=longest_wait)
        due_at = self._next(schedule, wait, self._ran_for(schedule))
        self._database.update(
            "schedules", schedule.id, due_at=due_at, leased_until=0, failures=failures
        )

    @property
    def _zone(self) -> Zone:
        """Give the zone by which the stored times were worked out."""
        return Zone(self._database.recall(_ZONE) or "UTC")

    def _ran_for(self, schedule: Schedule) -> float:
        """Read again when a run was due. A change of zone may have put that off while it ran."""
        sql = "SELECT due_at FROM schedules WHERE id = ?"
        return float(self._database.value(sql, schedule.id) or 0)

    def _next(self, schedule: Schedule, least_gap: float, after: float) -> float:
        if schedule.cron:
            after = max(after, self._clock.now() + max(least_gap - MINUTE, 0))
            return next_occurrence(schedule.cron, after, self._zone)
        return self._clock.now() + least_gap if least_gap else 0
