"""Makes, runs and removes the agent's own tools: scripts in `self/tools/`, run in the sandbox."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property, partial
from types import GenericAlias
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model
from pydantic_core import to_json

from automaton.agent.policy import TOOL_NAME, OpenTo, Risk, Traits
from automaton.agent.tool import (
    ARGUMENT_RULES,
    Context,
    Effect,
    HolderOf,
    Result,
    Tool,
    ToolOffer,
    ToolSource,
    tool,
)
from automaton.core.errors import AutomatonError
from automaton.core.text import mark
from automaton.features.persona.change_log import ChangeLog
from automaton.features.persona.changes import changes_by, saved
from automaton.features.persona.definitions import Parameter, ToolDefinition
from automaton.features.persona.folder import SelfFolder

_TIMEOUT_SECONDS = 120
_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": float | int,
    "boolean": bool,
    "array": list[Any],
    "object": dict[str, Any],
}
_MOST_OWN_TOOLS = 30


@dataclass(frozen=True, kw_only=True)
class OwnTool(Tool):
    own_name: str
    definition: ToolDefinition
    mark: str

    @property
    def name(self) -> str:
        return self.own_name

    @property
    def description(self) -> str:
        properties = self.definition.parameters.properties.items()
        notes = [f"{name}: {each.description}" for name, each in properties if each.description]
        return " ".join(" ".join([self.mark, self.definition.description, *notes]).split())

    @cached_property
    def arguments(self) -> type[BaseModel]:
        schema = self.definition.parameters
        fields: dict[str, Any] = {
            _field(name): (
                _annotation(each),
                Field(... if name in schema.required else each.default, alias=name),
            )
            for name, each in schema.properties.items()
        }
        return create_model(self.name, __config__=ARGUMENT_RULES, **fields)


def _definition_path(name: str) -> str:
    return f"tools/{name}/tool.json"


def _script_path(name: str) -> str:
    return f"tools/{name}/script"


def _load_tool(folder: SelfFolder, log: ChangeLog, name: str) -> OwnTool:
    if not re.fullmatch(TOOL_NAME, name):
        raise AutomatonError("A tool's name is up to 40 lower-case letters, digits and _.")
    definition_text, script = folder.text(_definition_path(name)), folder.text(_script_path(name))
    if definition_text is None or script is None:
        raise AutomatonError("It needs both tool.json and script.")
    definition = ToolDefinition.parse(definition_text)
    interpreter = _interpreter(script)
    if re.search(r"sh\b", interpreter) and _has_crlf(folder.read(_script_path(name)).content):
        raise AutomatonError("A shell misreads its script's CRLF line ends. Save it with LF.")
    command = f"{interpreter} {shlex.quote(str(folder.locate(_script_path(name))))}"

    async def run(context: Context, /, **checked: object) -> Result:
        given = {each: checked[_field(each)] for each in definition.parameters.properties}
        arguments = to_json({each: value for each, value in given.items() if value is not None})
        done = await context.shell.run(command, _TIMEOUT_SECONDS, given=arguments)
        parts = (
            f"[exit {done.exit_status}]" if done.exit_status and not done.cut_short else "",
            done.text,
            f"[errors]\n{done.errors.decode(errors='replace')}" if done.errors else "",
            f"[ended: {done.cut_short}]" if done.cut_short else "",
        )
        report = "\n".join(filter(None, parts)) or "[no output]"
        return Result(report, Effect.OBSERVED, failed=not done.succeeded)

    return OwnTool(
        function=run,
        category="own",
        risk=Risk.CAUTION,
        traits=Traits(OpenTo.SUBTASKS),
        everyday=False,
        own_name=name,
        definition=definition,
        mark=mark(log.is_tainted(_definition_path(name)) or log.is_tainted(_script_path(name))),
    )


def _interpreter(script: str) -> str:
    """Read the interpreter from the `#!` line, so that the script need not be executable."""
    first_line = script.partition("\n")[0]
    words = first_line[2:].split() if first_line.startswith("#!") else []
    return shlex.join(words) or '"${BASH:-sh}"'


def _has_crlf(script: bytes) -> bool:
    return b"\r" in script.partition(b"\n")[0]


def _field(name: str) -> str:
    """Give a valid pydantic field name to a parameter, which may be called `json` or `_id`."""
    return f"argument_{name}"


def _annotation(parameter: Parameter) -> Any:
    if parameter.enum:
        return Literal[tuple(parameter.enum)]
    if parameter.type == "array" and parameter.items:
        return GenericAlias(list, _TYPES[parameter.items.type])
    return Annotated[_TYPES[parameter.type], Field(ge=parameter.minimum, le=parameter.maximum)]


class OwnTools(ToolSource):
    kind = "tools"

    def __init__(self, folder: SelfFolder, log: ChangeLog) -> None:
        self._folder = folder
        self._log = log

    def offers(self) -> dict[str, ToolOffer]:
        return {
            name: ToolOffer(f"self/tools/{name}", partial(self._load, name, position))
            for position, name in enumerate(self._folder.names_in("tools"))
        }

    def managers(self, holder_of: HolderOf) -> list[Tool]:
        return [_make_create_tool(holder_of), remove_tool]

    def entries(self, tools: list[Tool]) -> list[str]:
        return [each.name + each.mark for each in tools if isinstance(each, OwnTool)]

    def _load(self, name: str, position: int) -> OwnTool:
        if position >= _MOST_OWN_TOOLS:
            raise AutomatonError(f"Only {_MOST_OWN_TOOLS} own tools are loaded.")
        return _load_tool(self._folder, self._log, name)


def _make_create_tool(holder_of: HolderOf) -> Tool:
    @tool(
        "self_mod",
        Risk.CAUTION,
        OpenTo.SUBTASKS,
        changes_self=True,
        cues="tool yourself|own|reusable make|build|write|create",
    )
    async def create_tool(
        context: Context,
        name: Annotated[str, Field(pattern=TOOL_NAME)],
        description: str,
        parameters: dict[str, Any],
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
        texts = {_definition_path(name): definition.text, _script_path(name): script}
        return saved(changes_by(context).write(f"Write the tool {name}", texts))

    return create_tool


@tool("self_mod", Risk.CAUTION, OpenTo.SUBTASKS, changes_self=True)
async def remove_tool(context: Context, name: str) -> Result:
    """Delete a tool of your own."""
    folder = SelfFolder(context.core)
    if name not in folder.names_in("tools"):
        raise AutomatonError(f"You have no tool of your own called {name[:100]!r}.")
    paths = folder.paths(f"tools/{name}")
    return saved(changes_by(context).write(f"Remove the tool {name}", dict.fromkeys(paths)))
