"""Reads bounded requests and writes JSON replies, for every endpoint."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from automaton.core import serving
from automaton.core.errors import AutomatonError, InputError

_MOST_BYTES = 8 * 2**20
_Model = TypeVar("_Model", bound=BaseModel)


async def read_body(request: Request) -> bytes:
    return await serving.read_body(request, _MOST_BYTES)


def parse_json(text: bytes, what: str = "The body") -> Any:
    # py_ecc lifts the recursion limit so far that deep nesting would crash `json.loads`.
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"{what} is not JSON: {error}.") from None


def parse_object(text: bytes, what: str = "The body") -> dict[str, Any]:
    value = parse_json(text, what)
    if not isinstance(value, dict):
        raise InputError(f"{what} is not a JSON object.")
    return value


def parse_as(shape: type[_Model], value: object, what: str) -> _Model:
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, (what, *first["loc"])))
        raise InputError(f"{where}: {first['msg']}.") from None


def reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # Escaped to ASCII, because half a surrogate pair in a model's answer has no UTF-8 form.
    return Response(json.dumps(value), status, headers, "application/json")


def failure(message: str, status: int, headers: Mapping[str, str] | None = None) -> Response:
    """Reply with an error in OpenAI's shape, so that the gateway's clients show the message."""
    return reply({"error": {"message": message}}, status, headers)


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return failure(error.detail, error.status_code, error.headers)
    if isinstance(error, AutomatonError):
        return failure(str(error), 400)
    return failure(f"The practice network failed: {error!r}.", 500)


ERROR_HANDLERS = dict.fromkeys((HTTPException, AutomatonError, Exception), _explain)
