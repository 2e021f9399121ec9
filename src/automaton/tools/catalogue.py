"""Every tool. A few carry schemas; the rest are reached through `use_tool`."""

import difflib
from collections.abc import Iterable
from typing import Any

from automaton.core.errors import AutomatonError
from automaton.policy.rules import STRANGERS_CATEGORY
from automaton.tools import (
    computer,
    finance,
    git,
    memory,
    packages,
    ports,
    proposing,
    scheduling,
    self_editing,
    selling,
    skills,
    soul,
    survival,
)
from automaton.tools.tool import Tool

DISPATCHER = "use_tool"
_DISPATCHER_SCHEMA = {
    "name": DISPATCHER,
    "description": "Call a tool from the catalogue. Leave out arguments to learn what it takes.",
    "parameters": {
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "arguments": {"type": "object", "additionalProperties": True},
        },
        "required": ["name"],
    },
}
BUILT_IN = (
    *computer.TOOLS,
    *memory.TOOLS,
    *survival.TOOLS,
    *scheduling.TOOLS,
    *finance.TOOLS,
    *selling.TOOLS,
    *self_editing.TOOLS,
    *skills.TOOLS,
    *soul.TOOLS,
    *proposing.TOOLS,
    *git.TOOLS,
    *packages.TOOLS,
    *ports.TOOLS,
)


class Catalogue:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = {tool.name: tool for tool in tools}

    def schemas(self) -> list[dict[str, Any]]:
        everyday = [tool.schema for tool in self._tools.values() if tool.everyday]
        return [*everyday, _DISPATCHER_SCHEMA]

    def schemas_for_strangers(self) -> list[dict[str, Any]]:
        allowed = (tool for tool in self._tools.values() if tool.category == STRANGERS_CATEGORY)
        return [tool.schema for tool in allowed if tool.everyday]

    def other_names(self) -> list[str]:
        return [name for name, tool in self._tools.items() if not tool.everyday]

    def find(self, name: str) -> Tool:
        if name in self._tools:
            return self._tools[name]
        close = difflib.get_close_matches(name[:100], self._tools, n=3)
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise AutomatonError(f"There is no tool {name[:100]!r}.{hint}")
