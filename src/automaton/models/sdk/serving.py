"""Answers the agent's calls in the SDKs' process, until the agent has gone."""

import asyncio
import gc
import socket
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from automaton.models.sdk import facts
from automaton.models.sdk.asking import ask
from automaton.models.sdk.calls import Headers, PartialReply
from automaton.models.sdk.clients import reasoning_of
from automaton.models.sdk.link import SocketLink


@dataclass(frozen=True)
class _AgentsWire:
    link: SocketLink
    number: int

    async def send(
        self, method: str, url: str, headers: Headers, body: bytes
    ) -> tuple[int, Headers]:
        status, returned = await self.link.call(self.number, "send", method, url, headers, body)
        return status, returned

    async def read(self) -> bytes | None:
        return cast(bytes | None, await self.link.call(self.number, "read"))

    async def note(self, progress: PartialReply) -> None:
        await self.link.call(self.number, "note", progress)


def serve(calls: int, lookups: int) -> None:
    asyncio.run(_serve(socket.socket(fileno=calls), socket.socket(fileno=lookups)))


async def _serve(calls: socket.socket, lookups: socket.socket) -> None:
    async def answer(name: str, *arguments: Any) -> object:
        if name == "prepare":
            return reasoning_of(*arguments)
        call, number = arguments
        try:
            return await ask(call, _AgentsWire(link, number))
        finally:
            _collect_from_now_on()

    async def look_up(name: str, *arguments: Any) -> object:
        return getattr(facts, name)(*arguments)

    link = SocketLink(*await asyncio.open_connection(sock=calls), answer)
    other = SocketLink(*await asyncio.open_connection(sock=lookups), look_up)
    await asyncio.gather(link.serve(), other.serve())


@cache
def _collect_from_now_on() -> None:
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
