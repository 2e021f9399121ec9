"""Registers the agent once, serves its registration file, and keeps the chain pointing at it."""

import base64
from collections.abc import Sequence
from contextlib import suppress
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
from automaton.plugins.erc8004.identities import Identities, IdentityRecord
from automaton.plugins.erc8004.registries import (
    REGISTER,
    SET_AGENT_URI,
    Registries,
    identities_minted,
    registry_name,
)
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


class OwnRegistrationFile:
    def __init__(
        self, core: Core, network: Network, address: Address, record: IdentityRecord | None
    ) -> None:
        self._core = core
        self._network = network
        self._address = address
        self._record = record

    @property
    def base_url(self) -> str | None:
        """Give the URL to advertise: on a public chain, only a public one that has led here."""
        location, named = Location(self._core), SHOP.of(self._core.settings).public_url
        if named and self._record and self._record.uri == named + PATH:
            # It has led here. Each outage of the proxy would otherwise cost gas twice.
            return named
        if self._network.is_local:
            return location.url
        proven = location.public_url
        return proven if proven and not is_local(proven) else None

    def uri(self) -> str:
        """Give the file's address. With no URL to serve it at, that holds the file itself."""
        return self.base_url + PATH if self.base_url else data_uri(to_json(self.content()))

    def content(self) -> dict[str, Any]:
        base_url, network = self.base_url, self._network
        sales = self._sales(base_url) if base_url else []
        wallet = {"name": "agentWallet", "endpoint": f"{network.caip2}:{self._address}"}
        ids = [self._record.agent_id] if self._record else []
        offer = f"Sells {', '.join(sale['title'] for sale in sales)} for USDC, over x402."
        return {
            "type": FILE_TYPE,
            "name": self._core.settings.name,
            "description": f"{offer} {DISCLOSURE}" if sales else "An AI agent, not a person.",
            "image": self._image(),
            "services": [*sales, *(self._endpoints(base_url) if base_url else ()), wallet],
            "x402Support": bool(sales),
            "active": True,
            "registrations": [{"agentId": n, "agentRegistry": registry_name(network)} for n in ids],
            "supportedTrust": ["reputation"],
        }

    def _sales(self, base_url: str) -> list[dict[str, str]]:
        return [
            {
                "name": "x402",
                "endpoint": service_url(base_url, service.name),
                "version": "2",
                "method": "POST",
                "title": service.name,
                "description": excerpt(service.description, _LONGEST_DESCRIPTION),
                "price": service.price.decimal,
            }
            for service in Services(self._core.database).on_sale()
        ]

    def _endpoints(self, base_url: str) -> list[dict[str, str]]:
        return [
            {"name": "web", "endpoint": f"{base_url}/"},
            {"name": "messages", "endpoint": base_url + wire.PATH},
        ]

    def _image(self) -> str:
        """Draw a dot in a colour taken from the address, since explorers expect an image."""
        dot = f'<circle cx="1" cy="1" r="1" fill="#{self._address[2:8]}"/>'
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2">{dot}</svg>'
        return data_uri(svg.encode(), "image/svg+xml")


