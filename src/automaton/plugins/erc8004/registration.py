"""Registers the agent once, serves its registration file, and keeps the chain pointing at it."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from automaton.agent.component import Component
from automaton.agent.heartbeat import Task
from automaton.core.base import Core
from automaton.core.clock import HOUR
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address, is_local
from automaton.core.notices import NoticeKind
from automaton.core.routes import RequestRefusedError, Route
from automaton.core.switch import Control
from automaton.core.text import excerpt
from automaton.features.messages.public import wire
from automaton.features.shop.public import DISCLOSURE, SHOP, Location, Services, service_url
from automaton.money.bank import Bank
from automaton.money.gas import LONGEST_LAG_SECONDS, Purpose, TransactionOutcome
from automaton.money.networks import ChainError, Network
from automaton.money.wallet import Wallet
from automaton.plugins.erc8004 import registries as erc8004_registries
from automaton.plugins.erc8004.registries import IdentityRecord, Registries
from automaton.plugins.erc8004.transactions import RegistryCalls

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response


PATH = "/.well-known/agent-registration.json"
FILE_TYPE = "https://eips.ethereum.org/EIPS/eip-8004#registration-v1"
# With the shop's twenty services, this keeps the file within what readers take.
_LONGEST_DESCRIPTION = 300

_REGISTER = Purpose("register", "Register the agent")
_REPOINT = Purpose("repoint", "Change the address of the registration file")
_NOTICE = "identity"


def data_uri(content: bytes, kind: str = "application/json") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


class OwnFile:
    def __init__(self, core: Core, network: Network, address: Address) -> None:
        self._core = core
        self._network = network
        self._address = address
        self._record = erc8004_registries.recall(core, network.name)

    @property
    def door(self) -> str | None:
        """A public chain is never told a private address, nor one that has not led here."""
        location, named = Location(self._core), SHOP.of(self._core.settings).public_url
        if named and self._record and self._record.uri == named + PATH:
            # It has led here. Each outage of the proxy would otherwise cost gas twice.
            return named
        if self._network.is_local:
            return location.url
        proven = location.public_url
        return proven if proven and not is_local(proven) else None

    def uri(self) -> str:
        """With no door to serve it, the file itself goes on the chain."""
        return self.door + PATH if self.door else data_uri(to_json(self.content()))

    def content(self) -> dict[str, Any]:
        door, network = self.door, self._network
        sales = self._sales(door) if door else []
        wallet = {"name": "agentWallet", "endpoint": f"{network.caip2}:{self._address}"}
        ids = [self._record.agent_id] if self._record else []
        offer = f"Sells {', '.join(sale['title'] for sale in sales)} for USDC, over x402."
        return {
            "type": FILE_TYPE,
            "name": self._core.settings.name,
            "description": f"{offer} {DISCLOSURE}" if sales else "An AI agent, not a person.",
            "image": self._image(),
            "services": [*sales, *(self._entrances(door) if door else ()), wallet],
            "x402Support": bool(sales),
            "active": True,
            "registrations": [
                {"agentId": each, "agentRegistry": erc8004_registries.registry_name(network)}
                for each in ids
            ],
            "supportedTrust": ["reputation"],
        }

    def _sales(self, door: str) -> list[dict[str, str]]:
        return [
            {
                "name": "x402",
                "endpoint": service_url(door, service.name),
                "version": "2",
                "method": "POST",
                "title": service.name,
                "description": excerpt(service.description, _LONGEST_DESCRIPTION),
                "price": service.price.decimal,
            }
            for service in Services(self._core.database).on_sale()
        ]

    def _entrances(self, door: str) -> list[dict[str, str]]:
        return [
            {"name": "web", "endpoint": f"{door}/"},
            {"name": "messages", "endpoint": door + wire.PATH},
        ]

    def _image(self) -> str:
        """Explorers expect one: a dot, in a colour taken from the address."""
        dot = f'<circle cx="1" cy="1" r="1" fill="#{self._address[2:8]}"/>'
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2">{dot}</svg>'
        return data_uri(svg.encode(), "image/svg+xml")


def registration_route(core: Core, wallet: Wallet) -> Route:
    """Made anew for each request, so a change in the shop needs no transaction."""

    async def answer(_: "Request") -> "Response":
        from starlette.responses import JSONResponse

        connection = wallet.connect()
        file = OwnFile(core, connection.network, connection.address)
        if file.door is None:
            raise RequestRefusedError(404, "This agent advertises no address.")
        return JSONResponse(file.content())

    return Route("GET", PATH, answer)


class Registration:
    """On the network that the settings name when it is made."""

    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._connection = bank.wallet.connect()
        self._network = self._connection.network.name
        self._calls = RegistryCalls(core, bank)

    @property
    def record(self) -> IdentityRecord | None:
        return erc8004_registries.recall(self._core, self._network)

    @property
    def file(self) -> OwnFile:
        return OwnFile(self._core, self._connection.network, self._connection.address)

    async def register(self) -> tuple[IdentityRecord, bool]:
        """Also says whether the identity is new."""
        registries = await Registries.now(self._connection)
        if known := self.record:
            if await self._is_held(registries, known):
                return known, False
            self._forget()
        if not self._calls.transactions.standing(self._network, _REGISTER.idempotency_key):
            # The home may be a backup from before the registration.
            earlier = await registries.identity_of(self._connection.address)
            if found := await self._adopt(registries, earlier):
                return found, False
        call = erc8004_registries.REGISTER(self.file.uri())
        await self._calls.send(self._connection, call, _REGISTER)
        if found := await self._take_in_registration():
            return found, True
        raise AutomatonError("The registration is mined, but its id cannot be read yet. Ask again.")

    async def require_held(self, registries: Registries) -> IdentityRecord:
        if (known := self.record) is None:
            raise AutomatonError("This agent is not registered. Call register_erc8004 first.")
        if not await self._is_held(registries, known):
            raise AutomatonError(
                f"Agent {known.agent_id} is no longer this wallet's. Register anew."
            )
        return known

    async def bring_up_to_date(self) -> bool:
        """Says whether that took a transaction."""
        registries = await Registries.now(self._connection)
        known, wanted = await self.require_held(registries), self.file.uri()
        stale = await registries.uri_of(known.agent_id) != wanted
        if stale:
            self._conclude_earlier_change()
            call = erc8004_registries.SET_AGENT_URI(known.agent_id, wanted)
            await self._calls.send(self._connection, call, _REPOINT)
            # That may have been an earlier change, which was still open.
            wanted = await (await Registries.now(self._connection)).uri_of(known.agent_id)
        erc8004_registries.keep(self._core, self._network, replace(known, uri=wanted))
        self._core.notices.clear(_NOTICE)
        return stale

    async def poll(self) -> None:
        """With nothing open and nothing changed, this asks the chain nothing."""
        if unsettled := self._calls.open(self._network):
            await self._calls.resend(self._connection)
        known = self.record or await self._take_in_registration()
        if known and known.uri != self.file.uri() and not unsettled:
            await self._follow_change()

    async def _follow_change(self) -> None:
        """Once an hour at most, whatever comes of it."""
        core, key = self._core, f"identity:{self._network}:followed_at"
        resting = core.clock.now() < (core.database.recall(key) or 0) + HOUR
        if resting or core.switch.position is not Control.ACTIVE:
            return
        if SHOP.of(core.settings).public_url and not Location(core).public_url:
            return  # A new address is about to be probed, and is worth waiting for.
        core.database.keep(key, core.clock.now())
        try:
            await self.bring_up_to_date()
        except AutomatonError as error:
            text = f"The agent's entry in the identity registry is out of date. {error}"
            core.notices.tell(NoticeKind.FAULT, text, dedupe_key=_NOTICE)

    async def _take_in_registration(self) -> IdentityRecord | None:
        signed = self._calls.transactions.standing(self._network, _REGISTER.idempotency_key)
        if signed is None or signed.outcome is not TransactionOutcome.MINED:
            return None
        receipt = await self._connection.chain.receipt(signed.hash)
        if receipt is None:
            return None
        block = receipt.block
        minted = await erc8004_registries.identities_minted(
            self._connection, self._connection.address, block, block
        )
        return await self._adopt(await Registries.now(self._connection), max(minted, default=None))

    async def _adopt(self, registries: Registries, agent_id: int | None) -> IdentityRecord | None:
        if agent_id is None:
            return None
        found = IdentityRecord(agent_id, await registries.uri_of(agent_id), self._core.clock.now())
        with self._core.database.transaction():
            if self.record is None:
                erc8004_registries.keep(self._core, self._network, found)
                self._core.audit.record("identity", f"agent {agent_id} on {self._network}")
        return self.record

    async def _is_held(self, registries: Registries, known: IdentityRecord) -> bool:
        """The owner may have given it away, or started an empty practice chain."""
        if self._core.clock.now() < known.registered_at + LONGEST_LAG_SECONDS:
            return True
        return await registries.owner_of(known.agent_id) == self._connection.address

    def _forget(self) -> None:
        with self._core.database.transaction():
            erc8004_registries.keep(self._core, self._network, None)
            self._calls.transactions.forget(self._network, _REGISTER.idempotency_key)

    def _conclude_earlier_change(self) -> None:
        transactions = self._calls.transactions
        earlier = transactions.standing(self._network, _REPOINT.idempotency_key)
        if earlier and earlier.outcome is TransactionOutcome.MINED:
            transactions.forget(self._network, _REPOINT.idempotency_key)


def identity_task(core: Core, bank: Bank) -> Task:
    async def run(_: object) -> None:
        if core.settings.network != "none":
            # The chain's own task reports a node that is down.
            with suppress(ChainError):
                await Registration(core, bank).poll()

    return Task("identity", run)


class PublicIdentity(Component):
    def tasks(self) -> Sequence[Task]:
        return [identity_task(self.core, self.kernel.resources.bank)]

    def routes(self) -> Sequence[Route]:
        return [registration_route(self.core, self.kernel.resources.bank.wallet)]
