"""Finds other agents within a bound on ids and time, and reads their files as inert lines."""

import asyncio
import base64
import binascii
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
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
from automaton.core.fields import Address, FetchedUrl, first_problem
from automaton.core.http import Http, HttpRequest
from automaton.core.text import excerpt, printable
from automaton.money.networks import ChainError
from automaton.plugins.erc8004.registries import (
    Registries,
    Reputation,
    registry_name,
    reputation_of,
)

MOST_BYTES = 64 * 2**10
MOST_SERVICES = 50
SECONDS_PER_FILE = 10
_IPFS_GATEWAY = "https://ipfs.io/ipfs/"

MOST_IDS_PER_SEARCH = 100
SECONDS_PER_SEARCH = 30
_AT_ONCE = 10
_SERVICES_SHOWN = 6


def inert(text: str, most: int) -> str:
    """Make a stranger's text one line, so that it cannot pass for another agent's entry."""
    return excerpt(printable(excerpt(text, most)), most)


def _line(most: int) -> AfterValidator:
    return AfterValidator(lambda text: inert(text or "", most))


def _extra(most: int) -> PlainValidator:
    """Accept a field of any type, since the standard leaves further fields open."""
    return PlainValidator(lambda v: inert(str(v), most) if isinstance(v, str | int | float) else "")


class _StrictModel(BaseModel, strict=True, defer_build=True):
    pass


class ListedService(_StrictModel):
    name: Annotated[str, _line(64)]
    endpoint: Annotated[str, _line(512)]
    title: Annotated[str, _extra(64)] = ""
    description: Annotated[str, _extra(300)] = ""
    method: Annotated[str, _extra(10)] = ""
    price: Annotated[str, _extra(20)] = ""


class RegistrationClaim(_StrictModel):
    agent_id: int | str | None = Field(None, alias="agentId")
    registry: str = Field("", alias="agentRegistry")


class RegistrationFile(_StrictModel):
    type: str
    name: Annotated[str, Field(min_length=1), _line(128)]
    description: Annotated[str | None, _line(2000)] = ""
    services: list[ListedService] = Field(
        [], max_length=MOST_SERVICES, validation_alias=AliasChoices("services", "endpoints")
    )
    active: bool = True
    registrations: list[RegistrationClaim] = []

    def is_anothers(self, registry: str, agent_id: int) -> bool:
        """Say whether it names only other ids: anyone can point at a better-known agent's file."""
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
    request = HttpRequest("GET", url, timeout_seconds=SECONDS_PER_FILE, most_reply_bytes=MOST_BYTES)
    reply = await http.send(request, guard)
    if reply.status != 200:
        redirect = ", a redirect, which is not followed" if 300 <= reply.status < 400 else ""
        raise AutomatonError(f"Its server answers HTTP {reply.status}{redirect}.")
    return reply.body


@dataclass(frozen=True)
class FoundAgent:
    agent_id: int
    name: str
    description: str
    wallet: Address | None
    reputation: Reputation | None
    """None if it cannot be read."""
    services: list[ListedService]
    more_services: int


@dataclass
class AgentSearch:
    found: list[FoundAgent] = field(default_factory=list)
    unreadable: dict[int, str] = field(default_factory=dict)
    looked_at: int = 0
    next_before_id: int = 0
    """Ids below this one were not looked at."""


@dataclass(frozen=True)
class Discovery:
    registries: Registries
    http: Http
    guard: Guard
    keyword: str

    async def search(self, limit: int, before_id: int | None) -> AgentSearch:
        top = await self.registries.size()
        top = top if before_id is None else min(top, before_id)
        search, bottom = AgentSearch(next_before_id=top), max(0, top - MOST_IDS_PER_SEARCH)
        with suppress(TimeoutError):
            async with asyncio.timeout(SECONDS_PER_SEARCH):
                while search.next_before_id > bottom and len(search.found) < limit:
                    await self._look_further(search, bottom, limit)
        return search

    async def _look_further(self, search: AgentSearch, bottom: int, limit: int) -> None:
        ids = range(search.next_before_id - 1, bottom - 1, -1)[:_AT_ONCE]
        entries = await asyncio.gather(*map(self._look_at, ids), return_exceptions=True)
        for agent_id, entry in zip(ids, entries, strict=True):
            if len(search.found) == limit:
                break
            if isinstance(entry, FoundAgent):
                search.found.append(entry)
            elif isinstance(entry, AutomatonError):
                search.unreadable[agent_id] = inert(str(entry), 160)
            elif entry:
                raise entry
            search.looked_at += 1
            search.next_before_id = agent_id

    async def _look_at(self, agent_id: int) -> FoundAgent | None:
        registries, connection = self.registries, self.registries.connection
        wallet = await registries.wallet_of(agent_id)
        if wallet == connection.address:
            return None
        file = await read_file(await registries.uri_of(agent_id), self.http, self.guard)
        if file.is_anothers(registry_name(connection.network), agent_id):
            raise AutomatonError("It points at the file of another agent.")
        if not file.active or not self._matches(_text_of(file)):
            return None
        reputation = None
        # Anyone can give so many ratings that the node refuses to read them.
        with suppress(ChainError):
            reputation = await reputation_of(registries, agent_id)
        # The wallet that counts is the registry's.
        services = [service for service in file.services if service.name != "agentWallet"]
        services.sort(key=self._rank)
        shown, more = services[:_SERVICES_SHOWN], len(services[_SERVICES_SHOWN:])
        description = inert(file.description or "", 300)
        return FoundAgent(agent_id, file.name, description, wallet, reputation, shown, more)

    def _matches(self, text: str) -> bool:
        return all(word in text.casefold() for word in self.keyword.casefold().split())

    def _rank(self, service: ListedService) -> tuple[bool, bool]:
        """Put the ways to reach the agent first, then the services that were asked for."""
        return bool(service.price), not self._matches(f"{service.title} {service.description}")


def _text_of(file: RegistrationFile) -> str:
    services = (f"{s.name} {s.title} {s.description}" for s in file.services)
    return " ".join((file.name, file.description or "", *services))
