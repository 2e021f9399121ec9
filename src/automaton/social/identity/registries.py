"""What the registries say, all as of one confirmed block."""

from dataclasses import dataclass
from typing import Any, Self

from automaton.core.address import Address, parse_address
from automaton.core.errors import AutomatonError
from automaton.wallet import erc8004
from automaton.wallet.connection import Connection
from automaton.wallet.errors import NodeRefusedError, RevertedError

MOST_IDS = 2**40
# One wallet can register any number of identities.
_MOST_PER_WALLET = 5


@dataclass(frozen=True)
class Registries:
    connection: Connection
    block: int

    @classmethod
    async def now(cls, connection: Connection) -> Self:
        return cls(connection, (await connection.chain.confirmed_block()).number)

    async def read(self, call: erc8004.Call) -> tuple[Any, ...]:
        return await self.connection.chain.read(call, self.block)

    async def owner_of(self, agent_id: int) -> Address | None:
        """None if there is no such agent."""
        try:
            (owner,) = await self.read(erc8004.OWNER_OF(agent_id))
        except RevertedError:
            return None
        return parse_address(owner)

    async def require(self, agent_id: int) -> None:
        if await self.owner_of(agent_id) is None:
            title = self.connection.network.title
            raise AutomatonError(f"No agent {agent_id} is registered on {title}.")

    async def wallet_of(self, agent_id: int) -> Address | None:
        """Where the agent is paid. Unlike a claim in its file, that wallet has signed for it."""
        (wallet,) = await self.read(erc8004.GET_AGENT_WALLET(agent_id))
        return parse_address(wallet) if int(wallet, 16) else None

    async def uri_of(self, agent_id: int) -> str:
        (uri,) = await self.read(erc8004.TOKEN_URI(agent_id))
        return bytes(uri).decode(errors="replace")

    async def size(self) -> int:
        """The registry does not tell, but its ids count up from 0 without gaps."""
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
        """The newest that `address` registered itself and still holds. A gift does not count."""
        (held,) = await self.read(erc8004.BALANCE_OF(address))
        if not held:
            return None
        try:
            minted = await self.connection.chain.identities_minted(address, 0, self.block)
        except NodeRefusedError:
            raise AutomatonError(
                f"{address} holds an identity, but the node does not search far enough back to "
                "tell which. The owner can set `chain.rpc_url` to one that does."
            ) from None
        for agent_id in sorted(minted, reverse=True)[:_MOST_PER_WALLET]:
            if await self.owner_of(agent_id) == address:
                return agent_id
        return None
