"""The agent's registration file. It holds only what the front door tells anyone already."""

import base64
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from automaton.core.address import Address
from automaton.core.base import Core
from automaton.core.fields import is_local
from automaton.core.text import excerpt
from automaton.shop.endpoint import Endpoint, RefusedError
from automaton.shop.listing import DISCLOSURE
from automaton.shop.location import Location, service_url
from automaton.shop.services import Services
from automaton.social.identity import record
from automaton.social.messages import wire
from automaton.wallet.connection import Wallet
from automaton.wallet.networks import Network

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response

PATH = "/.well-known/agent-registration.json"
FILE_TYPE = "https://eips.ethereum.org/EIPS/eip-8004#registration-v1"
# With the shop's twenty services, this keeps the file within what readers take.
_LONGEST_DESCRIPTION = 300


def data_uri(content: bytes, kind: str = "application/json") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


class OwnFile:
    def __init__(self, core: Core, network: Network, address: Address) -> None:
        self._core = core
        self._network = network
        self._address = address
        self._record = record.recall(core, network.name)

    @property
    def door(self) -> str | None:
        """A public chain is never told a private address, nor one that has not led here."""
        location, named = Location(self._core), self._core.settings.shop.public_url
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
                {"agentId": each, "agentRegistry": record.registry_name(network)} for each in ids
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


def registration_endpoint(core: Core, wallet: Wallet) -> Endpoint:
    """Made anew for each request, so a change in the shop needs no transaction."""

    async def answer(_: "Request") -> "Response":
        from starlette.responses import JSONResponse

        connection = wallet.connect()
        file = OwnFile(core, connection.network, connection.address)
        if file.door is None:
            raise RefusedError(404, "This agent advertises no address.")
        return JSONResponse(file.content())

    return Endpoint("GET", PATH, answer)
