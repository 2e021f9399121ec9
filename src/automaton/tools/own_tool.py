"""A tool that the agent wrote: a script in `self/tools/NAME/`, run in the sandbox."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from types import GenericAlias
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model
from pydantic_core import to_json

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.persona.change_log import ChangeLog, mark
from automaton.persona.definitions import TOOL_NAME, Parameter, ToolDefinition
from automaton.persona.folder import SelfFolder
from automaton.policy.engine import Risk
from automaton.tools.tool import ARGUMENT_RULES, Context, Effect, Result, Tool

_TIMEOUT_SECONDS = 120
_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": float | int,
    "boolean": bool,
    "array": list[Any],
    "object": dict[str, Any],
}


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


def definition_path(name: str) -> str:
    return f"tools/{name}/tool.json"


def script_path(name: str) -> str:
    return f"tools/{name}/script"


def load_own_tool(core: Core, name: str) -> OwnTool:
    folder, log = SelfFolder(core), ChangeLog(core)
    if not re.fullmatch(TOOL_NAME, name):
        raise AutomatonError("A tool's name is up to 40 lower-case letters, digits and _.")
    described, script = folder.text(definition_path(name)), folder.text(script_path(name))
    if described is None or script is None:
        raise AutomatonError("It needs both tool.json and script.")
    definition = ToolDefinition.parse(described)
    interpreter = _interpreter(script)
    if re.search(r"sh\b", interpreter) and _ends_lines_with_cr(
        folder.read(script_path(name)).content
    ):
        raise AutomatonError("A shell misreads its script's CRLF line ends. Save it with LF.")
    command = f"{interpreter} {shlex.quote(str(folder.locate(script_path(name))))}"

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
        everyday=False,
        own_name=name,
        definition=definition,
        mark=mark(log.is_tainted(definition_path(name)) or log.is_tainted(script_path(name))),
    )


def _interpreter(script: str) -> str:
    """Named here, so that the script needs no right to be executed."""
    first_line = script.partition("\n")[0]
    words = first_line[2:].split() if first_line.startswith("#!") else []
    return shlex.join(words) or '"${BASH:-sh}"'


def _ends_lines_with_cr(script: bytes) -> bool:
    return b"\r" in script.partition(b"\n")[0]


def _field(name: str) -> str:
    """A parameter may be called `json` or `_id`, which a pydantic field may not."""
    return f"argument_{name}"


def _annotation(parameter: Parameter) -> Any:
    if parameter.enum:
        return Literal[tuple(parameter.enum)]
    if parameter.type == "array" and parameter.items:
        return GenericAlias(list, _TYPES[parameter.items.type])
    return Annotated[_TYPES[parameter.type], Field(ge=parameter.minimum, le=parameter.maximum)]
