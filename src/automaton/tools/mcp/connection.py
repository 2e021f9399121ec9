"""One life of one server: from its start until it fails or is ended. It is never reused."""

import asyncio
import json
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from mcp import Client, MCPError, types
from mcp.client import Transport
from pydantic import ValidationError

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.fields import first_problem
from automaton.core.settings import McpServer
from automaton.core.text import excerpt
from automaton.sandbox.shell import Shell
from automaton.sandbox.vault import Vault, chosen_by_agent, masked
from automaton.tools.mcp import limits
from automaton.tools.mcp.http import http_transport
from automaton.tools.mcp.registry import Listed
from automaton.tools.mcp.stdio import Pipes
from automaton.tools.tool import Effect, Result

T = TypeVar("T")

# Otherwise Python prints the SDK's warnings, and a server's text in them, on the owner's terminal.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection:
    def __init__(self, core: Core, shell: Shell, name: str, server: McpServer) -> None:
        self._name = name
        self._server = server
        self._secrets = Vault(core.home).read()
        self._quota = limits.Quota(self.end)
        self._ending: asyncio.Future[str] = asyncio.Future()
        self._client: asyncio.Future[Client] = asyncio.Future()
        self._tasks: set[asyncio.Task[Any]] = set()
        if server.url:
            token = next(iter(chosen_by_agent(self._secrets, server.secrets)), None)
            transport = http_transport(server.url, token, self._quota, self.end)
        else:
            pipes = Pipes(self._quota, self.end)
            self._spawn(self._run_command(shell, pipes))
            transport = pipes.transport()
        self._spawn(self._hold_session(transport))

    @property
    def ended(self) -> bool:
        return self._ending.done()

    async def tools(self) -> list[Listed]:
        return await self._within(limits.START_SECONDS, "start", self._list_tools())

    async def call(self, tool: str, arguments: dict[str, Any]) -> Result:
        self._quota.renew()
        seconds = self._server.timeout_seconds
        return await self._within(seconds, "answer", self._call(tool, arguments))

    def end(self, reason: str = "was ended") -> None:
        """The first reason stands. A second cancellation would cut the cleaning up short."""
        if not self.ended:
            self._ending.set_result(reason)
            for task in self._tasks:
                task.cancel()

    async def aclose(self) -> None:
        """Returns once nothing of the server is left."""
        self.end()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _within(self, seconds: float, verb: str, work: Coroutine[Any, Any, T]) -> T:
        task = self._spawn(work)
        either: list[asyncio.Future[Any]] = [task, self._ending]
        try:
            await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if task.done() and not task.cancelled() and task.exception() is None:
                return task.result()
            self.end(f"did not {verb} in {seconds:g} s")
        except asyncio.CancelledError:
            await self.aclose()
            raise
        await self.aclose()
        reason = excerpt(self._masked(self._ending.result()), 900).rstrip(".")
        raise AutomatonError(f"The MCP server {self._name} {reason}.")

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        def finished(task: asyncio.Task[T]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.end(_explained(error))

        task = asyncio.create_task(work)
        task.add_done_callback(finished)
        self._tasks.add(task)
        return task

    async def _run_command(self, shell: Shell, pipes: Pipes) -> None:
        server = self._server
        assert server.command
        done = await shell.converse(
            server.command, pipes, secrets=server.secrets, shown=server.read_only
        )
        last_words = (done.output + done.errors)[-600:].decode(errors="replace").strip()
        how = done.cut_short or f"exit {done.exit_status}"
        self.end(" ".join([f"ended ({how}).", *done.refusals[-1:], last_words]))

    async def _hold_session(self, transport: Transport) -> None:
        """The SDK must be entered and left in one task.

        With no callbacks, a server gets no model call, no question to the owner and no folder.
        Its output schemas are not run either: a pattern in one could stall the runtime.
        """
        async with Client(transport, cache=None, validate_tool_results=False) as client:
            self._client.set_result(client)
            await asyncio.Event().wait()

    async def _list_tools(self) -> list[Listed]:
        client, cursor = await asyncio.shield(self._client), None
        tools: dict[str, Listed] = {}
        for _ in range(limits.MOST_TOOLS):
            page = await client.list_tools(cursor=cursor)
            tools |= {each.name: self._listed(each) for each in page.tools}
            if len(tools) > limits.MOST_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return list(tools.values())
        raise AutomatonError(f"Its list of tools is endless, or longer than {limits.MOST_TOOLS}.")

    def _listed(self, tool: types.Tool) -> Listed:
        text = self._masked(tool.description or tool.title or "")
        description = excerpt(text, limits.MOST_DESCRIPTION_CHARACTERS)
        return Listed(self._masked(tool.name), description, self._masked_json(tool.input_schema))

    async def _call(self, tool: str, arguments: dict[str, Any]) -> Result:
        try:
            reply = await self._client.result().call_tool(tool, arguments)
        except MCPError as error:
            if error.code != types.INVALID_PARAMS:
                raise
            return Result(f"Error: {self._masked(error.message)}", Effect.REFUSED)
        parts = [_as_text(block) for block in reply.content]
        if reply.structured_content is not None and not any(
            isinstance(block, types.TextContent) for block in reply.content
        ):
            structured = self._masked_json(reply.structured_content)
            parts.append(json.dumps(structured, ensure_ascii=False))
        text = self._masked("\n".join(parts)) or "[no output]"
        if reply.is_error:
            return Result(f"Error: {text}", Effect.REFUSED)
        return Result(text, Effect.OBSERVED)

    def _masked(self, text: str) -> str:
        return masked(text.encode(errors="replace"), self._secrets).decode(errors="replace")

    def _masked_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._masked(key): self._masked_json(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._masked_json(each) for each in value]
        return self._masked(value) if isinstance(value, str) else value


def _as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return f"[link: {uri}]"
        case _:
            return f"[{block.type} left out: only text is read]"


def _explained(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ValidationError):
        return f"sent a reply that is not valid MCP: {first_problem(error)}"
    if isinstance(error, AutomatonError | MCPError):
        return f"failed: {error}"
    # The text of an HTTP error may hold the URL, and that a key.
    return f"failed ({type(error).__name__})"
