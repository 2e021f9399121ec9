"""Offers the servers' tools in the catalogue, and lets the agent ask for another server."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from automaton.agent.coercion import required_names
from automaton.agent.component import Component, Kernel
from automaton.agent.policy import OpenTo, Risk, Traits
from automaton.agent.tool import (
    Context,
    Effect,
    HolderOf,
    Result,
    Tool,
    ToolOffer,
    ToolSource,
    name_in_words,
    tool,
    usage_with_schema,
)
from automaton.core.approvals import ApprovalNeededError
from automaton.core.errors import AutomatonError
from automaton.core.text import count, mark
from automaton.features.mcp import McpName, McpServer
from automaton.features.mcp.registry import SEPARATOR, ListedTool
from automaton.features.mcp.replies import result_of
from automaton.features.mcp.servers import McpServers
from automaton.screen import screen

_MOST_PARAMETERS = 200

# Pieces are about half a token each in English names, and a token and a half in random letters.
_PIECE = re.compile(r"[a-z]{1,3}|\S")
_PIECES_PER_SERVER = 240
_PIECES_IN_ALL = 480


@dataclass(frozen=True, kw_only=True)
class RemoteTool(Tool):
    server: str
    catalogue_name: str
    listed: ListedTool
    shown_to_owner: bool

    @property
    def name(self) -> str:
        return self.catalogue_name

    @property
    def description(self) -> str:
        return self.listed.description

    @cached_property
    def arguments(self) -> type[BaseModel]:
        """Check only that what is required is there. The server judges the values."""
        needed = required_names(self.listed.schema)
        fields: dict[str, Any] = {
            field: (Any, Field(... if name in needed else None, alias=name))
            for field, name in _parameters(self.listed).items()
        }
        return create_model(self.name, __config__=ConfigDict(extra="allow"), **fields)

    @cached_property
    def full_schema(self) -> Mapping[str, Any]:
        return self.listed.schema

    @property
    def signature(self) -> str:
        needed = required_names(self.listed.schema)
        names = (n if n in needed else f"{n}?" for n in _parameters(self.listed).values())
        return f"{self.name}({', '.join(names)})"

    @property
    def usage(self) -> str:
        return usage_with_schema(self)


def _remote_tool(
    servers: McpServers,
    server: str,
    settings: McpServer,
    name: str,
    listed: ListedTool,
    shown: bool,
) -> RemoteTool:
    async def run(context: Context, /, **checked: object) -> Result:
        names, needed = _parameters(listed), required_names(listed.schema)
        named = {names.get(key, key): value for key, value in checked.items()}
        given = {key: value for key, value in named.items() if value is not None or key in needed}
        return await result_of(context, await servers.call(server, listed.name, given))

    return RemoteTool(
        function=run,
        category="mcp",
        # A command can do what `exec` can. A URL acts outside the sandbox, whatever it claims.
        risk=Risk.DANGEROUS if settings.url else Risk.CAUTION,
        traits=Traits(OpenTo.SUBTASKS),
        everyday=False,
        described_outside=True,
        server=server,
        catalogue_name=name,
        listed=listed,
        shown_to_owner=shown,
    )


def _parameters(listed: ListedTool) -> dict[str, str]:
    """Map a valid pydantic field name to each parameter, which may be called `json` or `_id`."""
    properties = listed.schema.get("properties")
    names = list(properties)[:_MOST_PARAMETERS] if isinstance(properties, dict) else []
    return {f"argument {name}": name for name in names}


class McpTools(ToolSource):
    kind = "mcp"

    def __init__(self, servers: McpServers) -> None:
        self._servers = servers
        self._registry = servers.registry

    def offers(self) -> dict[str, ToolOffer]:
        offers = {}
        for server, settings in self._registry.servers.items():
            if listing := self._registry.listing(server):
                load = partial(_remote_tool, self._servers, server, settings)
                for name, listed in listing.tools.items():
                    offers[name] = ToolOffer(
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
            for name in self._registry.servers
            if self._registry.listing(name) is None
        ]


def _entry(tools: list[RemoteTool], room: int) -> str:
    """List one server's tools for the prompt, with their common prefix said once."""
    prefix = tools[0].server + SEPARATOR
    names = []
    for each in tools:
        name = each.name.removeprefix(prefix)
        if (room := room - len(_PIECE.findall(f"{name},"))) < 0:
            break
        names.append(name)
    # A server chooses its names, and these stand in the agent's instructions.
    if screen(name_in_words(" ".join(names))):
        names = []
    unseen = not all(each.shown_to_owner for each in tools[: len(names)])
    if left_out := len(tools) - len(names):
        names.append(f"{left_out} more by find_tools")
    return f"{prefix}* (*: {', '.join(names)}){mark(unseen)}"


@tool("mcp", Risk.DANGEROUS, OpenTo.SUBTASKS, cues="mcp install|add|connect|set_up")
async def install_mcp_server(
    context: Context, name: McpName, command: Annotated[str, Field(min_length=1, max_length=400)]
) -> Result:
    """Add the tools of an MCP server. command starts it on stdio, and runs like exec, with no
    secrets. It waits for your owner's approval."""
    # The owner must be able to read exactly what will run.
    if not command.isprintable() or not command.strip():
        raise AutomatonError("The command is one line of plain text. Put more in a script.")
    servers, server = context.component(Mcp).servers, McpServer(command=command)
    registry = servers.registry

    def require_free_name() -> None:
        if registry.servers.get(name, server) != server:
            raise AutomatonError(f"There is an MCP server {name} already. Choose another name.")
        registry.require_room(name)

    require_free_name()
    terms = {"name": name, "command": command}
    if context.approval is None or context.approval.terms != terms:
        raise ApprovalNeededError(
            f"Add the MCP server {name}: {command}",
            "the server would see the whole workspace, and its tools stay in the catalogue",
            terms,
        )
    tools = await servers.probe(name, server)
    # The owner may have taken the name while the server started.
    require_free_name()
    registry.add(name, server, tools, by_owner=False)
    return Result(
        f"{name} has {count(len(tools), 'tool')}, named {name}{SEPARATOR}*. find_tools shows them.",
        Effect.CHANGED,
    )


class Mcp(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.servers = McpServers(self.core, kernel.resources.shell)

    def tool_sources(self) -> Sequence[ToolSource]:
        return [McpTools(self.servers)]

    async def aclose(self) -> None:
        await self.servers.aclose()
