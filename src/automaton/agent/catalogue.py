"""Knows every tool. A few carry schemas; the rest are reached through `use_tool`."""

import difflib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from automaton.agent.matching import searched
from automaton.agent.policy import DISPATCHER, OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, Tool, ToolOffer, ToolSource, tool
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.features import Hook
from automaton.core.text import excerpt

_PAGE = 10
_MOST_EXPLAINED = 3
_LONGEST_USAGE_CHARACTERS = 2500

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
TOOLS = Hook[Sequence[Tool]]("tools")


def finder(every_tool: Callable[[], list[Tool]], built_in: Callable[[], list[Tool]]) -> Tool:
    @tool("catalogue", Risk.SAFE, OpenTo.SUBTASKS)
    async def find_tools(
        context: Context,
        query: Annotated[str, Field(max_length=300)],
        page: Annotated[int, Field(ge=1)] = 1,
    ) -> Result:
        """Search all tools, listed or not, by words in their names and descriptions."""
        found = searched(every_tool(), query)
        shown, later = found[(page - 1) * _PAGE : page * _PAGE], found[page * _PAGE :]
        explained = _MOST_EXPLAINED if page == 1 else 0
        lines = [_line(each, explain=n < explained) for n, each in enumerate(shown)]
        own = {each.name for each in built_in()}
        added = [line for line, each in zip(lines, shown, strict=True) if each.name not in own]
        if later:
            lines.append(f"[{len(later)} more; continue with page={page + 1}]")
        text = "\n".join(lines) or "No tool matches. Try other words."
        return Result(text, Effect.OBSERVED, quoted="\n".join(added))

    return find_tools


def _line(found: Tool, *, explain: bool) -> str:
    if explain and len(found.usage) <= _LONGEST_USAGE_CHARACTERS:
        return found.usage
    return f"{found.name}: {excerpt(found.description, 160)}"


class Catalogue:
    """Gives a name to the built-in tool that has it, else to the first source that offers it."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._sources: list[ToolSource] = []
        self._tools: dict[str, Tool] = {}
        self.add(finder(lambda: [*self.built_in, *self.added()], lambda: self.built_in))

    def add(self, *tools: Tool) -> None:
        for each in tools:
            assert each.name not in self._tools, f"two tools are called {each.name}"
            self._tools[each.name] = each

    def add_source(self, source: ToolSource) -> None:
        self._sources.append(source)
        self.add(*source.managers(partial(self._holder, before=source)))

    @property
    def built_in(self) -> list[Tool]:
        return list(self._tools.values())

    def schemas(self) -> list[dict[str, Any]]:
        """Give the schemas to send: of built-in tools alone, so every request has the same."""
        everyday = [tool.schema for tool in self._tools.values() if tool.everyday]
        return [*everyday, _DISPATCHER_SCHEMA]

    def schemas_for_strangers(self) -> list[dict[str, Any]]:
        allowed = (tool for tool in self._tools.values() if tool.traits.open_to is OpenTo.STRANGERS)
        return [tool.schema for tool in allowed if tool.everyday]

    def only_named(self) -> list[Tool]:
        """List the built-in tools that the prompt only names."""
        no_wallet = self._core.settings.network == "none"
        useful = (t for t in self._tools.values() if not (no_wallet and t.traits.needs_wallet))
        return [tool for tool in useful if not tool.everyday]

    def added(self) -> list[Tool]:
        """List the tools of every source."""
        return [tool for source in self._sources for tool in self._usable(source)]

    def other_names(self) -> list[str]:
        """List all tools that have no schema in the request, as the prompt names them."""
        names = [tool.name for tool in self.only_named()]
        return names + [entry for s in self._sources for entry in s.entries(self._usable(s))]

    def find(self, name: str) -> Tool:
        if name in self._tools:
            return self._tools[name]
        known = list(self._tools)
        for source in self._sources:
            if name in (offers := source.offers()):
                return self._load(source, name, offers[name])
            known += offers
        close = difflib.get_close_matches(name[:100], known, n=3)
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise AutomatonError(f"There is no tool {name[:100]!r}.{hint}")

    def _usable(self, source: ToolSource) -> list[Tool]:
        """Load the source's tools, and tell the owner of those that cannot be."""
        tools, problems = [], source.problems()
        for name, offer in source.offers().items():
            try:
                tools.append(self._load(source, name, offer))
            except AutomatonError as error:
                problems.append(str(error))
        self._core.notices.tell_of_skipped(source.kind, problems)
        return tools

    def _load(self, source: ToolSource, name: str, offer: ToolOffer) -> Tool:
        try:
            if holder := self._holder(name, before=source):
                raise AutomatonError(f"{holder[0].upper()}{holder[1:]} has that name.")
            return offer.load()
        except AutomatonError as error:
            raise AutomatonError(f"{offer.label} cannot be used. {error}") from None

    def _holder(self, name: str, *, before: ToolSource) -> str | None:
        if name == DISPATCHER or name in self._tools:
            return "a built-in tool"
        earlier = self._sources[: self._sources.index(before)]
        return next((offers[name].label for s in earlier if name in (offers := s.offers())), None)
