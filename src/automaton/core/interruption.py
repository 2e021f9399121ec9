"""Cuts off running work as soon as a condition holds."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

_SECONDS_BETWEEN_LOOKS = 0.1


class InterruptedByOwnerError(Exception):
    """The work was cancelled where it stood, and has cleaned up."""


@asynccontextmanager
async def unless(condition: Callable[[], bool]) -> AsyncIterator[None]:
    async def watch() -> None:
        try:
            while not condition():
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        except Exception:
            # Work that cannot be watched must not go on. The caller's own look will fail too.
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
