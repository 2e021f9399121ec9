"""Reads how a seller says that it is called, from its 402 or from its entry in a Bazaar.

All of it is a stranger's, so any field may be missing, null or of another type.
"""

import re
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from automaton.core.text import excerpt, printable

BODY_METHODS = ("POST", "PUT", "PATCH")
METHODS = ("GET", *BODY_METHODS, "DELETE")
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,40}/[\w.+-]{1,80}", re.ASCII)
_RAW = ("text", "plain", "text/plain", "binary")
_MOST_FIELDS = 30
_MOST_SHOWN_FIELDS = 8
_MOST_NAME_CHARACTERS = 64


def at_path(value: object, *path: str | int) -> Any:
    """Follow keys and indexes into parsed JSON. None where they lead nowhere."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def without_query(url: str) -> str:
    """Give the URL under which a Bazaar lists a request."""
    return re.split("[?#]", url, maxsplit=1)[0]


def one_line(value: object, most: int) -> str:
    """Make a stranger's text short and harmless. What is not text gives none."""
    return excerpt(printable(excerpt(value, most)), most) if isinstance(value, str) else ""


class DeclaredField(BaseModel, frozen=True, defer_build=True):
    name: str
    type: str = ""
    required: bool = False


class Declaration(BaseModel, frozen=True, defer_build=True):
    method: str
    body_type: str | None = None
    """`json`, `text` or `form-data`. None for a method without a body."""
    media_type: str | None = None
    """Of the body, where the seller names one."""
    needs_body: bool = False
    body: tuple[DeclaredField, ...] = ()
    query: tuple[DeclaredField, ...] = ()
    path: tuple[DeclaredField, ...] = ()
    example: str = ""
    output: str = ""

    @classmethod
    def read(cls, source: object) -> "Declaration | None":
        """Read a 402's demand or a Bazaar's entry, of either version."""
        bazaar = at_path(source, "extensions", "bazaar")
        info = at_path(bazaar, "info") or at_path(source, "accepts", 0, "outputSchema")
        given, rules = at_path(info, "input"), at_path(bazaar, "schema", "properties")
        if not isinstance(given, dict) or given.get("type", "http") != "http":
            return None
        method, kind = str(given.get("method")).upper(), str(given.get("bodyType") or "").lower()
        # The SDKs echo the method that they were asked with, also for a route that wants a body.
        if kind and method in ("GET", "NONE"):
            method = "POST"
        if method not in METHODS:
            return None
        schemas = at_path(rules, "input", "properties")
        declared = cls(
            method=method,
            query=_fields(at_path(schemas, "queryParams"), given.get("queryParams")),
            path=_fields(at_path(schemas, "pathParams"), given.get("pathParams")),
            example=_example(given.get("body") or given.get("queryParams")) if bazaar else "",
            output=_output(at_path(info, "output"), at_path(rules, "output", "properties")),
        )
        if method not in BODY_METHODS:
            return declared
        schema = at_path(schemas, "body")
        headers = given["headers"] if isinstance(given.get("headers"), dict) else {}
        named = [value for name, value in headers.items() if name.lower() == "content-type"]
        named.append(at_path(schema, "contentMediaType"))
        media_type = next((each for each in named if _MEDIA_TYPE.fullmatch(str(each))), None)
        is_file = bool(media_type and not re.match("text/|.*json$", media_type))
        body_type = "form-data" if "form" in kind else "text" if kind in _RAW else kind and "json"
        fields = _fields(schema, given.get("body") or given.get("bodyFields"))
        about_the_body = {
            "body_type": body_type or ("json" if fields else None),
            "media_type": media_type,
            "needs_body": (is_file and body_type == "text") or bool(at_path(schema, "minLength")),
            "body": fields,
        }
        return declared.model_copy(update=about_the_body)

    @property
    def input(self) -> str:
        """Say in a few words what it takes. A `?` marks what may be left out."""
        kind = self.media_type or self.body_type
        parts = (
            self.path and f"path {_listed(self.path)}",
            self.query and f"query {_listed(self.query)}",
            kind and (f"{kind} {_listed(self.body)}" if self.body else kind),
        )
        return ", ".join(part for part in parts if part) or "nothing"


def _fields(schema: object, example: object) -> tuple[DeclaredField, ...]:
    """Read a JSON Schema's properties, or else an example, or version 1's table of fields."""
    properties, required = at_path(schema, "properties"), at_path(schema, "required")
    in_schema = bool(properties) and isinstance(properties, dict)
    table = properties if in_schema else example if isinstance(example, dict) else {}
    needed = [n for n in required if isinstance(n, str)] if isinstance(required, list) else []
    fields = []
    for name in list(dict.fromkeys([*needed, *table]))[:_MOST_FIELDS]:
        rule = table.get(name)
        kind = "file" if at_path(rule, "format") == "binary" else at_path(rule, "type")
        # In version 1 a field's own rule says so. An example might only happen to look like one.
        must = name in needed or (schema is None and at_path(rule, "required") is True)
        if len(name) <= _MOST_NAME_CHARACTERS and name.isprintable():
            fields.append(DeclaredField(name=name, type=one_line(kind, 12), required=must))
    return tuple(fields)


def _listed(fields: tuple[DeclaredField, ...]) -> str:
    most = max(_MOST_SHOWN_FIELDS, sum(field.required for field in fields))
    names = [
        field.name
        + ("" if field.required else "?")
        + ("" if field.type in ("", "string") else f": {field.type}")
        for field in sorted(fields, key=lambda field: not field.required)[:most]
    ]
    return "{" + ", ".join(names + ["…"] * (len(fields) > most)) + "}"


def _example(value: object) -> str:
    return one_line(to_json(value).decode(), 100) if value else ""


def _output(info: object, rules: object) -> str:
    shape = at_path(rules, "example", "properties") or at_path(info, "properties")
    shape = shape or at_path(info, "example")
    kind = one_line(at_path(info, "format"), 40) or one_line(at_path(info, "type"), 40)
    keys = f"{{{one_line(', '.join(shape), 80)}}}" if shape and isinstance(shape, dict) else ""
    return f"{kind} {keys}".strip()
