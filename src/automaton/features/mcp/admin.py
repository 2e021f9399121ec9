"""Adding, listing and removing MCP servers."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import first_problem
from automaton.core.home import expanded
from automaton.features.mcp import MCP, McpName, McpServer
from automaton.features.mcp.registry import McpRegistry, shown_address
from automaton.features.mcp.servers import McpServers
from automaton.sandbox.shell import Shell
from automaton.sandbox.vault import agents_secrets


@dataclass(frozen=True)
class ServerView:
    name: str
    transport: str
    address: str
    secrets: list[str]
    read_only: list[str]
    tools: list[str] | None
    """None until the server has been asked."""


def add_server(core: Core, name: str, fields: Mapping[str, object]) -> ServerView:
    """Keeps it only if it answers. Replaces one of the same name."""
    try:
        TypeAdapter(McpName).validate_python(name)
    except ValidationError:
        raise InputError(
            "A server's name is up to 20 lower-case letters, digits and -, a letter first."
        ) from None
    try:
        server = McpServer.model_validate({k: v for k, v in fields.items() if v is not None})
    except ValidationError as error:
        raise InputError(first_problem(error)) from None
    # Links are kept, since the server may use the folder by this name.
    folders = [str(expanded(each).absolute()) for each in server.read_only]
    return _try_and_keep(core, name, server.model_copy(update={"read_only": folders}))


def refresh_server(core: Core, name: str) -> ServerView:
    return _try_and_keep(core, name, McpRegistry(core).require(name))


def remove_server(core: Core, name: str) -> None:
    McpRegistry(core).remove(name)


def list_servers(core: Core) -> list[ServerView]:
    return [_view(core, name) for name in MCP.of(core.settings)]


def _try_and_keep(core: Core, name: str, server: McpServer) -> ServerView:
    registry = McpRegistry(core)
    registry.require_room(name)
    if unknown := sorted(set(server.secrets) - agents_secrets(core.home).keys()):
        raise AutomatonError(
            f"The agent has no secret {unknown[0]!r}. Store it with `automaton secrets add`."
        )
    tools = asyncio.run(McpServers(core, Shell(core)).try_out(name, server))
    registry.add(name, server, tools, by_owner=True)
    return _view(core, name)


def _view(core: Core, name: str) -> ServerView:
    server, listing = MCP.of(core.settings)[name], McpRegistry(core).listing(name)
    return ServerView(
        name=name,
        transport="http" if server.url else "stdio",
        address=shown_address(server),
        secrets=server.secrets,
        read_only=server.read_only,
        tools=list(listing.tools) if listing else None,
    )
