"""Keeps the servers in the settings, and the tools that each offered when it was last asked."""

import re
from collections.abc import MutableMapping
from dataclasses import asdict, dataclass
from typing import Any

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.features.mcp import MCP, MOST_MCP_SERVERS, McpServer

SEPARATOR = "__"
# Providers refuse a conversation in which a call has a longer name, or other characters.
_MOST_NAME_CHARACTERS = 64


@dataclass(frozen=True)
class ListedTool:
    """Holds a tool as its server describes it. All of this is outside text."""

    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class ToolListing:
    tools: dict[str, ListedTool]
    """By their names in the catalogue."""
    shown_to_owner: list[str]


class McpRegistry:
    def __init__(self, core: Core) -> None:
        self._core = core

    @property
    def servers(self) -> dict[str, McpServer]:
        return MCP.of(self._core.settings)

    def require(self, name: str) -> McpServer:
        if (server := self.servers.get(name)) is None:
            raise AutomatonError(f"There is no MCP server {name!r}. See `automaton mcp list`.")
        return server

    def require_room(self, name: str) -> None:
        if len(self.servers.keys() - {name}) >= MOST_MCP_SERVERS:
            raise AutomatonError(
                f"There are {MOST_MCP_SERVERS} MCP servers, the most. "
                "`automaton mcp remove` makes room."
            )

    def listing(self, name: str) -> ToolListing | None:
        """Give a server's tools, or None if it was never asked, as after an edit by hand."""
        stored = self._core.database.recall(_key(name))
        if not stored or stored["address"] != _address(self.require(name)):
            return None
        tools = _by_catalogue_name(name, [ListedTool(**each) for each in stored["tools"]])
        return ToolListing(tools, stored["shown_to_owner"])

    def save_tools(self, name: str, tools: list[ListedTool], *, by_owner: bool = False) -> None:
        earlier = self.listing(name)
        shown = earlier.shown_to_owner if earlier else []
        stored = {
            "address": _address(self.require(name)),
            "tools": [asdict(each) for each in tools],
            "shown_to_owner": list(_by_catalogue_name(name, tools)) if by_owner else shown,
        }
        self._core.database.keep(_key(name), stored)

    def add(self, name: str, server: McpServer, tools: list[ListedTool], *, by_owner: bool) -> None:
        # The write lock keeps two changes at once from losing one of them.
        with self._core.database.transaction():
            self._write(name, server)
            self.save_tools(name, tools, by_owner=by_owner)
            who = "owner" if by_owner else "self"
            self._core.audit.record(who, f"added the MCP server {name}: {shown_address(server)}")

    def remove(self, name: str) -> None:
        with self._core.database.transaction():
            self.require(name)
            self._write(name, None)
            self._core.database.keep(_key(name), None)
            self._core.audit.record("owner", f"removed the MCP server {name}")

    def _write(self, name: str, server: McpServer | None) -> None:
        file = self._core.settings_file
        document = file.document()
        servers: MutableMapping[str, Any] = document.setdefault("mcp", {})
        servers.pop(name, None)
        if server:
            servers[name] = server.model_dump(exclude_defaults=True)
        if not servers:
            del document["mcp"]
        file.save(document)


def shown_address(server: McpServer) -> str:
    """Give the command, or the URL without its query, which may hold a key."""
    return server.command or str(server.url).partition("?")[0]


def _address(server: McpServer) -> list[str | None]:
    return [server.command, server.url]


def _key(name: str) -> str:
    return f"mcp:{name}"


def _by_catalogue_name(server: str, tools: list[ListedTool]) -> dict[str, ListedTool]:
    named: dict[str, ListedTool] = {}
    for each in tools:
        plain = server + SEPARATOR + re.sub(r"[^A-Za-z0-9_-]", "_", each.name)
        name, number = plain[:_MOST_NAME_CHARACTERS], 1
        while name in named:
            number += 1
            name = f"{plain[: _MOST_NAME_CHARACTERS - 4]}_{number}"
        named[name] = each
    return named
