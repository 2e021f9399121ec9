"""Runs notifications, alerts, the check for updates and the metrics server."""

from collections.abc import Sequence

from automaton.agent.component import Component, Kernel
from automaton.agent.heartbeat import Task
from automaton.core.workers import Routine, Workers
from automaton.features.ops.alerts import alerts, daily_digest
from automaton.features.ops.metrics_server import MetricsServer
from automaton.features.ops.notifier import Notifier
from automaton.features.ops.updates import updates


class Operations(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._notifier = Notifier(self.core)
        self._metrics = MetricsServer(self.core)

    def tasks(self) -> Sequence[Task]:
        funds = self.kernel.resources.gate.funds
        return [updates(self.core), alerts(self.core, funds), daily_digest(self.core)]

    def routines(self, workers: Workers) -> Sequence[Routine]:
        async def notify() -> None:
            self._notifier.send_what_is_due(workers.once)

        return [Routine(notify, self._notifier.triggered)]

    async def listen(self) -> None:
        await self._metrics.follow_settings()

    async def stop_listening(self) -> None:
        await self._metrics.aclose()
