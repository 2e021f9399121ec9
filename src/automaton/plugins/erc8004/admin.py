"""The agent's public identity and reputation, as its owner sees them."""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.money.bank import open_bank
from automaton.money.gas import TransactionOutcome, eth
from automaton.money.wallet import Connection
from automaton.plugins.erc8004.registration import Registration
from automaton.plugins.erc8004.registries import (
    Registries,
    Reputation,
    registry_name,
    reputation_of,
)

_TRANSACTIONS_SHOWN = 10


@dataclass(frozen=True)
class Signed:
    at: datetime
    what: str
    outcome: TransactionOutcome
    gas_eth: str
    transaction: str


@dataclass(frozen=True)
class IdentityView:
    network: str
    registry: str
    address: Address
    agent_id: int | None
    uri: str | None
    current: bool
    """Whether the chain points at the file below."""
    file: dict[str, Any]
    """What is public, or would be on registering."""
    reputation: Reputation | None
    eth: str | None
    unreadable: str | None
    """Why the two above are missing."""
    transactions: list[Signed]


def identity(core: Core) -> IdentityView:
    """What the home knows is shown even when the chain cannot be read."""
    bank = open_bank(core)
    connection, registration = bank.wallet.connect(), Registration(core, bank)
    network, record, file = connection.network, registration.record, registration.file
    reputation, balance, unreadable = None, None, None
    try:
        reputation, balance = asyncio.run(_read_chain(connection, registration))
    except AutomatonError as error:
        unreadable = str(error)
    latest = bank.gas.transactions.latest(network.name, _TRANSACTIONS_SHOWN)
    return IdentityView(
        network=network.name,
        registry=registry_name(network),
        address=connection.address,
        agent_id=record.agent_id if record else None,
        uri=record.uri if record else None,
        current=bool(record and record.uri == file.uri()),
        file=file.content(),
        reputation=reputation,
        eth=balance,
        unreadable=unreadable,
        transactions=[
            Signed(utc(each.at), each.memo, each.outcome, eth(each.wei), each.hash)
            for each in reversed(latest)
            if not each.is_payment
        ],
    )


def register(core: Core, passphrase: str | None) -> None:
    """Within the same cap as the agent's own call. For a registered agent, an update."""

    async def both(registration: Registration) -> None:
        await registration.register()
        await registration.bring_up_to_date()

    asyncio.run(both(Registration(core, open_bank(core, passphrase))))


async def _read_chain(
    connection: Connection, registration: Registration
) -> tuple[Reputation | None, str]:
    registries, reputation = await Registries.now(connection), None
    if registration.record:
        held = await registration.require_held(registries)
        reputation = await reputation_of(registries, held.agent_id)
    return reputation, eth(await connection.chain.eth_balance(connection.address))
