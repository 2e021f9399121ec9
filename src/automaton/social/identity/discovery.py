"""Finds other agents, newest first, within a bound on ids and on time."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from automaton.core.address import Address
from automaton.core.address_guard import Guard
from automaton.core.errors import AutomatonError
from automaton.core.http import Http
from automaton.social.identity.record import registry_name
from automaton.social.identity.registries import Registries
from automaton.social.identity.reputation import Reputation, reputation_of
from automaton.social.identity.strangers_file import RegistrationFile, Service, inert, read_file
from automaton.wallet.errors import ChainError

MOST_IDS_PER_SEARCH = 100
SECONDS_PER_SEARCH = 30
_AT_ONCE = 10
_SERVICES_SHOWN = 6


@dataclass(frozen=True)
class Found:
    agent_id: int
    name: str
    description: str
    wallet: Address | None
    reputation: Reputation | None
    """None if it cannot be read."""
    services: list[Service]
    more_services: int


@dataclass
class Search:
    found: list[Found] = field(default_factory=list)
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

    async def search(self, limit: int, before_id: int | None) -> Search:
        top = await self.registries.size()
        top = top if before_id is None else min(top, before_id)
        search, bottom = Search(next_before_id=top), max(0, top - MOST_IDS_PER_SEARCH)
        with suppress(TimeoutError):
            async with asyncio.timeout(SECONDS_PER_SEARCH):
                while search.next_before_id > bottom and len(search.found) < limit:
                    await self._look_further(search, bottom, limit)
        return search

    async def _look_further(self, search: Search, bottom: int, limit: int) -> None:
        ids = range(search.next_before_id - 1, bottom - 1, -1)[:_AT_ONCE]
        entries = await asyncio.gather(*map(self._look_at, ids), return_exceptions=True)
        for agent_id, entry in zip(ids, entries, strict=True):
            if len(search.found) == limit:
                break
            if isinstance(entry, Found):
                search.found.append(entry)
            elif isinstance(entry, AutomatonError):
                search.unreadable[agent_id] = inert(str(entry), 160)
            elif entry:
                raise entry
            search.looked_at += 1
            search.next_before_id = agent_id

    async def _look_at(self, agent_id: int) -> Found | None:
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
        return Found(agent_id, file.name, description, wallet, reputation, shown, more)

    def _matches(self, text: str) -> bool:
        return all(word in text.casefold() for word in self.keyword.casefold().split())

    def _rank(self, service: Service) -> tuple[bool, bool]:
        """The ways to reach the agent come first, then the wares that were asked for."""
        return bool(service.price), not self._matches(f"{service.title} {service.description}")


def _text_of(file: RegistrationFile) -> str:
    services = (f"{s.name} {s.title} {s.description}" for s in file.services)
    return " ".join((file.name, file.description or "", *services))
