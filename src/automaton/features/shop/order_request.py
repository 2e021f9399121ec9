"""Reads what a buyer sends: a body, a file in a form, or the parameters of a GET."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic_core import from_json, to_json
from starlette.datastructures import QueryParams, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from automaton.core import serving
from automaton.core.home import Home
from automaton.core.text import excerpt, json_object
from automaton.features.shop import formats
from automaton.features.shop.bodies import MOST_BODY_BYTES, SMALL_BYTES, Body
from automaton.features.shop.collection import PaymentPayload
from automaton.features.shop.declaration import TEXT_PARAMETER
from automaton.features.shop.losses import Loss, TurnedAwayError
from automaton.features.shop.services import TEXT, Schema, Service

MOST_INSTRUCTION_BYTES = 32 * 1024
_FORM = "multipart/form-data"
_FORM_OVERHEAD_BYTES = 16 * 1024
_LEAST_BYTES_PER_SECOND = 64 * 1024


@dataclass(frozen=True)
class OrderRequest:
    service: str
    payload: PaymentPayload
    request_hash: str
    body: Body = field(compare=False)


def most_bytes(service: Service | None) -> int:
    return MOST_INSTRUCTION_BYTES if service and service.instructions else MOST_BODY_BYTES


async def discard(request: Request, service: Service) -> None:
    """Read a request to its end, since many clients hear no answer before that."""
    async for _ in _sent(request, most_bytes(service)):
        pass


async def receive(
    request: Request,
    home: Home,
    service: Service,
    payload: PaymentPayload,
    admit_large: Callable[[], Awaitable[None]],
) -> OrderRequest:
    """Read a paid request. `admit_large` is awaited before any of it goes to the disk."""
    sent_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    chunks: AsyncIterator[bytes]
    if request.method == "GET":
        chunks, sent_type = _from_query(request.query_params, service), ""
    elif sent_type == _FORM and service.input_type != TEXT:
        chunks, sent_type = _from_form(request, _sent(request, MOST_BODY_BYTES, admit_large)), ""
    else:
        # A withdrawn or changed service must still hand over what it has sold.
        chunks = _sent(request, MOST_BODY_BYTES, admit_large)
    body = Body(home, media_type=sent_type)
    digest = hashlib.sha256(f"{service.name} ".encode())
    try:
        async for chunk in chunks:
            body.write(chunk)
            digest.update(chunk)
    except BaseException:
        body.close()
        raise
    return OrderRequest(service.name, payload, digest.hexdigest(), body)


async def require_fitting(service: Service, body: Body) -> None:
    """Refuse a request that the service has said that it cannot use."""
    if body.size > most_bytes(service):
        raise _too_large(most_bytes(service))
    if not formats.accepts(service.input_type, body.media_type):
        sent = excerpt(body.media_type, 80)
        raise TurnedAwayError(415, f"Send {service.input_type}, not {sent}.", Loss.BAD_REQUEST)
    if formats.is_json(service.input_type):
        if problem := await formats.problem_with(body, service.input_schema):
            raise TurnedAwayError(400, f"The request {problem}.", Loss.BAD_REQUEST)
    elif not body.size and not formats.is_text(service.input_type):
        raise TurnedAwayError(400, f"POST a file of {service.input_type}.", Loss.BAD_REQUEST)


async def _sent(
    request: Request, most: int, admit_large: Callable[[], Awaitable[None]] | None = None
) -> AsyncGenerator[bytes]:
    """Yield the body, which must keep coming: each part earns time for the next."""
    is_form = request.headers.get("content-type", "").lower().startswith(_FORM)
    allowed = most + _FORM_OVERHEAD_BYTES * is_form
    if int(request.headers.get("content-length", 0)) > allowed:
        raise _too_large(most)
    loop, size, stream = asyncio.get_running_loop(), 0, request.stream()
    seconds_left = float(serving.SLOWEST_REQUEST_SECONDS)
    while True:
        began = loop.time()
        try:
            async with asyncio.timeout(seconds_left):
                chunk = await anext(stream, None)
        except (TimeoutError, ClientDisconnect):
            raise TurnedAwayError(408, "The request came too slowly.", Loss.BUYER_LEFT) from None
        if chunk is None:
            return
        earned = len(chunk) / _LEAST_BYTES_PER_SECOND - (loop.time() - began)
        seconds_left = min(seconds_left + earned, serving.SLOWEST_REQUEST_SECONDS)
        was_small, size = size <= SMALL_BYTES, size + len(chunk)
        if size > allowed:
            raise _too_large(most)
        if admit_large and was_small and size > SMALL_BYTES:
            await admit_large()
        yield chunk


async def _from_form(request: Request, sent: AsyncGenerator[bytes]) -> AsyncIterator[bytes]:
    try:
        form = await MultiPartParser(request.headers, sent, max_files=1, max_fields=8).parse()
    except (MultiPartException, ValueError) as error:
        raise _bad_request(f"The form cannot be read. {getattr(error, 'message', '')}") from None
    try:
        files = [part for part in form.values() if isinstance(part, UploadFile)]
        if not files:
            raise _bad_request("The form holds no file.")
        while chunk := await files[0].read(SMALL_BYTES):
            yield chunk
    finally:
        await form.close()


async def _from_query(query: QueryParams, service: Service) -> AsyncIterator[bytes]:
    """Yield the parameters as a JSON object, or the one parameter as text."""
    schema = service.input_schema or {}
    takes_object = formats.is_json(service.input_type) and schema.get("type", "object") == "object"
    if takes_object or (json_object(service.example) and TEXT_PARAMETER not in query):
        named = schema.get("properties", {})
        yield to_json({name: _typed(query.getlist(name), named.get(name)) for name in query})
    elif len(query.multi_items()) > 1:
        raise _bad_request(f"Give the request in one parameter, {TEXT_PARAMETER}.")
    else:
        yield "".join(query.values()).encode()


def _typed(values: list[str], schema: Schema | bool | None) -> object:
    """Read a parameter as its schema says. One that does not fit stays text, and is refused."""
    schema = schema if isinstance(schema, dict) else {}
    listed = [schema, *schema.get("anyOf", ()), *schema.get("oneOf", ())]
    choices = [each for each in listed if isinstance(each, dict)]
    named = (each.get("type", ()) for each in choices)
    types = {kind for each in named for kind in ([each] if isinstance(each, str) else each)}
    if "array" in types and not values[0].startswith("["):
        items = next((each["items"] for each in choices if "items" in each), None)
        return [_typed([value], items) for value in values]
    if len(values) > 1:
        return values
    if "boolean" in types and values[0] in ("True", "False"):  # As Python's clients write them.
        return values[0] == "True"
    untyped_choice = values[0] not in schema.get("enum", values)
    if untyped_choice or (types and "string" not in types):
        with suppress(ValueError):
            return from_json(values[0], allow_inf_nan=False)
    return values[0]


def _too_large(most: int) -> TurnedAwayError:
    return TurnedAwayError(413, f"The request is larger than {most:,} bytes.", Loss.TOO_LARGE)


def _bad_request(text: str) -> TurnedAwayError:
    return TurnedAwayError(400, text.strip(), Loss.BAD_REQUEST)
