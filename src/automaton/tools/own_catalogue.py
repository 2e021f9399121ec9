"""The agent's own tools as a source of the catalogue, and the tools that make and remove them."""

from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from pydantic_core import from_json

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.persona.definitions import TOOL_NAME, ToolDefinition
from automaton.persona.folder import SelfFolder
from automaton.policy.engine import Risk
from automaton.tools.authorship import changes_by, saved
from automaton.tools.own_tool import OwnTool, definition_path, load_own_tool, script_path
from automaton.tools.source import HolderOf, Offer, ToolSource
from automaton.tools.tool import Context, Result, Tool, tool

_MOST_OWN_TOOLS = 30
# Many models send a nested object as text.
Schema = Annotated[
    dict[str, Any], BeforeValidator(lambda sent: from_json(sent) if isinstance(sent, str) else sent)
]


class OwnTools(ToolSource):
    kind = "tools"

    def __init__(self, core: Core) -> None:
        self._core = core

    def offers(self) -> dict[str, Offer]:
        return {
            name: Offer(f"self/tools/{name}", partial(self._load, name, place))
            for place, name in enumerate(SelfFolder(self._core).names_in("tools"))
        }

    def managers(self, holder_of: HolderOf) -> list[Tool]:
        return [_creator(holder_of), remove_tool]

    def entries(self, tools: list[Tool]) -> list[str]:
        return [each.name + each.mark for each in tools if isinstance(each, OwnTool)]

    def _load(self, name: str, place: int) -> OwnTool:
        if place >= _MOST_OWN_TOOLS:
            raise AutomatonError(f"Only {_MOST_OWN_TOOLS} own tools are loaded.")
        return load_own_tool(self._core, name)


def _creator(holder_of: HolderOf) -> Tool:
    @tool("self_mod", Risk.CAUTION)
    async def create_tool(
        context: Context,
        name: Annotated[str, Field(pattern=TOOL_NAME)],
        description: str,
        parameters: Schema,
        script: Annotated[str, Field(min_length=1, max_length=30_000)],
    ) -> Result:
        """Make or replace a tool of your own. parameters is a flat JSON Schema. The script (shell,
        or start it with #!) runs like exec and reads its arguments as JSON on standard input."""
        if holder := holder_of(name):
            raise AutomatonError(f"{name} is {holder}. Choose another name.")
        others = set(SelfFolder(context.core).names_in("tools")) - {name}
        if len(others) >= _MOST_OWN_TOOLS:
            raise AutomatonError(f"You have {_MOST_OWN_TOOLS} tools, the most. Remove one first.")
        definition = ToolDefinition.checked({"description": description, "parameters": parameters})
        texts = {definition_path(name): definition.text, script_path(name): script}
        return saved(changes_by(context).write(f"Write the tool {name}", texts))

    return create_tool


@tool("self_mod", Risk.CAUTION)
async def remove_tool(context: Context, name: str) -> Result:
    """Delete a tool of your own."""
    folder = SelfFolder(context.core)
    if name not in folder.names_in("tools"):
        raise AutomatonError(f"You have no tool of your own called {name[:100]!r}.")
    paths = folder.paths(f"tools/{name}")
    return saved(changes_by(context).write(f"Remove the tool {name}", dict.fromkeys(paths)))
