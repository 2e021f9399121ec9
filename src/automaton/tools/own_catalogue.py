"""The catalogue with the agent's own tools in it, and the two tools that make and remove them.

Own tools are only ever names in the catalogue, so the schemas in a request never change.
"""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from pydantic_core import from_json

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.persona.definitions import TOOL_NAME, ToolDefinition
from automaton.persona.folder import SelfFolder
from automaton.policy.engine import Risk
from automaton.tools.authorship import changes_by, saved
from automaton.tools.catalogue import DISPATCHER, Catalogue
from automaton.tools.own_tool import OwnTool, definition_path, load_own_tool, script_path
from automaton.tools.tool import Context, Result, Tool, tool

_MOST_OWN_TOOLS = 30
# Many models send a nested object as text.
Schema = Annotated[
    dict[str, Any], BeforeValidator(lambda sent: from_json(sent) if isinstance(sent, str) else sent)
]


class CatalogueWithOwnTools(Catalogue):
    def __init__(self, core: Core, tools: Iterable[Tool]) -> None:
        built_in = [*tools, _creator(self._is_built_in), remove_tool]
        super().__init__(built_in)
        self._built_in = {DISPATCHER, *(each.name for each in built_in)}
        self._core = core
        self._folder = SelfFolder(core)

    def other_names(self) -> list[str]:
        own, problems = [], []
        for name in self._folder.names_in("tools"):
            try:
                own.append(name + self._load(name).mark)
            except AutomatonError as error:
                problems.append(str(error))
        self._folder.report_skipped("tools", problems)
        return [*super().other_names(), *own]

    def find(self, name: str) -> Tool:
        if not self._is_built_in(name) and name in self._folder.names_in("tools"):
            return self._load(name)
        return super().find(name)

    def _is_built_in(self, name: str) -> bool:
        return name in self._built_in

    def _load(self, name: str) -> OwnTool:
        try:
            if self._is_built_in(name):
                raise AutomatonError("A built-in tool has that name.")
            if name not in self._folder.names_in("tools")[:_MOST_OWN_TOOLS]:
                raise AutomatonError(f"Only {_MOST_OWN_TOOLS} own tools are loaded.")
            return load_own_tool(self._core, name)
        except AutomatonError as error:
            raise AutomatonError(f"self/tools/{name} cannot be used. {error}") from None


def _creator(is_built_in: Callable[[str], bool]) -> Tool:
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
        if is_built_in(name):
            raise AutomatonError(f"{name} is a built-in tool. Choose another name.")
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
