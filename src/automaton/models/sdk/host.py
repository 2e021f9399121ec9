"""Calls the SDKs: in their own process while `kept_apart` lasts, and otherwise in this one."""

import asyncio
import pickle
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count
from subprocess import PIPE, TimeoutExpired
from typing import Any, cast

from automaton.core.errors import OutageError
from automaton.models.sdk import facts
from automaton.models.sdk.calls import Endpoint, Outcome, Reasoning, SdkCall, SdkWire
from automaton.models.sdk.link import LinkError, SocketLink
from automaton.models.sdk.spawning import SdkProcess, spawn, take_started

IDLE_SECONDS = 90
"""Spans most commands, and most pauses in a conversation. Starting again takes about a second."""
LOADING_SECONDS = 60
_UNUSED_SECONDS = 5


class _Session:
    """Talks to one process from its start to its end, which comes when it has been idle."""

    def __init__(self, process: SdkProcess) -> None:
        self.process = process
        self.calls = 0
        self._numbers = count()
        self._wires: dict[int, SdkWire] = {}
        self._ending = asyncio.get_running_loop().call_later(_UNUSED_SECONDS, process.end)
        self._link = asyncio.create_task(self._connect())
        self.serving = asyncio.create_task(self._serve())

    async def call(self, name: str, *arguments: object) -> Any:
        self.calls += 1
        self._ending.cancel()
        try:
            return await (await asyncio.shield(self._link)).call(name, *arguments)
        finally:
            self.calls -= 1
            if not self.calls:
                self._ending = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.process.end)

    async def ask(self, call: SdkCall, wire: SdkWire) -> Any:
        number = next(self._numbers)
        self._wires[number] = wire
        try:
            return await self.call("ask", call, number)
        finally:
            del self._wires[number]

    async def preload(self, provider: str) -> None:
        """Have it load this provider's SDK next. That does not count as a use."""
        with suppress(LinkError):
            await (await asyncio.shield(self._link)).call("preload", provider)

    async def _connect(self) -> SocketLink:
        return SocketLink(*await asyncio.open_connection(sock=self.process.socket), self._carry)

    async def _serve(self) -> None:
        try:
            await (await self._link).serve()
        finally:
            self.process.end()

    async def _carry(self, number: int, method: str, *arguments: object) -> Any:
        return await getattr(self._wires[number], method)(*arguments)


# What is imported is the whole process's affair, and so are these.
_is_apart = False
_session: _Session | None = None


@asynccontextmanager
async def kept_apart(first_provider: str = "") -> AsyncIterator[None]:
    """Keep the SDKs and the price list out of this process for as long as the block lasts."""
    global _is_apart, _session
    _is_apart, preloading = True, None
    try:
        if early := take_started():
            _session = _Session(early)
            preloading = asyncio.create_task(_session.preload(first_provider))
        yield
    finally:
        _is_apart, last, _session = False, _session, None
        if last:
            last.process.end()
            await asyncio.wait(filter(None, (last.serving, preloading)))


def _running() -> _Session:
    global _session
    if _session is None or not _session.process.alive:
        _session = _Session(SdkProcess())
    return _session


async def prepare(endpoint: Endpoint) -> Reasoning:
    """Load the endpoint's SDK, which is slow the first time."""
    if not _is_apart:
        from automaton.models.sdk.clients import reasoning_of

        return reasoning_of(endpoint)
    session = _running()
    try:
        async with asyncio.timeout(LOADING_SECONDS):
            return cast(Reasoning, await session.call("prepare", endpoint))
    except TimeoutError:
        session.process.end()
        raise LinkError(f"it took over {LOADING_SECONDS:g} s") from None


async def ask(call: SdkCall, wire: SdkWire) -> Outcome:
    if _is_apart:
        return cast(Outcome, await _running().ask(call, wire))
    from automaton.models.sdk import asking

    return await asking.ask(call, wire)


def give_up() -> None:
    """End the SDKs' process, which has not answered the caller, unless others still wait for it."""
    if _session and _session.calls == 1:
        _session.process.end()


def look_up(name: str, *arguments: object) -> Any:
    """Call a function of `facts`. It blocks for a fraction of a second, so keep the result."""
    if not _is_apart:
        return getattr(facts, name)(*arguments)
    # In a process of its own, since the caller cannot await and may be on any thread.
    with suppress(OSError, TimeoutExpired), spawn(name, stdin=PIPE, stdout=PIPE) as process:
        try:
            found = process.communicate(pickle.dumps(arguments), LOADING_SECONDS)[0]
        finally:
            process.kill()
        if process.returncode == 0:
            return pickle.loads(found)
    raise OutageError(
        "The price list of the models did not load. The machine may be out of memory."
    )
