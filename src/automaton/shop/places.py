"""Limits how many orders are worked on at once, so that no payer or service takes every place."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary


class Places:
    def __init__(self, *, total: int, per_service: int, per_payer: int) -> None:
        self._all = asyncio.Semaphore(total)
        self._services = Shares(per_service)
        self._payers = Shares(per_payer)

    @asynccontextmanager
    async def one_for(self, service: str, payer: str) -> AsyncIterator[None]:
        """Wait in the narrowest line first, so that a payer's backlog stands in no other's way."""
        async with self._payers.of(payer), self._services.of(service), self._all:
            yield


class Shares:
    """Gives each name the same number of places, and remembers none that is not in use."""

    def __init__(self, each: int) -> None:
        self._each = each
        self._lines: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def of(self, name: str) -> asyncio.Semaphore:
        return self._lines.setdefault(name, asyncio.Semaphore(self._each))
