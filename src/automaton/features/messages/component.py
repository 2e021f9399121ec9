"""The parts of messaging that a running agent needs, put together."""

from collections.abc import Sequence

from automaton.agent.component import Component, Kernel
from automaton.agent.heartbeat import Task
from automaton.core.routes import Route
from automaton.core.workers import Routine, Workers
from automaton.features.messages.auto_reply import AutoReply
from automaton.features.messages.delivery import Delivery, Relay
from automaton.features.messages.intake import Intake, routes
from automaton.features.messages.mail import Mail
from automaton.money.relatives import Relatives


class Messaging(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        core, wallet = self.core, kernel.resources.bank.wallet
        self._intake = Intake(core, wallet, lambda a: Relatives.known_to(core.database).is_near(a))
        self._relay = Relay(core, wallet, self._intake)
        self._delivery = Delivery(core, wallet)
        self._auto_reply = AutoReply(
            kernel.resources, kernel.inference, kernel.catalogue, kernel.subconversations
        )

    def tasks(self) -> Sequence[Task]:
        return [Task("relay", lambda _: self._relay.collect())]

    def routines(self, workers: Workers) -> Sequence[Routine]:
        return [Routine(self._auto_reply.work), Routine(self._delivery.deliver)]

    def routes(self) -> Sequence[Route]:
        return routes(self._intake, Mail(self.core.database, self.core.clock))
