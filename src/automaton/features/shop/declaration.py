"""Declares a service's request and result as x402's Bazaar extension, within a size."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic_core import from_json, to_json

from automaton.core.text import excerpt
from automaton.features.shop import formats
from automaton.features.shop.location import service_url
from automaton.features.shop.services import JSON, TEXT, Schema, Service, Side

HOLD_SECONDS = 90
"""How long a buyer's connection is held for the result."""
TEXT_PARAMETER = "input"
"""Holds a text request that is sent by GET."""
# Coinbase's facilitator refuses a longer one, which it is sent with each payment.
_MOST_DESCRIPTION_CHARACTERS = 500
_BRIEF_DESCRIPTION_CHARACTERS = 80
_MOST_NAME_CHARACTERS = 32
# Escaped, it must fit a proxy's request line.
_MOST_QUERY_BYTES = 2000


@dataclass(frozen=True)
class Content:
    """Describes one side of a service: its request, or its result."""

    media_type: str
    schema: Schema | None
    example: str
    example_url: str | None
    """Where the example is, if it is a file."""

    @property
    def kind(self) -> Literal["json", "text", "binary"]:
        if formats.is_json(self.media_type):
            return "json"
        return "text" if formats.is_text(self.media_type) else "binary"

    @property
    def example_value(self) -> Any:
        """Give the example as it stands in a JSON document, or None."""
        return _parsed(self.example) if self.kind == "json" else self.example or None

    @property
    def json_schema(self) -> Schema:
        if self.kind == "json":
            types: dict[type, Schema] = {dict: {"type": "object"}, list: {"type": "array"}}
            return self.schema or types.get(type(self.example_value), {})
        binary = {"format": "binary"} if self.kind == "binary" else {}
        return {"type": "string", **binary, "contentMediaType": self.media_type}


