"""Declares `identity`."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import YesOption, confirm, fields, table
from automaton.commands.prompts import passphrase_for
from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.core.zones import Zone

if TYPE_CHECKING:
    from automaton.money.bank import Bank
    from automaton.plugins.erc8004.registries import Reputation

_TRANSACTIONS_SHOWN = 10


@dataclass(frozen=True)
class RegistryTransaction:
    at: datetime
    what: str
    outcome: str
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
    reputation: "Reputation | None"
    eth: str | None
    unreadable: str | None
    """Why the two above are missing."""
    transactions: list[RegistryTransaction]


@command("identity")
def identity(
    core: Core,
    register: Annotated[
        bool, typer.Option("--register", help="Register the agent, or update its entry. Costs gas.")
    ] = False,
    yes: YesOption = False,
) -> Shown[IdentityView]:
    """Its public ERC-8004 identity and reputation.

    \b
    Example:
      automaton identity
    """
    import asyncio

    from automaton.money.bank import open_bank

    if register:
        name, network = core.settings.name, core.settings.network
        confirm(f"List {name} in the public registry on {network}, for good?", yes=yes)
        asyncio.run(_register(core, open_bank(core, passphrase_for(core))))
    found = asyncio.run(_look_up(core, open_bank(core)))
    return Shown(found, _as_text(found, core.zone))


async def _register(core: Core, bank: "Bank") -> None:
    """Register the agent or update its entry, within the same cap as its own calls."""
    from automaton.plugins.erc8004.registration import Registration

    registration = Registration(core, bank)
    await registration.register()
    await registration.bring_up_to_date()


async def _look_up(core: Core, bank: "Bank") -> IdentityView:
    """Give what the home knows, and add what the chain says if it can be read."""
    from automaton.money.gas import eth
    from automaton.plugins.erc8004.registration import Registration
    from automaton.plugins.erc8004.registries import Registries, registry_name, reputation_of

    connection, registration = bank.wallet.connect(), Registration(core, bank)
    network, record, file = connection.network, registration.record, registration.file
    try:
        registries, reputation = await Registries.now(connection), None
        if record:
            held = await registration.require_held(registries)
            reputation = await reputation_of(registries, held.agent_id)
        balance, unreadable = eth(await connection.chain.eth_balance(connection.address)), None
    except AutomatonError as error:
        reputation, balance, unreadable = None, None, str(error)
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
            RegistryTransaction(utc(each.at), each.memo, each.outcome, eth(each.wei), each.hash)
            for each in reversed(latest)
            if not each.is_payment
        ],
    )


def _as_text(found: IdentityView, zone: Zone) -> str:
    absent = "not registered; `automaton identity --register` does that"
    place = "on the chain itself" if (found.uri or "").startswith("data:") else found.uri
    stale = "" if found.current else " (out of date)"
    listed = [f"{s.get('title', s['name'])}  {s['endpoint']}" for s in found.file["services"]]
    summary = fields(
        [
            ("Agent", absent if found.agent_id is None else found.agent_id),
            ("Registry", found.registry),
            ("File", place and place + stale),
            ("Lists" if found.uri else "Would list", "\n".join(listed)),
            ("Reputation", found.reputation),
            ("For gas", found.eth and f"{found.eth} ETH"),
            ("Chain", found.unreadable),
        ]
    )
    rows = [
        (zone.second(t.at), t.what, t.outcome, t.gas_eth, t.transaction) for t in found.transactions
    ]
    history = table(("When", "What", "Outcome", "ETH", "Transaction"), rows, empty="")
    return f"{summary}\n\n{history}" if history else summary
