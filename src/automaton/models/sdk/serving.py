"""Answers the agent's calls in the SDKs' process, until the agent has gone."""

import asyncio
import gc
import socket
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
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
    asyncio.run(_serve(socket.socket(fileno=sys.stdin.fileno())))


async def _serve(agent: socket.socket) -> None:
    async def answer(name: str, *arguments: Any) -> object:
        match name, arguments:
            case "preload", [provider]:
                sdk = "anthropic" if provider == "anthropic" else "openai"
                import_module(f"pydantic_ai.models.{sdk}")
            case "prepare", [endpoint]:
                return reasoning_of(endpoint)
            case "ask", [call, number]:
                outcome = await ask(call, _AgentsWire(link, number))
                _collect_from_now_on()
                return outcome
        return None

    link = SocketLink(*await asyncio.open_connection(sock=agent), answer)
    await link.serve()


@cache
def _collect_from_now_on() -> None:
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
