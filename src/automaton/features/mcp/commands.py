"""Declares `mcp add`, `mcp refresh`, `mcp list` and `mcp remove`."""

from dataclasses import dataclass
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from automaton.commands.declare import Group, Shown, command
from automaton.commands.output import table
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import checking_input
from automaton.core.home import expanded
from automaton.core.text import count
from automaton.features.mcp import McpName, McpServer
from automaton.features.mcp.registry import McpRegistry, shown_address

GROUP = Group("mcp", "Give the agent the tools of MCP servers.")
Name = Annotated[str, typer.Argument(help="The server's name, which its tools' names begin with.")]


@dataclass(frozen=True)
class ServerView:
    name: str
    transport: str
    address: str
    secrets: list[str]
    read_only: list[str]
    tools: list[str] | None
    """None until the server has been asked."""


@command("mcp add")
def add(
    core: Core,
    name: Name,
    command: Annotated[
        str | None, typer.Option(help="A shell command that serves on stdio, in the sandbox.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="A streamable HTTP endpoint.")] = None,
    secret: Annotated[
        list[str] | None,
        typer.Option(help="A stored secret: the command's variable, or the URL's bearer token."),
    ] = None,
    read_only: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR", help="A folder that the command may read; can be repeated."),
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The wait for one call; else 60.")
    ] = None,
) -> Shown[ServerView]:
    """Try a server and, if it answers, keep it and its list of tools.

    \b
    Example:
      automaton mcp add tracker --url https://mcp.example.com/mcp
    """
    try:
        TypeAdapter(McpName).validate_python(name)
    except ValidationError:
        raise InputError(
            "A server's name is up to 20 lower-case letters, digits and -, a letter first."
        ) from None
    fields = {
        "command": command,
        "url": url,
        "secrets": secret,
        "read_only": read_only,
        "timeout_seconds": timeout,
    }
    with checking_input():
        server = McpServer.model_validate({k: v for k, v in fields.items() if v is not None})
    # Links are kept, since the server may use the folder by this name.
    folders = [str(expanded(each).absolute()) for each in server.read_only]
    return _probe_and_save(core, name, server.model_copy(update={"read_only": folders}))


@command("mcp refresh")
def refresh(core: Core, name: Name) -> Shown[ServerView]:
    """Ask a server for its tools again.

    \b
    Example:
      automaton mcp refresh tracker
    """
    return _probe_and_save(core, name, McpRegistry(core).require(name))


@command("mcp list")
def list_servers(core: Core) -> Shown[list[ServerView]]:
    """Show the servers, without starting any.

    \b
    Example:
      automaton mcp list
    """
    registry = McpRegistry(core)
    servers = [_view(registry, name) for name in registry.servers]
    rows = ((s.name, "unknown" if s.tools is None else len(s.tools), s.address) for s in servers)
    headings = ("Name", "Tools", "Command or URL")
    return Shown(servers, table(headings, rows, empty="There are no MCP servers."))


@command("mcp remove")
def remove(core: Core, name: Name) -> str:
    """Forget a server. If it runs, it is ended.

    \b
    Example:
      automaton mcp remove tracker
    """
    McpRegistry(core).remove(name)
    return f"Removed {name}."


def _probe_and_save(core: Core, name: str, server: McpServer) -> Shown[ServerView]:
    """Keep a server only if it answers, in place of any of the same name."""
    import asyncio

    from automaton.features.mcp.servers import McpServers
    from automaton.sandbox.shell import Shell
    from automaton.sandbox.vault import agents_secrets

    servers = McpServers(core, Shell(core))
    servers.registry.require_room(name)
    if unknown := sorted(set(server.secrets) - agents_secrets(core.home).keys()):
        raise AutomatonError(
            f"The agent has no secret {unknown[0]!r}. Store it with `automaton secrets add`."
        )
    servers.registry.add(name, server, asyncio.run(servers.probe(name, server)), by_owner=True)
    view = _view(servers.registry, name)
    tools = view.tools or []
    return Shown(view, f"{name} has {count(len(tools), 'tool')}: {', '.join(tools) or 'none'}.")


def _view(registry: McpRegistry, name: str) -> ServerView:
    server, listing = registry.require(name), registry.listing(name)
    return ServerView(
        name=name,
        transport="http" if server.url else "stdio",
        address=shown_address(server),
        secrets=server.secrets,
        read_only=server.read_only,
        tools=list(listing.tools) if listing else None,
    )
