"""The parts of messaging that a running agent needs, put together."""

from collections.abc import Callable

from automaton.agent.heartbeat import Task
from automaton.core.base import Core
from automaton.core.fields import Address
from automaton.features.messages.delivery import Delivery, Relay
from automaton.features.messages.intake import Intake, endpoints
from automaton.features.messages.mail import Mail
from automaton.money.wallet import Wallet


class PostOffice:
    def __init__(self, core: Core, wallet: Wallet, is_kin: Callable[[Address], bool]) -> None:
        intake = Intake(core, wallet, is_kin)
        relay = Relay(core, wallet, intake)
        self.endpoints = endpoints(intake, Mail(core.database, core.clock))
        self.collection = Task("relay", lambda _: relay.collect())
        self.courier = Delivery(core, wallet)
