"""Answers the agent's calls in the SDKs' process, until the agent has gone."""

import asyncio
import gc
import socket
import sys
from dataclasses import dataclass
from typing import Any, cast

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


def serve() -> None:
    asyncio.run(_serve())


async def _serve() -> None:
    async def answer(name: str, *arguments: Any) -> object:
        if name == "ask":
            call, number = arguments
            return await ask(call, _AgentsWire(link, number))
        reasoning = reasoning_of(*arguments)
        if not gc.isenabled():
            gc.freeze()
            gc.set_threshold(50_000)
            gc.enable()
        return reasoning

    agent = socket.socket(fileno=sys.stdin.fileno())
    link = SocketLink(*await asyncio.open_connection(sock=agent), answer)
    await link.serve()
