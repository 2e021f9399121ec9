"""Reads identities and reputations from the registries, all as of one confirmed block."""

from collections import defaultdict
from dataclasses import dataclass
from operator import attrgetter
from statistics import fmean
from typing import Any, Self

from automaton.core.errors import AutomatonError
from automaton.core.fields import Address, parse_address
from automaton.core.text import count
from automaton.money.contracts import ContractCall, ContractFunction
from automaton.money.networks import Network, NodeRefusedError, RevertedError
from automaton.money.signing import word
from automaton.money.wallet import Connection

MOST_IDS = 2**40
# One wallet can register any number of identities.
_MOST_PER_WALLET = 5

QUALITY_TAG = "starred"
"""The standard's tag for quality, from 0 to 100. Other tags have other scales."""
POINTS_PER_STAR = 20
MOST_RATERS = 100

REGISTERED_TOPIC = "0xca52e62c367d81bb2e328eb795f7c7ba24afb478408a26c0e201d155c449bc4a"
_IDENTITY, _REPUTATION = attrgetter("identity_registry"), attrgetter("reputation_registry")
REGISTER = ContractFunction(_IDENTITY, "register", "string")
SET_AGENT_URI = ContractFunction(_IDENTITY, "setAgentURI", "uint256,string")
OWNER_OF = ContractFunction(_IDENTITY, "ownerOf", "uint256", "address")
BALANCE_OF = ContractFunction(_IDENTITY, "balanceOf", "address", "uint256")
TOKEN_URI = ContractFunction(_IDENTITY, "tokenURI", "uint256", "bytes")
GET_AGENT_WALLET = ContractFunction(_IDENTITY, "getAgentWallet", "uint256", "address")
GIVE_FEEDBACK = ContractFunction(
    _REPUTATION, "giveFeedback", "uint256,int128,uint8,string,string,string,string,bytes32"
)
GET_CLIENTS = ContractFunction(_REPUTATION, "getClients", "uint256", "address[]")
GET_LAST_INDEX = ContractFunction(_REPUTATION, "getLastIndex", "uint256,address", "uint64")
READ_ALL_FEEDBACK = ContractFunction(
    _REPUTATION,
    "readAllFeedback",
    "uint256,address[],string,string,bool",
    # The two lists of tags and the list of revocations that follow are not read.
    "address[],uint64[],int128[],uint8[]",
)

WRITES = (REGISTER, SET_AGENT_URI, GIVE_FEEDBACK)
"""All that the signer signs. None of them can move money, or hand the identity to anyone."""


def registry_name(network: Network) -> str:
    """Name the identity registry. With an id, that names an agent on any chain."""
    return f"{network.caip2}:{network.identity_registry}"


async def identities_minted(
    connection: Connection, owner: Address, first: int, last: int
) -> list[int]:
    topics = [REGISTERED_TOPIC, None, f"0x{word(owner).hex()}"]
    registry = connection.network.identity_registry
    return await connection.chain.logs(
        lambda log: int(log["topics"][1], 16), registry, topics, first, last
    )


@dataclass(frozen=True)
class Registries:
    connection: Connection
    block: int

    @classmethod
    async def now(cls, connection: Connection) -> Self:
        return cls(connection, (await connection.chain.confirmed_block()).number)

    async def read(self, call: ContractCall) -> tuple[Any, ...]:
        return await self.connection.chain.read(call, self.block)

    async def owner_of(self, agent_id: int) -> Address | None:
        """Give the identity's holder, or None if there is no such agent."""
        try:
            (owner,) = await self.read(OWNER_OF(agent_id))
        except RevertedError:
            return None
        return parse_address(owner)

    async def require(self, agent_id: int) -> None:
        if await self.owner_of(agent_id) is None:
            title = self.connection.network.title
            raise AutomatonError(f"No agent {agent_id} is registered on {title}.")

    async def wallet_of(self, agent_id: int) -> Address | None:
        """Give the wallet that takes its pay. Unlike one in its file, it has signed for it."""
        (wallet,) = await self.read(GET_AGENT_WALLET(agent_id))
        return parse_address(wallet) if int(wallet, 16) else None

    async def uri_of(self, agent_id: int) -> str:
        (uri,) = await self.read(TOKEN_URI(agent_id))
        return bytes(uri).decode(errors="replace")

    async def size(self) -> int:
        """Count the agents by bisection: the registry does not tell, but its ids have no gaps."""
        present, absent = -1, 0
        while absent < MOST_IDS and await self.owner_of(absent):
            present, absent = absent, 2 * absent + 1
        while absent - present > 1:
            middle = (present + absent) // 2
            if await self.owner_of(middle):
                present = middle
            else:
                absent = middle
        return absent

    async def identity_of(self, address: Address) -> int | None:
        """Find the newest that `address` registered itself and still holds, so never a gift."""
        (held,) = await self.read(BALANCE_OF(address))
        if not held:
            return None
        try:
            minted = await identities_minted(self.connection, address, 0, self.block)
        except NodeRefusedError:
            raise AutomatonError(
                f"{address} holds an identity, but the node does not search far enough back to "
                "tell which. The owner can set `chain.rpc_url` to one that does."
            ) from None
        for agent_id in sorted(minted, reverse=True)[:_MOST_PER_WALLET]:
            if await self.owner_of(agent_id) == address:
                return agent_id
        return None


@dataclass(frozen=True)
class Reputation:
    score: float | None
    """Out of 5. Each rater counts once, however often they rated."""
    ratings: int
    raters: int
    partial: bool
    """Whether earlier raters were left out."""

    def __str__(self) -> str:
        if self.score is None:
            return "no ratings"
        raters = count(self.raters, "rater")
        whose = f"the latest {raters}" if self.partial else raters
        return f"{self.score:.1f} of 5 ({count(self.ratings, 'rating')} from {whose})"


async def reputation_of(registries: Registries, agent_id: int) -> Reputation:
    (clients,) = await registries.read(GET_CLIENTS(agent_id))
    stars: dict[str, list[float]] = defaultdict(list)
    if clients:
        asked = READ_ALL_FEEDBACK(agent_id, clients[-MOST_RATERS:], QUALITY_TAG, "", False)
        raters, _, values, decimals = await registries.read(asked)
        for rater, value, places in zip(raters, values, decimals, strict=False):
            # The registry takes any number, and one of 10^38 would decide the mean.
            if 0 <= (points := value / 10**places) <= 100:
                stars[rater].append(points / POINTS_PER_STAR)
    return Reputation(
        score=round(fmean(map(fmean, stars.values())), 2) if stars else None,
        ratings=sum(map(len, stars.values())),
        raters=len(stars),
        partial=len(clients) > MOST_RATERS,
    )
