"""The running servers: each is started by its first call, and ended when it has no more."""

import asyncio
from collections import defaultdict
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from automaton.agent.tool import Result
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.switch import Control
from automaton.features.mcp import MCP, McpServer
from automaton.features.mcp import registry as mcp_registry
from automaton.features.mcp.registry import Listed, McpRegistry
from automaton.sandbox.shell import Shell
from automaton.sandbox.vault import Vault

if TYPE_CHECKING:
    from automaton.features.mcp.connection import McpConnection

WATCH_SECONDS = 0.5


@dataclass
class _Running:
    connection: "McpConnection"
    terms: object
    watch: asyncio.Task[None] | None = None

    def stop_watching(self) -> None:
        if self.watch:
            self.watch.cancel()


class McpServers:
    def __init__(self, core: Core, shell: Shell) -> None:
        self._core = core
        self._shell = shell
        self._running: dict[str, _Running] = {}
        self._one_call: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def try_out(self, name: str, server: McpServer) -> list[Listed]:
        """Start it, ask for its tools, and end it."""
        async with aclosing(self._connect(name, server)) as connection:
            return await connection.tools()

    async def call(self, name: str, tool: str, arguments: dict[str, Any]) -> Result:
        """Never repeats a call, since the one that failed may have taken effect."""
        async with self._one_call[name]:
            running = await self._ready(name)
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

    async def _ready(self, name: str) -> _Running:
        if running := self._running.get(name):
            running.stop_watching()
            if self._may_go_on(name, running):
                return running
            await running.connection.aclose()
        registry, terms = McpRegistry(self._core), self._terms(name)
        connection = self._connect(name, registry.require(name))
        running = self._running[name] = _Running(connection, terms)
        try:
            registry.note_tools(name, await connection.tools())
        except Exception:
            await connection.aclose()
            raise
        return running

    def _connect(self, name: str, server: McpServer) -> "McpConnection":
        from automaton.features.mcp.connection import McpConnection

        return McpConnection(self._core, self._shell, name, server)

    async def _end_when_idle(self, name: str, running: _Running) -> None:
        with suppress(TimeoutError, AutomatonError):
            async with asyncio.timeout(mcp_registry.IDLE_SECONDS):
                while self._may_go_on(name, running):
                    await asyncio.sleep(WATCH_SECONDS)
        running.connection.end()

    def _may_go_on(self, name: str, running: _Running) -> bool:
        """A server would otherwise keep rights that the owner has taken away."""
        active = self._core.switch.position is Control.ACTIVE
        return active and not running.connection.ended and running.terms == self._terms(name)

    def _terms(self, name: str) -> object:
        settings = self._core.settings
        return MCP.of(settings).get(name), settings.sandbox, Vault(self._core.home).read()
