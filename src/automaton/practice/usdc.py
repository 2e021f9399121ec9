"""The calls that only the play token's keeper makes."""

from collections.abc import Sequence

from eth_abi.abi import encode
from eth_hash.auto import keccak

from automaton.core.money import Usd
from automaton.wallet.networks import Network


def initialize(network: Network, minter: bytes) -> bytes:
    values = [network.usdc_name, network.usdc_version, minter]
    return calldata("initialize", ["string", "string", "address"], values)


def mint(recipient: bytes, amount: Usd) -> bytes:
    return calldata("mint", ["address", "uint256"], [recipient, amount.micros])


def calldata(function: str, types: list[str], values: Sequence[object]) -> bytes:
    return keccak(f"{function}({','.join(types)})".encode())[:4] + encode(types, values)
