"""Tells the time in Unix seconds, through an object that tests replace to skip a month."""

import time
from datetime import UTC, datetime

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR


class Clock:
    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await _sleep(seconds)


class ManualClock(Clock):
    """Stands still until it is advanced or slept on."""

    def __init__(self, start: float) -> None:
        self._now = start

    def now(self) -> float:
        return self._now

    def advance(self, seconds: float) -> None:
        self._now += seconds

    async def sleep(self, seconds: float) -> None:
        self.advance(seconds)
        await _sleep(0)


async def _sleep(seconds: float) -> None:
    import asyncio  # Most commands never wait, and it is slow to load.

    await asyncio.sleep(seconds)


def utc(moment: float) -> datetime:
    return datetime.fromtimestamp(moment, UTC)


def iso(moment: datetime) -> str:
    """Write a moment in UTC, for a program. What people read is written by `core.zone`."""
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def span(seconds: float) -> str:
    """Write a length of time in the largest unit that fits it twice."""
    for size, unit in ((DAY, "days"), (HOUR, "hours"), (MINUTE, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def backoff(failures: int, *, first: float, longest: float, factor: int = 2) -> float:
    """Return the seconds to wait after this many failures in a row."""
    return float(min(first * factor ** min(failures - 1, 32), longest))
