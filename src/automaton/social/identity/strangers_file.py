"""Reads another agent's registration file. Whatever it says comes out as short, inert lines."""

import base64
import binascii
import zlib
from typing import Annotated
from urllib.parse import unquote_to_bytes

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
)

from automaton.core.address_guard import Guard
from automaton.core.errors import AutomatonError
from automaton.core.fields import FetchedUrl, first_problem
from automaton.core.http import Http, Request
from automaton.core.text import excerpt, printable

MOST_BYTES = 64 * 2**10
MOST_SERVICES = 50
SECONDS_PER_FILE = 10
_IPFS_GATEWAY = "https://ipfs.io/ipfs/"


def inert(text: str, most: int) -> str:
    """One line, so that it cannot pass for another agent's entry."""
    return excerpt(printable(excerpt(text, most)), most)


def _line(most: int) -> AfterValidator:
    return AfterValidator(lambda text: inert(text or "", most))


def _extra(most: int) -> PlainValidator:
    """The standard leaves further fields open, so another program's may have any type."""
    return PlainValidator(lambda v: inert(str(v), most) if isinstance(v, str | int | float) else "")


class _Part(BaseModel, strict=True, defer_build=True):
    pass


class Service(_Part):
    name: Annotated[str, _line(64)]
    endpoint: Annotated[str, _line(512)]
    title: Annotated[str, _extra(64)] = ""
    description: Annotated[str, _extra(300)] = ""
    method: Annotated[str, _extra(10)] = ""
    price: Annotated[str, _extra(20)] = ""


class Claim(_Part):
    agent_id: int | str | None = Field(None, alias="agentId")
    registry: str = Field("", alias="agentRegistry")


class RegistrationFile(_Part):
    type: str
    name: Annotated[str, Field(min_length=1), _line(128)]
    description: Annotated[str | None, _line(2000)] = ""
    services: list[Service] = Field(
        [], max_length=MOST_SERVICES, validation_alias=AliasChoices("services", "endpoints")
    )
    active: bool = True
    registrations: list[Claim] = []

    def is_anothers(self, registry: str, agent_id: int) -> bool:
        """Anyone can point their identity at the file of an agent with a better name."""
        here = [c for c in self.registrations if c.registry.lower() == registry.lower()]
        claimed = {str(claim.agent_id) for claim in here if claim.agent_id is not None}
        return bool(claimed) and str(agent_id) not in claimed


async def read_file(uri: str, http: Http, guard: Guard) -> RegistrationFile:
    content = _unpack(uri) if uri[:5].lower() == "data:" else await _fetch(uri, http, guard)
    try:
        return RegistrationFile.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise AutomatonError(f"It is not a registration file: {first_problem(error)}") from None


def _unpack(uri: str) -> bytes:
    kind, _, payload = uri.partition(",")
    if len(payload) > MOST_BYTES:
        raise AutomatonError(f"The file is over {MOST_BYTES // 2**10} KB.")
    content, marks = unquote_to_bytes(payload), [mark.strip() for mark in kind.lower().split(";")]
    try:
        content = base64.b64decode(content + b"==") if marks[-1] == "base64" else content
    except binascii.Error:
        raise AutomatonError("Its data: URI is not base64.") from None
    return _gunzip(content) if "enc=gzip" in marks else content


def _gunzip(packed: bytes) -> bytes:
    try:
        content = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16).decompress(packed, MOST_BYTES + 1)
    except zlib.error:
        raise AutomatonError("Its data: URI is not gzip.") from None
    if len(content) > MOST_BYTES:
        raise AutomatonError(f"The file unpacks to over {MOST_BYTES // 2**10} KB.")
    return content


async def _fetch(uri: str, http: Http, guard: Guard) -> bytes:
    if uri.startswith("ipfs://"):
        uri = _IPFS_GATEWAY + uri.removeprefix("ipfs://").removeprefix("ipfs/")
    try:
        url = TypeAdapter(FetchedUrl).validate_python(uri)
    except ValidationError:
        raise AutomatonError("It names no http, https, ipfs or data address.") from None
    request = Request("GET", url, timeout_seconds=SECONDS_PER_FILE, most_reply_bytes=MOST_BYTES)
    reply = await http.send(request, guard)
    if reply.status != 200:
        redirect = ", a redirect, which is not followed" if 300 <= reply.status < 400 else ""
        raise AutomatonError(f"Its server answers HTTP {reply.status}{redirect}.")
    return reply.body
