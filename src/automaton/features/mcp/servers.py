"""Runs the servers: starts each at its first call, and ends it once it is idle."""

import asyncio
from collections import defaultdict
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.switch import Control
from automaton.features.mcp import MCP, McpServer
from automaton.features.mcp.registry import ListedTool, McpRegistry
from automaton.features.mcp.replies import McpReply
from automaton.sandbox.shell import Shell
from automaton.sandbox.vault import Vault

if TYPE_CHECKING:
    from automaton.features.mcp.connection import McpConnection

IDLE_SECONDS = 300.0
WATCH_SECONDS = 0.5


@dataclass
class _RunningServer:
    connection: "McpConnection"
    rights: object
    """The settings and secrets that it was started with."""
    watch: asyncio.Task[None] | None = None

    def stop_watching(self) -> None:
        if self.watch:
            self.watch.cancel()


class McpServers:
    def __init__(self, core: Core, shell: Shell) -> None:
        self.registry = McpRegistry(core)
        self._core = core
        self._shell = shell
        self._running: dict[str, _RunningServer] = {}
        self._call_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def probe(self, name: str, server: McpServer) -> list[ListedTool]:
        """Start it, ask for its tools, and end it."""
        async with aclosing(self._connect(name, server)) as connection:
            return await connection.tools()

    async def call(self, name: str, tool: str, arguments: dict[str, Any]) -> McpReply:
        """Call a tool once. It is never repeated, since a failed call may have taken effect."""
        async with self._call_locks[name]:
            running = await self._start_or_reuse(name)
            try:
                return await running.connection.call(tool, arguments)
            except AutomatonError as error:
                raise AutomatonError(
                    f"{error} This call may have taken effect. The next one connects anew."
                ) from None
            finally:
                running.watch = asyncio.create_task(self._end_when_idle(name, running))

    async def aclose(self) -> None:
        """End every server. A later call starts its own again."""
        all_running, self._running = self._running.values(), {}
        for running in all_running:
            running.stop_watching()
        await asyncio.gather(*(running.connection.aclose() for running in all_running))

    async def _start_or_reuse(self, name: str) -> _RunningServer:
        if running := self._running.get(name):
            running.stop_watching()
            if self._may_keep_running(name, running):
                return running
            await running.connection.aclose()
        rights = self._rights(name)
        connection = self._connect(name, self.registry.require(name))
        running = self._running[name] = _RunningServer(connection, rights)
        try:
            self.registry.save_tools(name, await connection.tools())
        except Exception:
            await connection.aclose()
            raise
        return running

    def _connect(self, name: str, server: McpServer) -> "McpConnection":
        from automaton.features.mcp.connection import McpConnection

        return McpConnection(self._core, self._shell, name, server)

    async def _end_when_idle(self, name: str, running: _RunningServer) -> None:
        with suppress(TimeoutError, AutomatonError):
            async with asyncio.timeout(IDLE_SECONDS):
                while self._may_keep_running(name, running):
                    await asyncio.sleep(WATCH_SECONDS)
        running.connection.end()

    def _may_keep_running(self, name: str, running: _RunningServer) -> bool:
        """Say whether its rights still hold, so that it keeps none that the owner took away."""
        active = self._core.switch.position is Control.ACTIVE
        return active and not running.connection.ended and running.rights == self._rights(name)

    def _rights(self, name: str) -> object:
        settings = self._core.settings
        return MCP.of(settings).get(name), settings.sandbox, Vault(self._core.home).read()
