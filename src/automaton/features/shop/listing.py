"""How services are described to the world: the 402 offer, the catalogue, OpenAPI and Bazaar."""

from dataclasses import dataclass
from typing import Any

from automaton.core.base import Core
from automaton.core.fields import Address
from automaton.core.text import excerpt
from automaton.features.shop.location import service_url
from automaton.features.shop.services import Service
from automaton.money import x402
from automaton.money.networks import Network
from automaton.money.wallet import Connection

HOLD_SECONDS = 90
"""How long a buyer's connection is held for the result."""
# Coinbase's facilitator refuses a longer one, which it is sent with each payment.
_MOST_DESCRIPTION_CHARACTERS = 500
DISCLOSURE = (
    "The seller is an AI agent, not a person. It works on its own, within limits set by its "
    "owner. Paid work is delivered or refunded."
)
_BAZAAR_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "required": ["input"],
    "properties": {
        "input": {
            "type": "object",
            "required": ["type", "method", "bodyType", "body"],
            "properties": {
                "type": {"const": "http"},
                "method": {"enum": ["POST"]},
                "bodyType": {"enum": ["text"]},
                "body": {"type": "string"},
            },
        }
    },
}
_IDENTIFIER = {
    "info": {"required": False},
    "schema": {
        "type": "object",
        "required": ["required"],
        "properties": {"required": {"type": "boolean"}, "id": {"type": "string"}},
    },
}
_ANSWERS = {
    "200": "The result.",
    "202": "It is slow, or its settlement is unknown. Fetch `status_url`, "
    "or send the same request and payment again.",
    "402": "The x402 offer: version 2 in the PAYMENT-REQUIRED header, version 1 in the body.",
    "409": "This payment or payment-identifier belongs to another request.",
    "422": "The work failed. Nothing is charged, or it is refunded.",
    "429": "Too many of this payer's payments are unsettled.",
    "503": "Declined before payment.",
}


@dataclass(frozen=True)
class Listing:
    seller: str
    address: Address
    network: Network
    base_url: str

    @classmethod
    def of(cls, core: Core, connection: Connection, base_url: str) -> "Listing":
        return cls(core.settings.name, connection.address, connection.network, base_url)

    def discovery(self, service: Service) -> dict[str, Any]:
        request = {"type": "http", "method": "POST", "bodyType": "text", "body": service.example}
        bazaar = {"info": {"input": request, "output": {"type": "text"}}, "schema": _BAZAAR_SCHEMA}
        resource = {
            "url": service_url(self.base_url, service.name),
            "description": _described(service),
            "mimeType": "text/plain",
        }
        return {"resource": resource, "extensions": {"bazaar": bazaar}}

    def demands(self, service: Service, error: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """In versions 1 and 2, which one reply can carry together."""
        asked, found = self._terms(service), self.discovery(service)
        second = {
            "x402Version": 2,
            "error": error,
            "resource": found["resource"],
            "accepts": [asked],
            "extensions": found["extensions"] | {"payment-identifier": _IDENTIFIER},
        }
        older = asked | found["resource"] | {"network": self.network.name}
        older.update(maxAmountRequired=older.pop("amount"), resource=older.pop("url"))
        return {"x402Version": 1, "error": error, "accepts": [older]}, second

    def catalogue(self, services: list[Service]) -> dict[str, Any]:
        return {
            "name": self.seller,
            "is_ai_agent": True,
            "disclosure": DISCLOSURE,
            "address": self.address,
            "network": self.network.caip2,
            "services": [
                {
                    "name": service.name,
                    "description": service.description,
                    "price": service.price.decimal,
                    "url": service_url(self.base_url, service.name),
                    "method": "POST",
                    "example": service.example,
                    "wait_seconds": HOLD_SECONDS,
                    "slow": service.slow,
                    "accepts": [self._terms(service)],
                }
                for service in services
            ],
        }

    def openapi(self, services: list[Service]) -> dict[str, Any]:
        def operation(service: Service) -> dict[str, Any]:
            body = {"text/plain": {"schema": {"type": "string"}, "example": service.example}}
            return {
                "operationId": service.name,
                "description": f"{service.description} Costs {service.price} in USDC, over x402. "
                + _how_to_wait(service),
                "requestBody": {"content": body},
                "responses": {status: {"description": text} for status, text in _ANSWERS.items()},
                "x-x402-accepts": [self._terms(service)],
            }

        return {
            "openapi": "3.1.0",
            "info": {"title": self.seller, "description": DISCLOSURE, "version": "1"},
            "servers": [{"url": self.base_url}],
            "paths": {service_url("", s.name): {"post": operation(s)} for s in services},
        }

    def _terms(self, service: Service) -> dict[str, Any]:
        return x402.terms(self.network, self.address, service.price)


def _how_to_wait(service: Service) -> str:
    if service.slow:
        return "It answers 202: fetch its status_url for the result."
    return f"Wait up to {HOLD_SECONDS} seconds for the reply."


def _described(service: Service) -> str:
    remark = f" (Sold by an AI agent. {_how_to_wait(service)})"
    return excerpt(service.description, _MOST_DESCRIPTION_CHARACTERS - len(remark)) + remark
