"""Plugs Conway Cloud in. None of it is loaded for an agent that does not use it."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.heartbeat.beat import Task
from automaton.heartbeat.schedules import Schedule
from automaton.inference.billing import Reseller
from automaton.sandbox.shell import RemoteShell
from automaton.tools.source import Offer, ToolSource
from automaton.tools.tool import Tool
from automaton.treasury.bank import Bank

if TYPE_CHECKING:
    from automaton.conway.cloud import Conway


class ConwayPlug(ToolSource):
    kind = "conway"

    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._bank = bank

    def reseller(self) -> Reseller:
        return self._cloud.thinking

    def shell(self) -> RemoteShell:
        return self._cloud.shell

    def offers(self) -> Mapping[str, Offer]:
        return self._offers if self._configured else {}

    def task(self) -> Task:
        async def run(_: Schedule) -> None:
            if self._configured:
                await self._cloud.tend()

        return Task("conway", run)

    @property
    def _configured(self) -> bool:
        return self._core.home.secret("CONWAY_API_KEY") is not None and self._cloud.signed_in

    @cached_property
    def _cloud(self) -> "Conway":
        from automaton.conway.cloud import Conway

        return Conway(self._core, self._bank)

    @cached_property
    def _offers(self) -> dict[str, Offer]:
        from automaton.conway.tools import ConwayTools

        tools = ConwayTools(self._cloud).all()
        return {each.name: _offer(each) for each in tools}


def _offer(tool: Tool) -> Offer:
    return Offer(f"Conway's {tool.name}", lambda: tool)
