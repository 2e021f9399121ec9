"""The play token's code, and the calls that only its keeper makes.

After a change to `usdc.vy`, run in this folder: `vyper -f bytecode_runtime usdc.vy > usdc.hex`.
"""

from collections.abc import Sequence
from importlib.resources import files

from eth_abi.abi import encode
from eth_hash.auto import keccak

from automaton.core.money import Usd
from automaton.wallet.networks import Network


def runtime_code() -> bytes:
    compiled = files("automaton.practice").joinpath("usdc.hex").read_text()
    return bytes.fromhex(compiled.strip().removeprefix("0x"))


def initialize(network: Network, minter: bytes) -> bytes:
    values = [network.usdc_name, network.usdc_version, minter]
    return calldata("initialize", ["string", "string", "address"], values)


def mint(recipient: bytes, amount: Usd) -> bytes:
    return calldata("mint", ["address", "uint256"], [recipient, amount.micros])


def calldata(function: str, types: list[str], values: Sequence[object]) -> bytes:
    return keccak(f"{function}({','.join(types)})".encode())[:4] + encode(types, values)
