"""The chain's contracts: where each lives, its code, and the call that sets it up.

After a change to `NAME.vy`, run in this folder: `vyper -f bytecode_runtime NAME.vy > NAME.hex`.
"""

from dataclasses import dataclass
from importlib.resources import files

from automaton.practice import usdc
from automaton.wallet.networks import Network


@dataclass(frozen=True)
class Contract:
    name: str
    address: str
    setup: bytes = b""

    @property
    def code(self) -> bytes:
        compiled = files("automaton.practice").joinpath(f"{self.name}.hex").read_text()
        return bytes.fromhex(compiled.strip().removeprefix("0x"))


def contracts(network: Network, minter: bytes) -> list[Contract]:
    link = usdc.calldata("initialize", ["address"], [network.identity_registry])
    return [
        Contract("usdc", network.usdc, usdc.initialize(network, minter)),
        Contract("identity", network.identity_registry),
        Contract("reputation", network.reputation_registry, link),
    ]
