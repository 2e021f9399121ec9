"""Where tools that are not built in come from. They are only ever names in the catalogue."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from automaton.tools.tool import Tool

HolderOf = Callable[[str], str | None]
"""Says what already has a name, if anything does."""


@dataclass(frozen=True)
class Offer:
    label: str
    """How an error names it."""
    load: Callable[[], Tool]
    """Raises an AutomatonError if the tool is broken."""


class ToolSource(ABC):
    kind: str

    @abstractmethod
    def offers(self) -> Mapping[str, Offer]:
        """By the tool's name. Starts nothing."""

    def managers(self, holder_of: HolderOf) -> list[Tool]:
        """The built-in tools that change what it offers."""
        return []

    def entries(self, tools: list[Tool]) -> list[str]:
        """How the prompt lists these tools of its own."""
        return [tool.name for tool in tools]

    def problems(self) -> list[str]:
        """What could not even be offered, for the owner."""
        return []


def usage_with_schema(tool: Tool, schema: Mapping[str, Any]) -> str:
    """For arguments that may be nested, which a one-line signature would hide."""
    compact = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    return f"{tool.name}: {tool.description}\nArguments: {compact}"
