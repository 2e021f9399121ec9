"""Runs the shop in the agent's process."""

from collections.abc import Sequence

from automaton.agent.briefing import listing
from automaton.agent.component import BriefingView, Component, Kernel
from automaton.agent.heartbeat import Task
from automaton.core.clock import HOUR
from automaton.features.shop.funnel_report import FunnelReports
from automaton.features.shop.funnel_store import FunnelStore
from automaton.features.shop.funnel_text import in_brief
from automaton.features.shop.order_agent import OrderAgent
from automaton.features.shop.ports import Servers
from automaton.features.shop.refreshing import Refresher
from automaton.features.shop.server import ShopServer
from automaton.features.shop.services import Services


class Shop(Component):
    _tidied_in: float | None = None

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        core, bank, shell = self.core, kernel.resources.bank, kernel.resources.shell
        self.services = Services(core.database)
        self.reports = FunnelReports(core, bank.gate.funds)
        self.order_agent = OrderAgent(kernel)
        self._servers = Servers(core, shell)
        self._server = ShopServer(core, bank, shell, self.order_agent, self._servers, kernel.routes)
        self._refresher = Refresher(core, shell, self._server.worker.start)

    def briefing(self, view: BriefingView) -> Sequence[str]:
        return [listing("On sale", [in_brief(report) for report in self.reports.all()])]

    def tasks(self) -> Sequence[Task]:
        return [
            Task("orders", lambda _: self._server.worker.poll()),
            Task("services", lambda _: self._tend_services()),
        ]

    async def _tend_services(self) -> None:
        if (hour := self.core.clock.now() // HOUR) != self._tidied_in:  # It reads every funnel.
            FunnelStore(self.core).forget_old()
            self._tidied_in = hour
        await self._refresher.poll()

    async def listen(self) -> None:
        await self._servers.trigger()
        await self._server.follow_settings()

    async def serve(self) -> None:
        await self._servers.poll()

    async def stop_listening(self) -> None:
        await self._server.close()

    async def finish(self) -> None:
        await self._server.worker.finish()
