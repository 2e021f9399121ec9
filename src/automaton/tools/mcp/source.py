"""MCP servers as a source of the catalogue, and the tool that asks for another."""

import re
from functools import partial
from itertools import groupby
from typing import Annotated

from pydantic import Field

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.settings import McpName, McpServer
from automaton.core.text import count
from automaton.persona.change_log import mark
from automaton.policy.approvals import ApprovalNeededError
from automaton.policy.engine import Risk
from automaton.policy.screen import screen
from automaton.tools.mcp.registry import SEPARATOR, Registry
from automaton.tools.mcp.remote_tool import RemoteTool, remote_tool
from automaton.tools.mcp.servers import McpServers
from automaton.tools.source import HolderOf, Offer, ToolSource
from automaton.tools.tool import Context, Effect, Result, Tool, tool

# Pieces are about half a token each in English names, and a token and a half in random letters.
_PIECE = re.compile(r"[a-z]{1,3}|\S")
_PIECES_PER_SERVER = 240
_PIECES_IN_ALL = 480


class McpTools(ToolSource):
    kind = "mcp"

    def __init__(self, core: Core, servers: McpServers) -> None:
        self._core = core
        self._servers = servers
        self._registry = Registry(core)

    def offers(self) -> dict[str, Offer]:
        offers = {}
        for server, settings in self._core.settings.mcp.items():
            if listing := self._registry.listing(server):
                load = partial(remote_tool, self._servers, server, settings)
                for name, listed in listing.tools.items():
                    offers[name] = Offer(
                        f"a tool of the MCP server {server}",
                        partial(load, name, listed, name in listing.shown_to_owner),
                    )
        return offers

    def managers(self, holder_of: HolderOf) -> list[Tool]:
        return [install_mcp_server]

    def entries(self, tools: list[Tool]) -> list[str]:
        remote = (each for each in tools if isinstance(each, RemoteTool))
        groups = [list(group) for _, group in groupby(remote, lambda each: each.server)]
        return [_entry(g, min(_PIECES_PER_SERVER, _PIECES_IN_ALL // len(groups))) for g in groups]

    def problems(self) -> list[str]:
        return [
            f"The tools of the MCP server {name} are unknown: run `automaton mcp refresh {name}`."
            for name in self._core.settings.mcp
            if self._registry.listing(name) is None
        ]


def _entry(tools: list[RemoteTool], room: int) -> str:
    """One server's names, with their common beginning said once."""
    prefix = tools[0].server + SEPARATOR
    names = []
    for each in tools:
        name = each.name.removeprefix(prefix)
        if (room := room - len(_PIECE.findall(f"{name},"))) < 0:
            break
        names.append(name)
    # A server chooses its names, and these stand in the agent's instructions.
    if screen(re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z])", " ", " ".join(names))):
        names = []
    unseen = not all(each.shown_to_owner for each in tools[: len(names)])
    if left_out := len(tools) - len(names):
        names.append(f"{left_out} more by find_tools")
    return f"{prefix}* (*: {', '.join(names)}){mark(unseen)}"


@tool("mcp", Risk.DANGEROUS)
async def install_mcp_server(
    context: Context, name: McpName, command: Annotated[str, Field(min_length=1, max_length=400)]
) -> Result:
    """Add the tools of an MCP server. command starts it on stdio, and runs like exec, with no
    secrets. It waits for your owner's approval."""
    # The owner must be able to read exactly what will run.
    if not command.isprintable() or not command.strip():
        raise AutomatonError("The command is one line of plain text. Put more in a script.")
    core, server = context.core, McpServer(command=command)
    registry = Registry(core)

    def require_place() -> None:
        if core.settings.mcp.get(name, server) != server:
            raise AutomatonError(f"There is an MCP server {name} already. Choose another name.")
        registry.require_room(name)

    require_place()
    terms = {"name": name, "command": command}
    if context.approval is None or context.approval.terms != terms:
        raise ApprovalNeededError(
            f"Add the MCP server {name}: {command}",
            "the server would see the whole workspace, and its tools stay in the catalogue",
            terms,
        )
    tools = await McpServers(core, context.shell).try_out(name, server)
    # The owner may have taken the name while the server started.
    require_place()
    registry.add(name, server, tools, by_owner=False)
    return Result(
        f"{name} has {count(len(tools), 'tool')}, named {name}{SEPARATOR}*. find_tools shows them.",
        Effect.CHANGED,
    )
