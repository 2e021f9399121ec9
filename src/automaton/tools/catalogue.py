"""Every tool. A few carry schemas; the rest are reached through `use_tool`."""

import difflib
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.persona.folder import SelfFolder
from automaton.policy.rules import DISPATCHER, STRANGERS_CATEGORY
from automaton.tools import (
    computer,
    family,
    finance,
    git,
    identity,
    memory,
    messaging,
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
from automaton.tools.finding import finder
from automaton.tools.source import Offer, ToolSource
from automaton.tools.tool import Tool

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
    *identity.TOOLS,
    *self_editing.TOOLS,
    *skills.TOOLS,
    *soul.TOOLS,
    *proposing.TOOLS,
    *git.TOOLS,
    *packages.TOOLS,
    *ports.TOOLS,
    *family.TOOLS,
    *messaging.TOOLS,
)


_WALLET_TOOLS = (finance.transfer_usdc, finance.x402_fetch, finance.check_usdc_balance)
_NEED_A_NETWORK = {
    tool.name for tool in (*_WALLET_TOOLS, *selling.TOOLS, *identity.TOOLS, *messaging.TOOLS)
}


class Catalogue:
    """A name belongs to the built-in tool that has it, else to the first source that offers it."""

    def __init__(
        self, core: Core, tools: Iterable[Tool], sources: Sequence[ToolSource] = ()
    ) -> None:
        self._core = core
        self._sources = sources
        managers = (t for s in sources for t in s.managers(partial(self._holder, before=s)))
        find_tools = finder(self._everything, lambda: self.built_in)
        self._tools = {tool.name: tool for tool in (*tools, *managers, find_tools)}

    @property
    def built_in(self) -> list[Tool]:
        return list(self._tools.values())

    def schemas(self) -> list[dict[str, Any]]:
        """Of built-in tools alone, so that they are the same in every request."""
        everyday = [tool.schema for tool in self._tools.values() if tool.everyday]
        return [*everyday, _DISPATCHER_SCHEMA]

    def schemas_for_strangers(self) -> list[dict[str, Any]]:
        allowed = (tool for tool in self._tools.values() if tool.category == STRANGERS_CATEGORY)
        return [tool.schema for tool in allowed if tool.everyday]

    def other_names(self) -> list[str]:
        """What the prompt lists."""
        useless = _NEED_A_NETWORK if self._core.settings.network == "none" else ()
        names = [n for n, tool in self._tools.items() if not tool.everyday and n not in useless]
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

    def _everything(self) -> list[Tool]:
        return [*self._tools.values(), *(t for s in self._sources for t in self._usable(s))]

    def _usable(self, source: ToolSource) -> list[Tool]:
        """Tells the owner of the others."""
        tools, problems = [], source.problems()
        for name, offer in source.offers().items():
            try:
                tools.append(self._load(source, name, offer))
            except AutomatonError as error:
                problems.append(str(error))
        SelfFolder(self._core).report_skipped(source.kind, problems)
        return tools

    def _load(self, source: ToolSource, name: str, offer: Offer) -> Tool:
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