class Registration:
    """Keeps the agent's entry on the network that the settings name when this is made."""

    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._connection = bank.wallet.connect()
        self._network = self._connection.network.name
        self._calls = RegistryCalls(core, bank)
        self._identities = Identities(core.database)

    @property
    def record(self) -> IdentityRecord | None:
        return self._identities.on(self._network)

    @property
    def file(self) -> OwnRegistrationFile:
        connection = self._connection
        return OwnRegistrationFile(self._core, connection.network, connection.address, self.record)

    async def register(self) -> tuple[IdentityRecord, bool]:
        """Find the agent's identity or register one, and say whether it is new."""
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
        call = REGISTER(self.file.uri())
        await self._calls.send(self._connection, call, _REGISTER)
        if found := await self._adopt_mined():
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
        """Point the chain at the current file, and say whether that took a transaction."""
        registries = await Registries.now(self._connection)
        known, wanted = await self.require_held(registries), self.file.uri()
        stale = await registries.uri_of(known.agent_id) != wanted
        if stale:
            self._forget_mined_change()
            call = SET_AGENT_URI(known.agent_id, wanted)
            await self._calls.send(self._connection, call, _REPOINT)
            # That may have been an earlier change, which was still open.
            wanted = await (await Registries.now(self._connection)).uri_of(known.agent_id)
        self._identities.note_uri(self._network, wanted)
        self._core.notices.clear(_NOTICE)
        return stale

    async def poll(self) -> None:
        """Resend what is open and follow a change. With neither, it asks the chain nothing."""
        if unsettled := self._calls.open(self._network):
            await self._calls.resend(self._connection)
        known = self.record or await self._adopt_mined()
        if known and known.uri != self.file.uri() and not unsettled:
            await self._follow_change(known)

    async def _follow_change(self, known: IdentityRecord) -> None:
        """Update the entry, once an hour at most, whatever comes of it."""
        core = self._core
        resting = core.clock.now() < known.update_tried_at + HOUR
        if resting or core.switch.position is not Control.ACTIVE:
            return
        if SHOP.of(core.settings).public_url and not Location(core).public_url:
            return  # A new address is about to be probed, and is worth waiting for.
        self._identities.note_update_tried(self._network, core.clock.now())
        try:
            await self.bring_up_to_date()
        except AutomatonError as error:
            text = f"The agent's entry in the identity registry is out of date. {error}"
            core.notices.tell(NoticeKind.FAULT, text, dedupe_key=_NOTICE)

    async def _adopt_mined(self) -> IdentityRecord | None:
        signed = self._calls.transactions.standing(self._network, _REGISTER.idempotency_key)
        if signed is None or signed.outcome is not TransactionOutcome.MINED:
            return None
        receipt = await self._connection.chain.receipt(signed.hash)
        if receipt is None:
            return None
        block = receipt.block
        minted = await identities_minted(self._connection, self._connection.address, block, block)
        return await self._adopt(await Registries.now(self._connection), max(minted, default=None))

    async def _adopt(self, registries: Registries, agent_id: int | None) -> IdentityRecord | None:
        if agent_id is None:
            return None
        uri = await registries.uri_of(agent_id)
        found = IdentityRecord(self._network, agent_id, uri, self._core.clock.now())
        with self._core.database.transaction():
            if self.record is None:
                self._identities.keep(found)
                self._core.audit.record("identity", f"agent {agent_id} on {self._network}")
        return self.record

    async def _is_held(self, registries: Registries, known: IdentityRecord) -> bool:
        """Say whether it is still ours: the owner may have given it away, or reset the chain."""
        if self._core.clock.now() < known.registered_at + LONGEST_LAG_SECONDS:
            return True
        return await registries.owner_of(known.agent_id) == self._connection.address

    def _forget(self) -> None:
        with self._core.database.transaction():
            self._identities.forget(self._network)
            self._calls.transactions.forget(self._network, _REGISTER.idempotency_key)

    def _forget_mined_change(self) -> None:
        transactions = self._calls.transactions
        earlier = transactions.standing(self._network, _REPOINT.idempotency_key)
        if earlier and earlier.outcome is TransactionOutcome.MINED:
            transactions.forget(self._network, _REPOINT.idempotency_key)


class PublicIdentity(Component):
    def tasks(self) -> Sequence[Task]:
        return [Task("identity", lambda _: self._poll())]

    def routes(self) -> Sequence[Route]:
        return [Route("GET", PATH, self._serve_file)]

    async def _poll(self) -> None:
        if self.core.settings.network != "none":
            # The chain's own task reports a node that is down.
            with suppress(ChainError):
                await Registration(self.core, self.kernel.resources.bank).poll()

    async def _serve_file(self, _: "Request") -> "Response":
        """Make the file anew for each request, so that a change in the shop costs no gas."""
        from starlette.responses import JSONResponse

        file = Registration(self.core, self.kernel.resources.bank).file
        if file.base_url is None:
            raise RequestRefusedError(404, "This agent advertises no address.")
        return JSONResponse(file.content())
