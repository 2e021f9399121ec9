"""Runs what is due each minute, in every state, death included. It calls no model."""

import asyncio
import hashlib
import logging
import sqlite3
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from automaton.agent.wake_queue import REMINDER
from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Reason
from automaton.core.notices import NoticeKind
from automaton.core.retries import FAILURES_BEFORE_NOTICE
from automaton.core.schedules import RUNTIME_PREFIX, Schedule, Schedules
from automaton.money.bank import Bank
from automaton.money.funds import Funds, Tier
from automaton.money.survival import Survival
from automaton.sandbox.confinement import HaltedError, SandboxError
from automaton.sandbox.shell import Shell

log = logging.getLogger(__name__)

TICK_SECONDS = 60
_TASK_SECONDS = 45
_LEASE_SECONDS = 2 * MINUTE
_SLOWED_GAP_SECONDS = 4 * TICK_SECONDS

WATCHER = "watcher"
_WATCHER_SECONDS = 30
_MOST_SHOWN_CHARACTERS = 2000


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
                schedules.put(RUNTIME_PREFIX + task.name, task.name, cron=None)

    async def tick(self) -> None:
        tier = self._survival.review()
        self._schedules.follow_zone()
        self._schedules.follow_clock()
        async with asyncio.TaskGroup() as running:
            for schedule in self._schedules.all():
                task = self._tasks.get(schedule.task)
                if task is None or (task.optional and tier.in_distress):
                    continue
                if self._schedules.lease(schedule, _LEASE_SECONDS):
                    running.create_task(self._run(task, schedule, tier))

    async def _run(self, task: Task, schedule: Schedule, tier: Tier) -> None:
        dedupe_key = f"schedule:{schedule.name}"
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
            if schedule.failures + 1 >= FAILURES_BEFORE_NOTICE:
                text = f"The schedule {schedule.name} keeps failing, and is tried less often."
                self._core.notices.tell(NoticeKind.FAULT, f"{text} {cause}", dedupe_key=dedupe_key)
        else:
            slowed = task.optional and tier is Tier.LOW_COMPUTE
            gap = _SLOWED_GAP_SECONDS if slowed else 0
            self._schedules.succeeded(schedule, result, least_gap=gap)
            if schedule.failures:
                self._core.notices.clear(dedupe_key)


def distress(core: Core, funds: Funds) -> Task:
    async def run(_: Schedule) -> None:
        # A wallet that was never read may be full.
        unread = funds.wallet_counts and funds.cursors.of(funds.network).block is None
        if (tier := funds.tier()).in_distress and not unread:
            core.notices.tell(
                NoticeKind.DISTRESS,
                f"{core.settings.name} is {tier} at {funds.balance()}, and asks to be funded.",
                dedupe_key=f"distress:{tier}",
            )

    return Task("distress", run)


def chain(core: Core, bank: Bank) -> Task:
    async def run(_: Schedule) -> None:
        if core.settings.network != "none":
            await bank.poll()

    return Task("chain", run)


def reminder(core: Core) -> Task:
    async def run(schedule: Schedule) -> None:
        text = f"{schedule.name}{schedule.mark}: {schedule.payload}"
        slot, punctual = slot_of(schedule.name), schedule.has_set_times
        core.inbox.post(Reason.SCHEDULE, text, slot=slot, punctual=punctual)

    return Task(REMINDER, run, optional=True)


def watcher(core: Core, shell: Shell) -> Task:
    async def run(schedule: Schedule) -> str:
        shown, digest = await observe(shell, schedule.payload)
        # The first look at a watcher that was restored or written by hand is no change.
        if schedule.last_result not in (None, digest):
            text = f"{schedule.name}{schedule.mark} changed. It now prints:\n{shown}"
            core.inbox.post(Reason.WATCHER, text, slot=slot_of(schedule.name))
        return digest

    return Task(WATCHER, run, optional=True)


async def observe(shell: Shell, command: str) -> tuple[str, str]:
    """Run a watcher's command. Give the start of what it prints, and a digest of all of it."""
    result = await shell.run(command, _WATCHER_SECONDS)
    if result.cut_short:
        error = HaltedError if result.halted else SandboxError
        raise error(f"The command was ended: {result.cut_short}.")
    text = f"[exit {result.exit_status}] {result.text}" if result.exit_status else result.text
    return text[:_MOST_SHOWN_CHARACTERS], hashlib.sha256(text.encode()).hexdigest()


def slot_of(name: str) -> str:
    """Name the inbox slot in which only the latest of a schedule's unread messages waits."""
    return f"schedule:{name}"
