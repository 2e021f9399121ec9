"""Gives the agent the tools of MCP servers.

Start with `tools`, which offers them from the listings in `registry` without starting a server.
A call then goes through `servers`, which starts one on demand, to its `connection`,
and `replies` shows the model what came back.
"""

from typing import Annotated

from pydantic import Field, model_validator

from automaton.core.errors import InputError
from automaton.core.features import Feature, Setting
from automaton.core.fields import FetchedUrl
from automaton.core.settings import Section

MOST_MCP_SERVERS = 16
# No `_`, which parts a server's name from its tool's.
McpName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,19}$")]


class McpServer(Section):
    command: str | None = Field(
        None, min_length=1, max_length=4000, description="Starts it in the sandbox, on stdio."
    )
    url: FetchedUrl | None = Field(None, description="Its streamable HTTP endpoint.")
    secrets: list[str] = Field([], description="A command's variables, or a URL's bearer token.")
    read_only: list[str] = Field([], description="More folders that the command may read.")
    timeout_seconds: float = Field(60, gt=0, le=3600, description="The wait for one call.")

    @model_validator(mode="after")
    def _one_way(self) -> "McpServer":
        if (self.command is None) == (self.url is None):
            raise InputError("Give either a command or a URL.")
        if self.url and (self.read_only or len(self.secrets) > 1):
            raise InputError("A URL takes no folders, and one secret at most.")
        return self


MCP = Setting[dict[str, McpServer]](
    "mcp",
    dict[McpName, McpServer],
    inherited=False,
    field_info=Field(
        {}, max_length=MOST_MCP_SERVERS, description="MCP servers by name: see `automaton mcp`."
    ),
)

FEATURE = Feature(
    __name__,
    settings=[MCP],
    commands={"Set up": ["mcp"]},
    hooks={"component": "tools:Mcp"},
)
