"""Speaks to one MCP server over stdio or HTTP, from its start until it fails or is ended.

A connection is never reused. Only this module imports the SDK, which is slow to load.
"""

import asyncio
import base64
import json
import logging
import math
import re
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream
from mcp import Client, MCPError, types
from mcp.client import Transport
from mcp.client._transport import TransportStreams
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter
from pydantic import ValidationError

from automaton.core.address_guard import canonical_host
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.fields import first_problem, is_local
from automaton.core.http import transport_for
from automaton.core.text import excerpt, json_object
from automaton.features.mcp import McpServer
from automaton.features.mcp.registry import ListedTool
from automaton.features.mcp.replies import Attachment, McpReply
from automaton.sandbox.shell import Shell
from automaton.sandbox.vault import Secret, Vault, chosen_by_agent, masked

T = TypeVar("T")
START_SECONDS = 60.0
MOST_TOOLS = 500
MOST_DESCRIPTION_CHARACTERS = 4000
MOST_BYTES = 8 * 2**20
MOST_LINES = 5000
_BASE64 = re.compile(r"[A-Za-z0-9+/]{32,}=*")
_DATA_URI = re.compile(r"data:([^,]*);base64,(.*)", re.DOTALL)

# Otherwise Python prints the SDK's warnings, and a server's text in them, on the owner's terminal.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Quota:
    """Limits what a server may send from the start of one call to the start of the next."""

    def __init__(self, exceeded: Callable[[str], None]) -> None:
        self._exceeded = exceeded
        self.renew()

    def renew(self) -> None:
        self._bytes = self._lines = 0

    def admits(self, size: int, lines: int = 0) -> bool:
        self._bytes += size
        self._lines += lines
        if self._bytes > MOST_BYTES:
            self._exceeded(f"sent more than {MOST_BYTES // 2**20} MB")
        elif self._lines > MOST_LINES:
            self._exceeded(f"sent more than {MOST_LINES:,} lines")
        else:
            return True
        return False


@asynccontextmanager
async def http_transport(
    url: str, token: Secret | None, quota: Quota, fail: Callable[[str], None]
) -> AsyncIterator[TransportStreams]:
    """Connect to a URL, which may be private since only the owner names one.

    The SDK stays on its origin.
    """

    async def inspect(response: httpx2.Response) -> None:
        if response.status_code in (401, 403) and response.request.method == "POST":
            fail(f"refused access (HTTP {response.status_code}); the owner should check its secret")
        # The protocol has 404 for a lost session, but many servers answer 400.
        in_session = "mcp-session-id" in response.request.headers
        if response.status_code == 400 and response.request.method == "POST" and in_session:
            fail("refused its session (HTTP 400)")
        if response.headers.get("content-encoding", "identity") != "identity":
            # The quota could not tell how large it becomes.
            fail("sent a compressed reply, which was not asked for")
            raise httpx2.ReadError("The reply is compressed.")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _MeteredStream(response.stream, quota)

    headers = {"accept-encoding": "identity"} | (_authorization(url, token) if token else {})
    async with (
        httpx2.AsyncClient(
            headers=headers,
            timeout=None,
            transport=transport_for(url),
            event_hooks={"response": [inspect]},
        ) as client,
        streamable_http_client(url, http_client=client, max_sse_event_size=MOST_BYTES) as streams,
    ):
        yield streams


def _authorization(url: str, token: Secret) -> dict[str, str]:
    parts = urlsplit(url)
    if (host := canonical_host(parts.hostname or "")) not in token.hosts:
        raise AutomatonError(f"{token.name} is a secret for {', '.join(token.hosts)}, not {host}.")
    if parts.scheme != "https" and not is_local(url):
        raise AutomatonError(f"{token.name} would travel unencrypted. Use an https:// URL.")
    if not (token.value.isascii() and token.value.isprintable()):
        raise AutomatonError(f"{token.name} is not one line of ASCII, as a bearer token must be.")
    return {"authorization": f"Bearer {token.value}"}


