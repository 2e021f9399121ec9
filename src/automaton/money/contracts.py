"""Encodes calls of contracts, and lets features name the functions that the wallet may call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from automaton.core.features import Hook
from automaton.money.networks import Network
from automaton.money.signing import keccak


@dataclass(frozen=True)
class ContractFunction:
    address_on: Callable[[Network], str]
    name: str
    takes: str
    gives: str = ""
    """Strings are read as `bytes`, which is the same on the wire: a stranger's may not be UTF-8."""

    def __call__(self, *arguments: object) -> "ContractCall":
        return ContractCall(self, arguments)

    @property
    def selector(self) -> bytes:
        return keccak(f"{self.name}({self.takes})".encode())[:4]

    def decode(self, output: str) -> tuple[Any, ...]:
        from eth_abi.abi import decode
        from eth_abi.exceptions import DecodingError

        try:
            return decode(self.gives.split(","), bytes.fromhex(output.removeprefix("0x")))
        except (DecodingError, OverflowError) as error:
            raise ValueError(error) from None


@dataclass(frozen=True)
class ContractCall:
    function: ContractFunction
    arguments: tuple[object, ...]

    def on(self, network: Network) -> dict[str, str]:
        """Encode it as JSON-RPC and a transaction both take it."""
        from eth_abi.abi import encode

        function = self.function
        data = function.selector + encode(function.takes.split(","), self.arguments)
        return {"to": function.address_on(network), "data": f"0x{data.hex()}"}


SIGNABLE_FUNCTIONS = Hook[Sequence[ContractFunction]]("signable_functions")
"""All that the signer signs a call of. List none that can move money or give anything away."""
