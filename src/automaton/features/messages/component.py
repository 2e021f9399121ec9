"""Builds the parts of messaging in the agent's process, and gives each its turn."""

from collections.abc import Sequence

from automaton.agent.component import Component, Kernel
from automaton.agent.heartbeat import Task
from automaton.core.routes import Route
from automaton.core.workers import Routine, Workers
from automaton.features.messages.auto_reply import AutoReply
from automaton.features.messages.intake import Intake, RelayPoller
from automaton.features.messages.mail import Mail
from automaton.features.messages.outbox import Delivery, Outbox


class Messaging(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        core, bank = self.core, kernel.resources.bank
        self.mail = Mail(core.database, core.clock)
        self.outbox = Outbox(core, bank)
        self._intake = Intake(core, bank.wallet)
        self._relay = RelayPoller(core, bank.wallet, self._intake)
        self._delivery = Delivery(core, bank.wallet)
        self._auto_reply = AutoReply(kernel, self.mail, self.outbox)

    def tasks(self) -> Sequence[Task]:
        return [Task("relay", lambda _: self._relay.collect())]

    def routines(self, workers: Workers) -> Sequence[Routine]:
        return [Routine(self._auto_reply.work), Routine(self._delivery.deliver)]

    def routes(self) -> Sequence[Route]:
        return self._intake.routes()
