"""The tick: runs what is due, in every state, death included."""

import asyncio
import logging
import sqlite3
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.heartbeat.schedules import Schedule, Schedules
from automaton.sandbox.halting import HaltedError
from automaton.treasury.survival import Survival
from automaton.treasury.tiers import Tier

log = logging.getLogger(__name__)

TICK_SECONDS = 60
_TASK_SECONDS = 45
_LEASE_SECONDS = 2 * MINUTE
_SLOWED_GAP_SECONDS = 4 * TICK_SECONDS
_FAILURES_BEFORE_NOTICE = 3


@dataclass(frozen=True)
class Task:
    name: str
    run: Callable[[Schedule], Awaitable[str | None]]
    """What it returns is the schedule's `last_result` at the next run."""
    optional: bool = False
    """An optional task runs when a schedule names it, is slowed at `low_compute` and is shed
    below that. Any other runs at every tick."""


class Heartbeat:
    def __init__(
        self, core: Core, survival: Survival, schedules: Schedules, tasks: Sequence[Task]
    ) -> None:
        self._core = core
        self._survival = survival
        self._schedules = schedules
        self._tasks = {task.name: task for task in tasks}
        for task in tasks:
            if not task.optional:
                schedules.put(f"runtime:{task.name}", task.name, cron=None)

    async def tick(self) -> None:
        tier = self._survival.review()
        self._schedules.follow_clock()
        async with asyncio.TaskGroup() as running:
            for schedule in self._schedules.all():
                task = self._tasks.get(schedule.task)
                if task is None or (task.optional and tier.in_distress):
                    continue
                if self._schedules.lease(schedule, _LEASE_SECONDS):
                    running.create_task(self._run(task, schedule, tier))

    async def _run(self, task: Task, schedule: Schedule, tier: Tier) -> None:
        standing = f"schedule:{schedule.name}"
        try:
            async with asyncio.timeout(_TASK_SECONDS):
                result = await task.run(schedule)
        except sqlite3.Error:
            raise
        except HaltedError:
            self._schedules.release(schedule)
        except Exception as error:
            cause = str(error) if isinstance(error, AutomatonError) else repr(error)
            log.warning("schedule %s failed: %s", schedule.name, cause)
            self._schedules.failed(schedule, longest_wait=DAY if task.optional else 5 * MINUTE)
            if schedule.failures + 1 >= _FAILURES_BEFORE_NOTICE:
                text = f"The schedule {schedule.name} keeps failing, and is tried less often."
                self._core.notices.tell(NoticeKind.FAULT, f"{text} {cause}", standing=standing)
        else:
            slowed = task.optional and tier is Tier.LOW_COMPUTE
            gap = _SLOWED_GAP_SECONDS if slowed else 0
            self._schedules.succeeded(schedule, result, least_gap=gap)
            if schedule.failures:
                self._core.notices.clear(standing)
