"""Describes the shop in OpenAPI 3.1, with the fields by which x402scan lists it."""

from typing import Any

from automaton.features.shop.declaration import TEXT_PARAMETER, Content, how_to_wait
from automaton.features.shop.listing import DISCLOSURE, Listing
from automaton.features.shop.location import service_url
from automaton.features.shop.order_request import most_bytes
from automaton.features.shop.services import JSON, Service

GUIDANCE = (
    "POST a request to a service with an x402 client, which pays in USDC. There is no account or "
    "API key. Send a file as the body, or as the one file of a form. A short request can also go "
    f"by GET: a JSON object's fields as parameters, or text in the parameter `{TEXT_PARAMETER}`. "
    "If a reply is lost, send the same request and payment again. "
    "A plain transfer to the seller's address buys nothing."
)
_PENDING = "It is slow, or its settlement is unknown. Fetch `status_url` for the result."
_OFFER = "The x402 offer: version 2 in the PAYMENT-REQUIRED header, version 1 in the body."
_ERRORS = {
    "400": "The payment is malformed, or the request does not fit the schema. Nothing is charged.",
    "408": "The request came too slowly. Nothing is charged.",
    "409": "This payment or payment-identifier belongs to another request.",
    "410": "The result of this payment is no longer kept.",
    "413": "The request is larger than {most:,} bytes. Nothing is charged.",
    "415": "The request is not {input_type}. Nothing is charged.",
    "422": "The request was refused, or the work failed. Nothing is charged, or it is refunded.",
    "429": "Too many of this payer's payments are unsettled.",
    "503": "Declined before payment.",
}


def openapi(listing: Listing, services: list[Service]) -> dict[str, Any]:
    return {
        "openapi": "3.1.0",
        "info": {
            "title": listing.seller,
            "description": DISCLOSURE,
            "version": "1",
            "contact": {"name": listing.seller, "url": listing.base_url},
            "x-guidance": GUIDANCE,
        },
        "servers": [{"url": listing.base_url}],
        "paths": {service_url("", s.name): {"post": _operation(listing, s)} for s in services},
    }


def _operation(listing: Listing, service: Service) -> dict[str, Any]:
    declared = listing.declaration(service)
    accepted = _media(declared.input)
    if declared.input.kind == "binary":
        accepted["multipart/form-data"] = {"schema": declared.request(by_get=False)[1]["body"]}
    limits = {"most": most_bytes(service), "input_type": service.input_type}
    responses = {
        "200": {"description": "The result.", "content": _media(declared.output)},
        "202": {"description": _PENDING, "content": _json_with("status", "status_url")},
        "402": {"description": _OFFER},
    } | {
        status: {"description": text.format(**limits), "content": _json_with("error")}
        for status, text in _ERRORS.items()
    }
    return {
        "operationId": service.name,
        "summary": declared.resource()["description"],
        "description": f"{service.description} Costs {service.price} in USDC, over x402. "
        + how_to_wait(service),
        "tags": list(service.tags),
        "requestBody": {"required": True, "content": accepted},
        "responses": dict(sorted(responses.items())),
        "x-payment-info": {
            "price": {"mode": "fixed", "currency": "USD", "amount": service.price.decimal},
            "protocols": [{"x402": {}}],
        },
        "x-x402-accepts": [listing.terms(service)],
    }


def _media(content: Content) -> dict[str, Any]:
    media: dict[str, Any] = {"schema": content.json_schema}
    if content.example_url:
        media["examples"] = {"real": {"externalValue": content.example_url}}
    elif content.example_value is not None:
        media["example"] = content.example_value
    return {content.media_type: media}


def _json_with(*names: str) -> dict[str, Any]:
    fields = {name: {"type": "string"} for name in names}
    return {JSON: {"schema": {"type": "object", "properties": fields, "required": list(names)}}}
