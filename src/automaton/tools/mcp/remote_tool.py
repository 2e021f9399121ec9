"""A server's tool in the form that the executor runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from automaton.core.settings import McpServer
from automaton.policy.engine import Risk
from automaton.tools.mcp.registry import Listed
from automaton.tools.mcp.servers import McpServers
from automaton.tools.source import usage_with_schema
from automaton.tools.tool import Context, Result, Tool

_MOST_PARAMETERS = 200


@dataclass(frozen=True, kw_only=True)
class RemoteTool(Tool):
    server: str
    catalogue_name: str
    listed: Listed
    shown_to_owner: bool

    @property
    def name(self) -> str:
        return self.catalogue_name

    @property
    def description(self) -> str:
        return self.listed.description

    @cached_property
    def arguments(self) -> type[BaseModel]:
        """Checks only that what is required is there. The server judges the values."""
        required = self.listed.schema.get("required")
        needed = required if isinstance(required, list) else []
        fields: dict[str, Any] = {
            field: (Any, Field(... if name in needed else None, alias=name))
            for field, name in _parameters(self.listed).items()
        }
        return create_model(self.name, __config__=ConfigDict(extra="allow"), **fields)

    @property
    def usage(self) -> str:
        return usage_with_schema(self, self.listed.schema)


def remote_tool(
    servers: McpServers, server: str, settings: McpServer, name: str, listed: Listed, shown: bool
) -> RemoteTool:
    async def run(context: Context, /, **checked: object) -> Result:
        names = _parameters(listed)
        given = {names.get(key, key): value for key, value in checked.items() if value is not None}
        return await servers.call(server, listed.name, given)

    return RemoteTool(
        function=run,
        category="mcp",
        # A command can do what `exec` can. A URL acts outside the sandbox, whatever it claims.
        risk=Risk.DANGEROUS if settings.url else Risk.CAUTION,
        everyday=False,
        server=server,
        catalogue_name=name,
        listed=listed,
        shown_to_owner=shown,
    )


def _parameters(listed: Listed) -> dict[str, str]:
    """By a name that a pydantic field may have, which `json` or `_id` is not."""
    properties = listed.schema.get("properties")
    names = list(properties)[:_MOST_PARAMETERS] if isinstance(properties, dict) else []
    return {f"argument {name}": name for name in names}
