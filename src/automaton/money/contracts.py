"""The functions of ERC-8004's registries that an agent calls, and how they are encoded."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from automaton.money.networks import Network
from automaton.money.signing import keccak

REGISTERED_TOPIC = "0xca52e62c367d81bb2e328eb795f7c7ba24afb478408a26c0e201d155c449bc4a"


class Registry(Enum):
    IDENTITY = "identity"
    REPUTATION = "reputation"

    def on(self, network: Network) -> str:
        return (
            network.identity_registry if self is Registry.IDENTITY else network.reputation_registry
        )


@dataclass(frozen=True)
class ContractFunction:
    registry: Registry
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
        """As JSON-RPC and a transaction both name it."""
        from eth_abi.abi import encode

        function = self.function
        data = function.selector + encode(function.takes.split(","), self.arguments)
        return {"to": function.registry.on(network), "data": f"0x{data.hex()}"}


REGISTER = ContractFunction(Registry.IDENTITY, "register", "string")
SET_AGENT_URI = ContractFunction(Registry.IDENTITY, "setAgentURI", "uint256,string")
OWNER_OF = ContractFunction(Registry.IDENTITY, "ownerOf", "uint256", "address")
BALANCE_OF = ContractFunction(Registry.IDENTITY, "balanceOf", "address", "uint256")
TOKEN_URI = ContractFunction(Registry.IDENTITY, "tokenURI", "uint256", "bytes")
GET_AGENT_WALLET = ContractFunction(Registry.IDENTITY, "getAgentWallet", "uint256", "address")
GIVE_FEEDBACK = ContractFunction(
    Registry.REPUTATION, "giveFeedback", "uint256,int128,uint8,string,string,string,string,bytes32"
)
GET_CLIENTS = ContractFunction(Registry.REPUTATION, "getClients", "uint256", "address[]")
GET_LAST_INDEX = ContractFunction(Registry.REPUTATION, "getLastIndex", "uint256,address", "uint64")
READ_ALL_FEEDBACK = ContractFunction(
    Registry.REPUTATION,
    "readAllFeedback",
    "uint256,address[],string,string,bool",
    # The two lists of tags and the list of revocations that follow are not read.
    "address[],uint64[],int128[],uint8[]",
)

WRITES = (REGISTER, SET_AGENT_URI, GIVE_FEEDBACK)
"""All that the signer signs. None of them can move money, or hand the identity to anyone."""
