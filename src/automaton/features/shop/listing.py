"""Tells the world where the shop is and what it sells: the 402 offer, the catalogue, OpenAPI."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from automaton.core.base import Core
from automaton.core.fields import Address
from automaton.core.settings import Settings
from automaton.core.text import excerpt
from automaton.features.shop import SHOP
from automaton.features.shop.services import Service
from automaton.money import x402
from automaton.money.networks import Network
from automaton.runtime.hooks import PUBLIC_PORTS

if TYPE_CHECKING:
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


def service_url(base_url: str, name: str) -> str:
    return f"{base_url}/services/{name}"


class Location:
    def __init__(self, core: Core) -> None:
        self._core = core

    @property
    def url(self) -> str:
        return self.public_url or self.local_url

    @property
    def local_url(self) -> str:
        shop = SHOP.of(self._core.settings)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(shop.host, shop.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def port(self) -> int:
        moved_to = None if self.is_pinned else self._core.database.recall("door_port")
        return moved_to or SHOP.of(self._core.settings).port

    @property
    def is_pinned(self) -> bool:
        """Say whether the owner chose the port, or has a proxy that relies on it."""
        shop = SHOP.of(self._core.settings)
        return "port" in shop.model_fields_set or shop.public_url is not None

    def move_to(self, port: int) -> None:
        """Keep this port for good, so that those who learn the address can go on using it."""
        self._core.database.keep("door_port", port)

    @property
    def public_url(self) -> str | None:
        return None if self.proven_at is None else SHOP.of(self._core.settings).public_url

    @property
    def proven_at(self) -> float | None:
        url, at = self._core.database.recall("public_url") or (None, None)
        return at if url == SHOP.of(self._core.settings).public_url else None

    def note_proof(self, url: str, *, leads_here: bool) -> None:
        self._core.database.keep(
            "public_url", [url, self._core.clock.now()] if leads_here else None
        )


@PUBLIC_PORTS
def public_ports(settings: Settings) -> list[int]:
    return [SHOP.of(settings).port]


@dataclass(frozen=True)
class Listing:
    seller: str
    address: Address
    network: Network
    base_url: str

    @classmethod
    def of(cls, core: Core, connection: "Connection", base_url: str) -> "Listing":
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
        """Give the offer in versions 1 and 2, which one reply can carry together."""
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
