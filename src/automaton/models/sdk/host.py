"""Calls the SDKs: in their own process while `kept_apart` lasts, and otherwise in this one."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import count
from typing import Any, cast

from automaton.core.errors import OutageError
from automaton.models.sdk import facts
from automaton.models.sdk.calls import Endpoint, Outcome, Reasoning, SdkCall, SdkWire
from automaton.models.sdk.link import LinkError, SocketLink, call_blocking
from automaton.models.sdk.spawning import SdkProcess, take_started

IDLE_SECONDS = 90
"""Spans most commands, and most pauses in a conversation. Starting again takes about a second."""
_UNUSED_SECONDS = 5
_LOOKUP_SECONDS = 30


class _Apart:
    """Starts the SDKs' process when it is needed, and ends it when it has been idle."""

    def __init__(self, started: SdkProcess | None) -> None:
        self._process = started
        self._link: SocketLink | None = None
        self._serving: asyncio.Task[None] | None = None
        self._connecting = asyncio.Lock()
        self._loop = asyncio.get_running_loop()
        self._ending = self._loop.call_later(_UNUSED_SECONDS, self._end_if_idle)
        self._calls = 0
        self._numbers = count()
        self._wires: dict[int, SdkWire] = {}

    async def call(self, name: str, *arguments: object) -> Any:
        with self._in_use():
            async with self._connecting:
                link = self._link or await self._connect()
            return await link.call(name, *arguments)

    async def ask(self, call: SdkCall, wire: SdkWire) -> Any:
        number = next(self._numbers)
        self._wires[number] = wire
        try:
            return await self.call("ask", call, number)
        finally:
            del self._wires[number]

    def look_up(self, name: str, *arguments: object) -> Any:
        with self._in_use():
            try:
                connection = self._running().lookups
                connection.settimeout(_LOOKUP_SECONDS)
                return call_blocking(connection, name, *arguments)
            except (LinkError, OSError) as error:
                self.end()
                raise OutageError(f"The price list of the models did not load: {error}.") from None

    def end(self) -> None:
        """End the process. Calls that are under way raise LinkError."""
        if self._process:
            self._process.end()
        self._process = self._link = None

    async def aclose(self) -> None:
        self._ending.cancel()
        self.end()
        if self._serving:
            await self._serving

    def _running(self) -> SdkProcess:
        self._process = self._process or SdkProcess()
        return self._process

    async def _connect(self) -> SocketLink:
        process = self._running()
        link = SocketLink(*await asyncio.open_connection(sock=process.calls), self._carry)
        self._serving = asyncio.create_task(link.serve())
        self._serving.add_done_callback(lambda _: self.end() if self._process is process else None)
        if self._process is process:
            self._link = link
        return link

    async def _carry(self, number: int, method: str, *arguments: object) -> Any:
        return await getattr(self._wires[number], method)(*arguments)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            self._ending.cancel()
            self._ending = self._loop.call_later(IDLE_SECONDS, self._end_if_idle)

    def _end_if_idle(self) -> None:
        if not self._calls:
            self.end()


# What is imported is the whole process's affair, and so is this.
_apart: _Apart | None = None


@asynccontextmanager
async def kept_apart() -> AsyncIterator[None]:
    """Keep the SDKs and the price list out of this process for as long as the block lasts."""
    global _apart
    _apart = apart = _Apart(take_started())
    try:
        yield
    finally:
        _apart = None
        await apart.aclose()


async def prepare(endpoint: Endpoint) -> Reasoning:
    """Load the endpoint's SDK, which is slow the first time."""
    if _apart:
        return cast(Reasoning, await _apart.call("prepare", endpoint))
    from automaton.models.sdk.clients import reasoning_of

    return reasoning_of(endpoint)


async def ask(call: SdkCall, wire: SdkWire) -> Outcome:
    if _apart:
        return cast(Outcome, await _apart.ask(call, wire))
    from automaton.models.sdk import asking

    return await asking.ask(call, wire)


def give_up() -> None:
    """End the SDKs' process, since it does not answer. The next call starts another."""
    if _apart:
        _apart.end()


def look_up(name: str, *arguments: object) -> Any:
    """Call a function of `facts`. It blocks while the SDKs load, so keep the result."""
    return _apart.look_up(name, *arguments) if _apart else getattr(facts, name)(*arguments)
