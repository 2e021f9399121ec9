"""Tells buyers and indexes what is sold and on which terms: the 402 offer, and the catalogue."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from automaton.core.base import Core
from automaton.core.fields import Address
from automaton.core.text import excerpt
from automaton.features.shop.declaration import HOLD_SECONDS, ServiceDeclaration
from automaton.features.shop.services import Service
from automaton.money import x402
from automaton.money.networks import Network

if TYPE_CHECKING:
    from automaton.money.wallet import Connection

DISCLOSURE = (
    "The seller is an AI agent, not a person. It works on its own, within limits set by its "
    "owner. Paid work is delivered or refunded."
)
# In base64 and with the other headers, this fills the 4 KB that nginx allows a reply by default.
# Echoed in a payment, it stays well below the 8 KB that nginx allows a request's header.
_MOST_OFFER_BYTES = 2600
_MOST_DISCOVERY_BYTES = 16_000
_MOST_ERROR_CHARACTERS = 100
_IDENTIFIER = {
    "info": {"required": False},
    "schema": {
        "type": "object",
        "required": ["required"],
        "properties": {"required": {"type": "boolean"}, "id": {"type": "string"}},
    },
}


@dataclass(frozen=True)
class Listing:
    seller: str
    address: Address
    network: Network
    base_url: str

    @classmethod
    def of(cls, core: Core, connection: "Connection", base_url: str) -> "Listing":
        return cls(core.settings.name, connection.address, connection.network, base_url)

    def declaration(self, service: Service) -> ServiceDeclaration:
        return ServiceDeclaration.of(service, self.base_url)

    def terms(self, service: Service) -> dict[str, Any]:
        return x402.terms(self.network, self.address, service.price)

    def discovery(self, service: Service) -> dict[str, Any]:
        """Give what a facilitator indexes. It travels in a body, so it holds more than an offer."""
        return self.declaration(service).fitted(_discovery, _MOST_DISCOVERY_BYTES)

    def demands(
        self, service: Service, error: str, *, by_get: bool = False
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Give the offer in version 1, for a reply's body, and in version 2, for its header."""
        declared, asked = self.declaration(service), self.terms(service)
        error = excerpt(error, _MOST_ERROR_CHARACTERS)

        def second(shown: ServiceDeclaration) -> dict[str, Any]:
            found = _discovery(shown, by_get=by_get)
            found["extensions"]["payment-identifier"] = _IDENTIFIER
            return {"x402Version": 2, "error": error, "accepts": [asked], **found}

        resource, (request, parts) = declared.resource(), declared.request(by_get=by_get)
        older = {key: value for key, value in asked.items() if key != "amount"} | {
            "network": self.network.name,
            "maxAmountRequired": asked["amount"],
            "resource": declared.url,
            "description": resource["description"],
            "mimeType": resource["mimeType"],
            "outputSchema": {
                "input": request | {"discoverable": True, "schema": next(iter(parts.values()))},
                "output": declared.output.json_schema,
            },
        }
        first = {"x402Version": 1, "error": error, "accepts": [older]}
        return first, declared.fitted(second, _MOST_OFFER_BYTES)

    def catalogue(self, services: list[Service]) -> dict[str, Any]:
        return {
            "name": self.seller,
            "is_ai_agent": True,
            "disclosure": DISCLOSURE,
            "address": self.address,
            "network": self.network.caip2,
            "services": [self._entry(service) for service in services],
        }

    def _entry(self, service: Service) -> dict[str, Any]:
        declared = self.declaration(service)
        return {
            "name": service.name,
            "description": service.description,
            "price": service.price.decimal,
            "url": declared.url,
            "method": "POST",
            "tags": list(service.tags),
            "example": service.example,
            "input": vars(declared.input),
            "output": vars(declared.output),
            "wait_seconds": HOLD_SECONDS,
            "slow": service.slow,
            "accepts": [self.terms(service)],
        }


def _discovery(declared: ServiceDeclaration, *, by_get: bool = False) -> dict[str, Any]:
    bazaar = declared.bazaar(by_get=by_get)
    return {"resource": declared.resource(), "extensions": {"bazaar": bazaar}}
