"""The parts of messaging that a running agent needs, put together."""

from collections.abc import Callable

from automaton.core.address import Address
from automaton.core.base import Core
from automaton.heartbeat.beat import Task
from automaton.social.messages.courier import Courier
from automaton.social.messages.door import endpoints
from automaton.social.messages.intake import Intake
from automaton.social.messages.mail import Mail
from automaton.social.messages.relay import Relay
from automaton.wallet.connection import Wallet


class PostOffice:
    def __init__(self, core: Core, wallet: Wallet, is_kin: Callable[[Address], bool]) -> None:
        intake = Intake(core, wallet, is_kin)
        relay = Relay(core, wallet, intake)
        self.endpoints = endpoints(intake, Mail(core.database, core.clock))
        self.collection = Task("relay", lambda _: relay.collect())
        self.courier = Courier(core, wallet)
