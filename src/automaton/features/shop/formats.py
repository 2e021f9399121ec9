"""Checks the media types and JSON schemas of a service's requests and results."""

import asyncio
import codecs
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from pydantic_core import from_json

from automaton.core.errors import InputError
from automaton.features.shop.bodies import Body
from automaton.features.shop.services import BINARY, JSON, TEXT, Schema

# Both travel in the header of each offer, and of each payment.
MOST_SCHEMA_BYTES = 2000
# What a client sends when it was told no type.
_UNTYPED = ("", BINARY, "application/x-www-form-urlencoded")
_KNOWN_BY_THEIR_START = ("image/", "audio/", "video/", "application/pdf")
_START_BYTES = 4096
_DECLARATIONS = ("$schema", "$id", "$defs", "definitions")


def is_json(media_type: str | None) -> bool:
    return media_type is not None and (media_type == JSON or media_type.endswith("+json"))


def is_text(media_type: str) -> bool:
    return media_type.startswith("text/") or is_json(media_type) or media_type.endswith("xml")


def accepts(wanted: str, sent: str) -> bool:
    """Say whether a request of the type `sent` may be what is `wanted`. Text goes by many names."""
    loose = wanted in (TEXT, BINARY) or sent in _UNTYPED or (is_text(wanted) and is_text(sent))
    return loose or fnmatchcase(sent, wanted)


async def type_of(body: Body) -> str:
    """Tell from its bytes what an untyped body is."""
    start = body.read(_START_BYTES)
    if start.startswith((b"{", b"[")) and not await problem_with(body, None):
        return JSON
    with suppress(UnicodeDecodeError):
        codecs.getincrementaldecoder("utf-8")().decode(start)
        if b"\0" not in start and not start.startswith(b"%PDF-"):
            return TEXT
    import puremagic

    with suppress(puremagic.PureError):
        # The start of a ZIP file does not say which of many formats it holds.
        if (found := puremagic.from_string(start, mime=True)).startswith(_KNOWN_BY_THEIR_START):
            return found
    return BINARY


async def problem_with(body: Body, schema: Schema | None) -> str:
    """Say why the body is not JSON that fits the schema, or nothing."""
    if (start := body.read(4)).startswith(codecs.BOM_UTF8) or b"\0" in start:
        return "is not JSON in plain UTF-8: it has a byte-order mark, or is UTF-16"
    if body.path:
        return await _checked_apart(body.path, json.dumps(schema or {}))
    if schema:
        from automaton.features.shop import schema_check

        return schema_check.problem_with(json.dumps(schema), body.whole())
    try:
        from_json(body.whole(), allow_inf_nan=False)
    except ValueError as error:
        return f"is not JSON: {error}"
    return ""


async def _checked_apart(file: Path, schema: str) -> str:
    """Check a large document in a process of its own, where it holds up no other order."""
    program = Path(__file__).with_name("schema_check.py")
    with file.open("rb") as document:
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-I", program, schema, stdin=document, stdout=PIPE, stderr=DEVNULL
        )
    try:
        problem, _ = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    return "is too large to check" if process.returncode else problem.decode(errors="replace")


def checked_schema(schema: Schema) -> Schema:
    """Refuse what is no schema, and write out its references so that an offer can embed it."""
    import jsonschema_rs

    from automaton.features.shop.schema_check import validator

    try:
        validator(json.dumps(schema))
        inlined: Schema = jsonschema_rs.dereference(schema, offline=True)
        inlined = {key: value for key, value in inlined.items() if key not in _DECLARATIONS}
        for part in _objects_in(inlined):
            if "oneOf" in part:
                part.pop("discriminator", None)  # It names the definitions, which are gone.
        text = json.dumps(inlined, separators=(",", ":"))
        if any(isinstance(part.get("$ref"), str) for part in _objects_in(inlined)):
            raise ValueError("it refers to itself")
        validator(text)  # Now by the draft of 2020, as an index will read it.
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(getattr(error, "message", error)).partition("\n")[0][:300]
        raise InputError(
            f"It is not a JSON Schema that can be used: {cause}. Write draft 2020-12, with no "
            "outside or circular $ref, and no look-around in a pattern."
        ) from None
    if len(text) > MOST_SCHEMA_BYTES:
        raise InputError(
            f"The schema has {len(text):,} bytes, and an offer can carry {MOST_SCHEMA_BYTES:,}. "
            "Shorten it, and let the command check the rest."
        )
    return inlined


def _objects_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _objects_in(part)