class _MeteredStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, quota: Quota) -> None:
        self._stream = stream
        self._quota = quota

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            if not self._quota.admits(len(chunk)):
                raise httpx2.ReadError("The reply is too large.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class StdioTransport:
    """Carries the SDK's messages to and from a sandboxed command, one to a line."""

    def __init__(self, quota: Quota, fail: Callable[[str], None]) -> None:
        self._quota = quota
        self._fail = fail
        self._stdin: asyncio.Future[asyncio.StreamWriter] = asyncio.Future()
        self._partial_line = bytearray()
        # Bounded by the quota. A full buffer would keep the command from being seen out.
        self._incoming_writer, self._incoming = anyio.create_memory_object_stream[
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
            self._deliver(bytes(self._partial_line + ending))
            self._partial_line.clear()
        self._partial_line += rest

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[TransportStreams]:
        sending, sent = anyio.create_memory_object_stream[SessionMessage]()
        with self._incoming_writer, self._incoming, sending, sent:
            stdin = await self._stdin
            async with anyio.create_task_group() as group:
                group.start_soon(_forward, sent, stdin)
                yield self._incoming, sending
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
            self._incoming_writer.send_nowait(SessionMessage(message))


async def _forward(sent: ObjectReceiveStream[SessionMessage], stdin: asyncio.StreamWriter) -> None:
    async for each in sent:
        line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
        # A command that has ended is reported with its exit status, which says more.
        with suppress(ConnectionError):
            if not stdin.is_closing():
                stdin.write(f"{line}\n".encode())
                await stdin.drain()


class McpConnection:
    def __init__(self, core: Core, shell: Shell, name: str, server: McpServer) -> None:
        self._name = name
        self._server = server
        self._secrets = Vault(core.home).read()
        self._quota = Quota(self.end)
        self._end_reason: asyncio.Future[str] = asyncio.Future()
        self._client: asyncio.Future[Client] = asyncio.Future()
        self._tasks: set[asyncio.Task[Any]] = set()
        if server.url:
            token = next(iter(chosen_by_agent(self._secrets, server.secrets)), None)
            transport = http_transport(server.url, token, self._quota, self.end)
        else:
            stdio = StdioTransport(self._quota, self.end)
            self._spawn(self._run_command(shell, stdio))
            transport = stdio.transport()
        self._spawn(self._hold_session(transport))

    @property
    def ended(self) -> bool:
        return self._end_reason.done()

    async def tools(self) -> list[ListedTool]:
        return await self._within(START_SECONDS, "start", self._list_tools())

    async def call(self, tool: str, arguments: dict[str, Any]) -> McpReply:
        self._quota.renew()
        seconds = self._server.timeout_seconds
        return await self._within(seconds, "answer", self._call(tool, arguments))

    def end(self, reason: str = "was ended") -> None:
        """Cancel its work, once: a second cancellation would cut the cleaning up short."""
        if not self.ended:
            self._end_reason.set_result(reason)
            for task in self._tasks:
                task.cancel()

    async def aclose(self) -> None:
        """End it, and wait until nothing of the server is left."""
        self.end()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _within(self, seconds: float, verb: str, work: Coroutine[Any, Any, T]) -> T:
        task = self._spawn(work)
        either: list[asyncio.Future[Any]] = [task, self._end_reason]
        try:
            await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if task.done() and not task.cancelled() and task.exception() is None:
                return task.result()
            self.end(f"did not {verb} in {seconds:g} s")
        except asyncio.CancelledError:
            await self.aclose()
            raise
        await self.aclose()
        reason = excerpt(self._masked(self._end_reason.result()), 900).rstrip(".")
        raise AutomatonError(f"The MCP server {self._name} {reason}.")

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        def finished(task: asyncio.Task[T]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.end(_failure_reason(error))

        task = asyncio.create_task(work)
        task.add_done_callback(finished)
        self._tasks.add(task)
        return task

    async def _run_command(self, shell: Shell, stdio: StdioTransport) -> None:
        server = self._server
        assert server.command
        done = await shell.converse(
            server.command, stdio, secrets=server.secrets, shown=server.read_only
        )
        tail = (done.output + done.errors)[-600:].decode(errors="replace").strip()
        how = done.cut_short or f"exit {done.exit_status}"
        self.end(" ".join([f"ended ({how}).", *done.refusals[-1:], tail]))

    async def _hold_session(self, transport: Transport) -> None:
        """Keep the SDK's client open, since it must be entered and left in one task.

        With no callbacks, a server gets no model call, no question to the owner and no folder.
        Its output schemas are not run either: a pattern in one could stall the runtime.
        """
        async with Client(transport, cache=None, validate_tool_results=False) as client:
            self._client.set_result(client)
            await asyncio.Event().wait()

    async def _list_tools(self) -> list[ListedTool]:
        client, cursor = await asyncio.shield(self._client), None
        tools: dict[str, ListedTool] = {}
        for _ in range(MOST_TOOLS):
            page = await client.list_tools(cursor=cursor)
            tools |= {each.name: self._listed(each) for each in page.tools}
            if len(tools) > MOST_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return list(tools.values())
        raise AutomatonError(f"Its list of tools is endless, or longer than {MOST_TOOLS}.")

    def _listed(self, tool: types.Tool) -> ListedTool:
        text = self._masked(tool.description or tool.title or "")
        description = excerpt(text, MOST_DESCRIPTION_CHARACTERS)
        return ListedTool(
            self._masked(tool.name), description, self._masked_json(tool.input_schema)
        )

    async def _call(self, tool: str, arguments: dict[str, Any]) -> McpReply:
        try:
            reply = await self._client.result().call_tool(tool, arguments)
        except (ConnectionClosedError, SessionNotFoundError):
            raise
        except MCPError as error:
            # The server has answered, so it lives, and keeps its state.
            details = f" {self._json_text(error.data)}" if error.data else ""
            return McpReply([f"{self._masked(error.message)} (code {error.code}){details}"], True)
        parts = [_part(block) for block in reply.content]
        if reply.structured_content is not None and not any(
            isinstance(block, types.TextContent) for block in reply.content
        ):
            parts.append(self._json_text(reply.structured_content))
        encoded = {part.data for part in parts if isinstance(part, _Encoded)}
        return McpReply([self._decoded(part, encoded) for part in parts], reply.is_error)

    def _decoded(self, part: "str | _Encoded", encoded: set[str]) -> str | Attachment:
        if isinstance(part, str):
            # Many servers repeat their files in the structured result, or in its copy as text.
            text = _BASE64.sub(lambda run: "[the file]" if run[0] in encoded else run[0], part)
            return self._masked(text)
        try:
            content = base64.b64decode("".join(part.data.split()), validate=True)
        except ValueError:
            return "[a file was left out: the server did not encode it as base64]"
        return Attachment(masked(content, self._secrets), part.media_type)

    def _json_text(self, value: Any) -> str:
        return json.dumps(self._masked_json(value), ensure_ascii=False)

    def _masked(self, text: str) -> str:
        return masked(text.encode(errors="replace"), self._secrets).decode(errors="replace")

    def _masked_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._masked(key): self._masked_json(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._masked_json(each) for each in value]
        return self._masked(value) if isinstance(value, str) else value


class _Encoded(NamedTuple):
    media_type: str
    data: str


def _part(block: types.ContentBlock) -> str | _Encoded:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _Encoded(block.mime_type, block.data)
        case types.ResourceLink():
            inline = _DATA_URI.fullmatch(block.uri)
            return _Encoded(*inline.groups()) if inline else f"[link: {block.uri}]"
        case types.EmbeddedResource(resource=resource):
            if isinstance(resource, types.TextResourceContents):
                return resource.text
            return _Encoded(resource.mime_type or "", resource.blob)


def _failure_reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ValidationError):
        return f"sent a reply that is not valid MCP: {first_problem(error)}"
    if isinstance(error, AutomatonError | MCPError):
        return f"failed: {error}"
    # The text of an HTTP error may hold the URL, and that a key.
    return f"failed ({type(error).__name__})"
