"""Runs the agent's kinds of work side by side, knows when all are idle, and cuts work off."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from automaton.core.clock import Clock

_POLL_SECONDS = 0.1


class InterruptedByOwnerError(Exception):
    """Says that `unless` cancelled the work, which has cleaned up."""


@asynccontextmanager
async def unless(condition: Callable[[], bool]) -> AsyncIterator[None]:
    """Cancel the block once `condition` holds, and raise InterruptedByOwnerError."""

    async def watch() -> None:
        try:
            while not condition():
                await asyncio.sleep(_POLL_SECONDS)
        except Exception:
            # Work that cannot be watched must not go on. The caller's own check will fail too.
            deadline.reschedule(0)
            raise
        deadline.reschedule(0)

    try:
        async with asyncio.timeout(None) as deadline:
            watching = asyncio.create_task(watch())
            try:
                yield
            finally:
                watching.cancel()
    except TimeoutError:
        if not deadline.expired():
            raise
        raise InterruptedByOwnerError from None


@dataclass
class Routine:
    """Describes work that runs at the start, when triggered, and at the moment that it returned."""

    work: Callable[[], Awaitable[float | None]]
    triggered: asyncio.Event = field(default_factory=asyncio.Event)
    next_at: float | None = None


class Workers:
    """Runs routines and one-off tasks in a task group, and tracks whether any is busy."""

    def __init__(self, clock: Clock, group: asyncio.TaskGroup) -> None:
        self._clock = clock
        self._group = group
        self._routines: list[Routine] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._busy = 0
        self._one_finished = asyncio.Event()

    @classmethod
    @asynccontextmanager
    async def running(cls, clock: Clock) -> AsyncIterator["Workers"]:
        """Run workers until the block ends. One that fails ends the block with its error."""
        try:
            async with asyncio.TaskGroup() as group:
                workers = cls(clock, group)
                yield workers
                for task in workers._tasks:
                    task.cancel()
        except BaseExceptionGroup as errors:
            if len(errors.exceptions) > 1:
                raise
            raise errors.exceptions[0] from errors.exceptions[0].__cause__

    def repeat(self, routine: Routine) -> None:
        routine.triggered.set()
        self._routines.append(routine)
        self._start(self._repeat(routine))

    def once(self, work: Coroutine[Any, Any, None]) -> None:
        self._busy += 1
        self._start(work).add_done_callback(lambda _: self._finish())

    async def until_idle(self) -> None:
        """Wait until nothing runs, nothing is triggered and nothing is due."""
        while True:
            for routine in self._routines:
                if routine.next_at is not None and routine.next_at <= self._clock.now():
                    routine.triggered.set()
            if not self._busy and not any(each.triggered.is_set() for each in self._routines):
                return
            self._one_finished.clear()
            await self._one_finished.wait()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._group.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.remove)
        return task

    def _finish(self) -> None:
        self._busy -= 1
        self._one_finished.set()

    async def _repeat(self, routine: Routine) -> None:
        while True:
            routine.triggered.clear()
            routine.next_at = None
            self._busy += 1
            routine.next_at = await routine.work()
            self._finish()
            await self._park(routine)

    async def _park(self, routine: Routine) -> None:
        parked_at = self._clock.now()
        await asyncio.sleep(0)  # Even a routine that is triggered already lets the others run.
        while True:
            seconds = None if routine.next_at is None else routine.next_at - self._clock.now()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await routine.triggered.wait()
                    return
            # The clock says what is due, not the timer, unless the clock has been set back.
            if not parked_at <= self._clock.now() < (routine.next_at or 0):
                return
