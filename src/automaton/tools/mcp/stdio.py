"""The SDK's transport over the pipes of a sandboxed command. Its own would start one unconfined."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import ObjectReceiveStream
from mcp.client._transport import TransportStreams
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from automaton.core.text import json_object
from automaton.tools.mcp.limits import Quota


class Pipes:
    def __init__(self, quota: Quota, fail: Callable[[str], None]) -> None:
        self._quota = quota
        self._fail = fail
        self._stdin: asyncio.Future[asyncio.StreamWriter] = asyncio.Future()
        self._unfinished = bytearray()
        # Bounded by the quota. A full buffer would keep the command from being seen out.
        self._arriving, self._arrived = anyio.create_memory_object_stream[
            SessionMessage | Exception
        ](math.inf)

    def connected(self, stdin: asyncio.StreamWriter) -> None:
        if not self._stdin.done():
            self._stdin.set_result(stdin)

    def heard(self, output: bytes) -> None:
        if not self._quota.admits(len(output), output.count(b"\n")):
            return
        *endings, rest = output.split(b"\n")
        for ending in endings:
            self._deliver(bytes(self._unfinished + ending))
            self._unfinished.clear()
        self._unfinished += rest

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[TransportStreams]:
        sending, sent = anyio.create_memory_object_stream[SessionMessage]()
        with self._arriving, self._arrived, sending, sent:
            stdin = await self._stdin
            async with anyio.create_task_group() as group:
                group.start_soon(_forward, sent, stdin)
                yield self._arrived, sending
                group.cancel_scope.cancel()

    def _deliver(self, line: bytes) -> None:
        try:
            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
        except ValueError:
            # Many servers print a banner or a log here, which does no harm.
            if "jsonrpc" in json_object(line):
                self._fail("sent a message that is not valid MCP")
            return
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            self._arriving.send_nowait(SessionMessage(message))


async def _forward(sent: ObjectReceiveStream[SessionMessage], stdin: asyncio.StreamWriter) -> None:
    async for each in sent:
        line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
        # A command that has ended is reported with its exit status, which says more.
        with suppress(ConnectionError):
            if not stdin.is_closing():
                stdin.write(f"{line}\n".encode())
                await stdin.drain()
