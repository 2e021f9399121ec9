"""Calls the SDKs: in their own process while `kept_apart` lasts, and otherwise in this one."""

import asyncio
import pickle
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from typing import Any, cast

from automaton.core.errors import AutomatonError
from automaton.models.sdk import facts
from automaton.models.sdk.calls import Endpoint, Outcome, Reasoning, SdkCall, SdkWire
from automaton.models.sdk.link import SocketLink
from automaton.models.sdk.spawning import COMMAND, SdkProcess, take_started

IDLE_SECONDS = 90
"""Spans most commands, and most pauses in a conversation. Starting again takes about a second."""
_UNUSED_SECONDS = 5


class _Apart:
    """Starts the SDKs' process when it is needed, and ends it when it has been idle."""

    def __init__(self) -> None:
        self._process: SdkProcess | None = None
        self._serving: asyncio.Task[None] | None = None
        self._link: SocketLink | None = None
        self._starting = asyncio.Lock()
        self._ending: asyncio.TimerHandle | None = None
        self._calls = 0
        self._numbers = count()
        self._wires: dict[int, SdkWire] = {}

    async def adopt(self, process: SdkProcess) -> None:
        await self._connect(process)
        self._end_after(_UNUSED_SECONDS)

    async def call(self, name: str, *arguments: object) -> Any:
        self._calls += 1
        try:
            async with self._starting:
                link = self._link or await self._connect(SdkProcess())
            return await link.call(name, *arguments)
        finally:
            self._calls -= 1
            self._end_after(IDLE_SECONDS)

    async def ask(self, call: SdkCall, wire: SdkWire) -> Any:
        number = next(self._numbers)
        self._wires[number] = wire
        try:
            return await self.call("ask", call, number)
        finally:
            del self._wires[number]

    def end(self) -> None:
        """End the process. Calls that are under way raise LinkClosedError."""
        if self._process:
            self._process.end()
        self._process = self._link = None

    async def aclose(self) -> None:
        self.end()
        if self._serving:
            await self._serving

    async def _connect(self, process: SdkProcess) -> SocketLink:
        self.end()
        self._process = process
        self._link = SocketLink(*await asyncio.open_connection(sock=process.socket), self._carry)
        self._serving = asyncio.create_task(self._link.serve())
        self._serving.add_done_callback(lambda _: self.end() if self._process is process else None)
        return self._link

    async def _carry(self, number: int, method: str, *arguments: object) -> Any:
        return await getattr(self._wires[number], method)(*arguments)

    def _end_after(self, seconds: float) -> None:
        if self._ending:
            self._ending.cancel()
        loop = asyncio.get_running_loop()
        self._ending = loop.call_later(seconds, lambda: None if self._calls else self.end())


# What is imported is the whole process's affair, and so is this.
_apart: _Apart | None = None


@asynccontextmanager
async def kept_apart() -> AsyncIterator[None]:
    """Keep the SDKs and the price list out of this process for as long as the block lasts."""
    global _apart
    _apart = apart = _Apart()
    try:
        if early := take_started():
            await apart.adopt(early)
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
    """Call a function of `facts`. It may block for a fraction of a second, so keep the result."""
    if not _apart:
        return getattr(facts, name)(*arguments)
    ran = subprocess.run(
        [*COMMAND, name], input=pickle.dumps(arguments), capture_output=True, start_new_session=True
    )
    if ran.returncode:
        cause = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise AutomatonError(f"The models' price list cannot be read: {cause or 'it was killed'}.")
    return pickle.loads(ran.stdout)
