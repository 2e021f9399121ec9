"""Connects the key, the chain and the facilitator of the network that the settings name now."""

from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.core.http import Http
from automaton.core.settings import Settings
from automaton.money.chain import Chain
from automaton.money.facilitator import Facilitator, Refusals
from automaton.money.facilitator_keys import FacilitatorAccess
from automaton.money.keys import Keyring, Signer
from automaton.money.networks import NETWORKS, Network
from automaton.money.signing import Statement


class NoNetworkError(AutomatonError):
    def __init__(self) -> None:
        super().__init__(
            "This agent's wallet is on no network. Its owner can choose one: "
            "`automaton config set network practice`."
        )


@dataclass(frozen=True)
class Connection:
    network: Network
    address: Address
    chain: Chain
    facilitator: Facilitator | None


class Wallet:
    def __init__(self, core: Core, keyring: Keyring, http: Http) -> None:
        self._core = core
        self.keyring = keyring
        self.http = http
        self._connected: tuple[Settings, Connection] | None = None
        self._signers: dict[Network, Signer] = {}

    def connect(self) -> Connection:
        settings = self._core.settings
        if self._connected is None or self._connected[0] is not settings:
            self._connected = settings, self._open(settings)
        return self._connected[1]

    def _open(self, settings: Settings) -> Connection:
        if (network := NETWORKS.get(settings.network)) is None:
            raise NoNetworkError
        chain = Chain.from_settings(self.http, settings, network, self._core.clock)
        core, facilitator = self._core, None
        if access := FacilitatorAccess.of(settings):
            refusals = Refusals(core, access)
            facilitator = Facilitator(self.http, access, network, core.home, core.clock, refusals)
        return Connection(network, self.keyring.ensure(network.name), chain, facilitator)

    def sign(self, statement: Statement) -> str:
        """Sign with the present network's key, and record that before anyone sees it."""
        signature = self.signer(self.connect().network).sign_statement(statement)
        self._core.audit.record("signature", statement.text)
        return signature

    def signer(self, network: Network) -> Signer:
        if network not in self._signers:
            self._signers[network] = Signer(
                self.keyring.key(network.name), network, self._core.clock
            )
        return self._signers[network]