@dataclass(frozen=True)
class ServiceDeclaration:
    name: str
    url: str
    description: str
    remark: str
    """Follows the description, however short that is cut."""
    tags: Sequence[str]
    input: Content
    output: Content

    @classmethod
    def of(cls, service: Service, base_url: str) -> "ServiceDeclaration":
        url = service_url(base_url, service.name)
        files = {side: example_url(url, side) for side in service.example_files}
        printed_json = isinstance(_parsed(service.example_output), dict | list)
        output_type = service.output_type or (JSON if printed_json else TEXT)
        return cls(
            service.name,
            url,
            service.description,
            f"(Sold by an AI agent. {how_to_wait(service)})",
            service.tags,
            Content(service.input_type, service.input_schema, service.example, files.get("input")),
            Content(
                output_type, service.output_schema, service.example_output, files.get("output")
            ),
        )

    @property
    def query(self) -> dict[str, Any] | None:
        """Give the example as the parameters of a GET, or None if they cannot carry it."""
        sent = self.input
        if sent.kind == "binary" or sent.example_url:
            return None
        if len(sent.example.encode()) > _MOST_QUERY_BYTES:
            return None
        if sent.kind == "text":
            return {TEXT_PARAMETER: sent.example}
        example, named = sent.example_value, sent.json_schema.get("properties", {})
        if not isinstance(example, dict) or sent.json_schema.get("type", "object") != "object":
            return None
        return example if all(_fits_query(v, named.get(k)) for k, v in example.items()) else None

    def resource(self) -> dict[str, Any]:
        room = _MOST_DESCRIPTION_CHARACTERS - len(self.remark) - 1
        return {
            "url": self.url,
            "description": f"{excerpt(self.description, room)} {self.remark}",
            "mimeType": self.output.media_type,
            "serviceName": self.name[:_MOST_NAME_CHARACTERS],
            **({"tags": list(self.tags)} if self.tags else {}),
        }

    def request(self, *, by_get: bool) -> tuple[dict[str, Any], dict[str, Schema]]:
        """Give a request that works, and the schema of the part that a buyer fills in."""
        sent, schema = self.input, self.input.json_schema
        if by_get and (query := self.query) is not None:
            if sent.kind == "text":
                schema = _object_of({TEXT_PARAMETER: schema})
            return {"type": "http", "method": "GET", "queryParams": query}, {"queryParams": schema}
        body_type, body = str(sent.kind), sent.example_value
        hint = {"description": f"An example: {sent.example_url}"} if sent.example_url else {}
        if sent.kind == "binary":
            upload = schema | {"description": "Upload the file itself, not its address."}
            body_type, body = "form-data", {"file": sent.example_url or ""}
            schema = _object_of({"file": upload})
        elif sent.kind == "text":
            body, schema = sent.example, schema | hint
        elif body is None:
            # An index reads a missing example as {}, and drops a listing whose schema forbids that.
            body, schema = {}, _not_binding(schema) | hint
        posted = {"type": "http", "method": "POST", "bodyType": body_type, "body": body}
        return posted, {"body": schema}

    def bazaar(self, *, by_get: bool) -> dict[str, Any]:
        request, parts = self.request(by_get=by_get)
        result: dict[str, Any] = {"type": self.output.kind}
        if self.output.kind == "binary":
            result["format"] = self.output.media_type
        if (example := self.output.example_value) is not None:
            result["example"] = example
        if self.output.example_url:
            result["exampleUrl"] = self.output.example_url
        fixed = {key: {"const": value} for key, value in request.items() if key not in parts}
        sides = {
            "input": _object_of(fixed | parts),
            "output": {"type": "object", "properties": {"example": self.output.json_schema}},
        }
        return {
            "info": {"input": request, "output": result},
            "schema": {
                "$schema": "https://json-schema.org/draft/2020-12/schema",
                "type": "object",
                "properties": sides,
                "required": ["input"],
            },
        }

    def fitted(
        self, build: Callable[["ServiceDeclaration"], dict[str, Any]], most_bytes: int
    ) -> dict[str, Any]:
        """Build a message from as much of this as fits, taking the most useful parts first."""
        if len(to_json(message := build(self))) <= most_bytes:
            return message
        sent, result = self.input, self.output
        elsewhere = example_url(self.url, "input") if sent.example else sent.example_url
        kept = replace(
            self,
            description=excerpt(self.description, _BRIEF_DESCRIPTION_CHARACTERS),
            tags=(),
            input=Content(sent.media_type, None, "", elsewhere),
            output=Content(result.media_type, None, "", None),
        )
        additions: list[Callable[[ServiceDeclaration], ServiceDeclaration]] = [
            lambda d: replace(d, input=replace(sent, schema=None)),
            lambda d: replace(d, input=replace(d.input, schema=_outline(sent.schema))),
            lambda d: replace(d, input=replace(d.input, schema=sent.schema)),
            lambda d: replace(d, description=self.description),
            lambda d: replace(d, tags=self.tags),
            lambda d: replace(d, output=replace(d.output, schema=_outline(result.schema))),
            lambda d: replace(d, output=replace(d.output, schema=result.schema)),
            lambda d: replace(d, output=replace(result, schema=d.output.schema)),
        ]
        message = build(kept)
        for add in additions:
            if len(to_json(larger := build(more := add(kept)))) <= most_bytes:
                kept, message = more, larger
        return message


def example_url(url_of_service: str, side: Side) -> str:
    return f"{url_of_service}/example/{side}"


def how_to_wait(service: Service) -> str:
    if service.slow:
        return "It answers 202: fetch its status_url for the result."
    return f"Wait up to {HOLD_SECONDS} seconds for the reply."


def _parsed(text: str) -> Any:
    """Give the JSON value, or None if it is none or cannot be written out again, like 1e999."""
    with suppress(ValueError):
        json.dumps(value := from_json(text), allow_nan=False)
        return value
    return None


def _object_of(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _fits_query(value: object, schema: Schema | bool | None) -> bool:
    """Say whether a value arrives unchanged. Clients differ in how they write lists and objects."""
    declared = schema.get("type") if isinstance(schema, dict) else None
    if isinstance(value, int | float):
        return declared in ("integer", "number", "boolean")
    return isinstance(value, str)


def _outline(schema: Schema | None) -> Schema | None:
    """Keep only a schema's type and the names and types of its fields."""

    def only(keys: Sequence[str], part: Schema | bool) -> Schema:
        return {key: part[key] for key in keys if key in part} if isinstance(part, dict) else {}

    if not schema:
        return None
    fields = {name: only(["type"], part) for name, part in schema.get("properties", {}).items()}
    return only(["type", "required"], schema) | ({"properties": fields} if fields else {})


def _not_binding(schema: Schema) -> Schema:
    """Give a schema that says as much about the fields, but that {} satisfies."""
    if "properties" not in schema:
        return {"anyOf": [schema, {"const": {}}]}
    required = {"x-required": schema["required"]} if "required" in schema else {}
    return {"type": "object", "properties": schema["properties"], **required}
