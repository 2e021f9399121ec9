"""Adds Conway's tools and its heartbeat task to a running agent.

Every agent loads this file, so the rest of the plug-in is loaded only once there is a key.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from automaton.agent.component import Component
from automaton.agent.heartbeat import Task
from automaton.agent.tool import Tool, ToolOffer, ToolSource
from automaton.core.schedules import Schedule
from automaton.plugins.conway import KEY_VARIABLE

if TYPE_CHECKING:
    from automaton.plugins.conway.cloud import Conway


class ConwayComponent(Component, ToolSource):
    kind = "conway"

    def tool_sources(self) -> Sequence[ToolSource]:
        return [self]

    def offers(self) -> Mapping[str, ToolOffer]:
        return self._offers if self._signed_in else {}

    def tasks(self) -> Sequence[Task]:
        return [Task("conway", self._poll)]

    async def _poll(self, _: Schedule) -> None:
        if self._signed_in:
            await self._conway.poll()

    @property
    def _signed_in(self) -> bool:
        return self.core.home.secret(KEY_VARIABLE) is not None and self._conway.signed_in

    @cached_property
    def _conway(self) -> "Conway":
        from automaton.plugins.conway.cloud import Conway

        return self.kernel.resources.bank.vendor(Conway)

    @cached_property
    def _offers(self) -> dict[str, ToolOffer]:
        from automaton.plugins.conway.tools import ConwayTools

        return {each.name: _offer(each) for each in ConwayTools(self._conway).all()}


def _offer(tool: Tool) -> ToolOffer:
    return ToolOffer(f"Conway's {tool.name}", lambda: tool)
