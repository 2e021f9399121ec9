"""Plugs Conway Cloud in. None of it is loaded for an agent that does not use it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from automaton.agent.component import Component, Kernel
from automaton.agent.heartbeat import Task
from automaton.agent.tool import Tool, ToolOffer, ToolSource
from automaton.core.base import Core
from automaton.core.schedules import Schedule
from automaton.money.bank import Bank

if TYPE_CHECKING:
    from automaton.plugins.conway.cloud import Conway


class ConwayToolSource(ToolSource):
    kind = "conway"

    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._bank = bank

    def offers(self) -> Mapping[str, ToolOffer]:
        return self._offers if self._configured else {}

    def task(self) -> Task:
        async def run(_: Schedule) -> None:
            if self._configured:
                await self._cloud.poll()

        return Task("conway", run)

    @property
    def _configured(self) -> bool:
        return self._core.home.secret("CONWAY_API_KEY") is not None and self._cloud.signed_in

    @cached_property
    def _cloud(self) -> "Conway":
        from automaton.plugins.conway.cloud import Conway

        return self._bank.vendor(Conway)

    @cached_property
    def _offers(self) -> dict[str, ToolOffer]:
        from automaton.plugins.conway.tools import ConwayTools

        tools = ConwayTools(self._cloud).all()
        return {each.name: _offer(each) for each in tools}


def _offer(tool: Tool) -> ToolOffer:
    return ToolOffer(f"Conway's {tool.name}", lambda: tool)


class ConwayComponent(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._source = ConwayToolSource(self.core, kernel.resources.bank)

    def tool_sources(self) -> Sequence[ToolSource]:
        return [self._source]

    def tasks(self) -> Sequence[Task]:
        return [self._source.task()]
