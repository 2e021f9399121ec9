"""The chain's contracts: where each lives, its code, and the call that sets it up.

After a change to `NAME.vy`, run in this folder: `vyper -f bytecode_runtime NAME.vy > NAME.hex`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from eth_abi.abi import encode
from eth_hash.auto import keccak

from automaton.core.usd import Usd
from automaton.money.networks import Network


def initialize(network: Network, minter: bytes) -> bytes:
    values = [network.usdc_name, network.usdc_version, minter]
    return calldata("initialize", ["string", "string", "address"], values)


def mint(recipient: bytes, amount: Usd) -> bytes:
    return calldata("mint", ["address", "uint256"], [recipient, amount.micros])


def calldata(function: str, types: list[str], values: Sequence[object]) -> bytes:
    return keccak(f"{function}({','.join(types)})".encode())[:4] + encode(types, values)


@dataclass(frozen=True)
class Contract:
    name: str
    address: str
    setup: bytes = b""

    @property
    def code(self) -> bytes:
        compiled = files("automaton.plugins.practice").joinpath(f"{self.name}.hex").read_text()
        return bytes.fromhex(compiled.strip().removeprefix("0x"))


def contracts(network: Network, minter: bytes) -> list[Contract]:
    link = calldata("initialize", ["address"], [network.identity_registry])
    return [
        Contract("usdc", network.usdc, initialize(network, minter)),
        Contract("identity", network.identity_registry),
        Contract("reputation", network.reputation_registry, link),
    ]
