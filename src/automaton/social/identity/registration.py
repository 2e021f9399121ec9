"""Registers the agent once, and keeps the chain pointing at its file."""

from contextlib import suppress
from dataclasses import replace

from automaton.core.base import Core
from automaton.core.clock import HOUR
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.heartbeat.beat import Task
from automaton.shop.location import Location
from automaton.social.identity import record
from automaton.social.identity.own_file import OwnFile
from automaton.social.identity.record import Record
from automaton.social.identity.registries import Registries
from automaton.treasury.bank import Bank
from automaton.treasury.gas import LONGEST_LAG_SECONDS
from automaton.treasury.registry_calls import RegistryCalls
from automaton.treasury.transactions import Outcome, Purpose
from automaton.wallet import erc8004
from automaton.wallet.errors import ChainError

_REGISTER = Purpose("register", "Register the agent")
_REPOINT = Purpose("repoint", "Change the address of the registration file")
_NOTICE = "identity"


class Registration:
    """On the network that the settings name when it is made."""

    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._connection = bank.wallet.connect()
        self._network = self._connection.network.name
        self._calls = RegistryCalls(core, bank)

    @property
    def record(self) -> Record | None:
        return record.recall(self._core, self._network)

    @property
    def file(self) -> OwnFile:
        return OwnFile(self._core, self._connection.network, self._connection.address)

    async def register(self) -> tuple[Record, bool]:
        """Also says whether the identity is new."""
        registries = await Registries.now(self._connection)
        if known := self.record:
            if await self._is_held(registries, known):
                return known, False
            self._forget()
        if not self._calls.transactions.standing(self._network, _REGISTER.intent):
            # The home may be a backup from before the registration.
            earlier = await registries.identity_of(self._connection.address)
            if found := await self._adopt(registries, earlier):
                return found, False
        call = erc8004.REGISTER(self.file.uri())
        await self._calls.send(self._connection, call, _REGISTER)
        if found := await self._take_in_registration():
            return found, True
        raise AutomatonError("The registration is mined, but its id cannot be read yet. Ask again.")

    async def require_held(self, registries: Registries) -> Record:
        if (known := self.record) is None:
            raise AutomatonError("This agent is not registered. Call register_erc8004 first.")
        if not await self._is_held(registries, known):
            raise AutomatonError(
                f"Agent {known.agent_id} is no longer this wallet's. Register anew."
            )
        return known

    async def bring_up_to_date(self) -> bool:
        """Says whether that took a transaction."""
        registries = await Registries.now(self._connection)
        known, wanted = await self.require_held(registries), self.file.uri()
        stale = await registries.uri_of(known.agent_id) != wanted
        if stale:
            self._conclude_earlier_change()
            call = erc8004.SET_AGENT_URI(known.agent_id, wanted)
            await self._calls.send(self._connection, call, _REPOINT)
            # That may have been an earlier change, which was still open.
            wanted = await (await Registries.now(self._connection)).uri_of(known.agent_id)
        record.keep(self._core, self._network, replace(known, uri=wanted))
        self._core.notices.clear(_NOTICE)
        return stale

    async def tend(self) -> None:
        """With nothing open and nothing changed, this asks the chain nothing."""
        if unsettled := self._calls.open(self._network):
            await self._calls.resend(self._connection)
        known = self.record or await self._take_in_registration()
        if known and known.uri != self.file.uri() and not unsettled:
            await self._follow_change()

    async def _follow_change(self) -> None:
        """Once an hour at most, whatever comes of it."""
        core, key = self._core, f"identity:{self._network}:followed_at"
        resting = core.clock.now() < (core.database.recall(key) or 0) + HOUR
        if resting or core.switch.position is not Control.ACTIVE:
            return
        if core.settings.shop.public_url and not Location(core).public_url:
            return  # A new address is about to be probed, and is worth waiting for.
        core.database.keep(key, core.clock.now())
        try:
            await self.bring_up_to_date()
        except AutomatonError as error:
            text = f"The agent's entry in the identity registry is out of date. {error}"
            core.notices.tell(NoticeKind.FAULT, text, standing=_NOTICE)

    async def _take_in_registration(self) -> Record | None:
        signed = self._calls.transactions.standing(self._network, _REGISTER.intent)
        if signed is None or signed.outcome is not Outcome.MINED:
            return None
        receipt = await self._connection.chain.receipt(signed.hash)
        if receipt is None:
            return None
        block = receipt.block
        minted = await self._connection.chain.identities_minted(
            self._connection.address, block, block
        )
        return await self._adopt(await Registries.now(self._connection), max(minted, default=None))

    async def _adopt(self, registries: Registries, agent_id: int | None) -> Record | None:
        if agent_id is None:
            return None
        found = Record(agent_id, await registries.uri_of(agent_id), self._core.clock.now())
        with self._core.database.transaction():
            if self.record is None:
                record.keep(self._core, self._network, found)
                self._core.audit.record("identity", f"agent {agent_id} on {self._network}")
        return self.record

    async def _is_held(self, registries: Registries, known: Record) -> bool:
        """The owner may have given it away, or started an empty practice chain."""
        if self._core.clock.now() < known.registered_at + LONGEST_LAG_SECONDS:
            return True
        return await registries.owner_of(known.agent_id) == self._connection.address

    def _forget(self) -> None:
        with self._core.database.transaction():
            record.keep(self._core, self._network, None)
            self._calls.transactions.forget(self._network, _REGISTER.intent)

    def _conclude_earlier_change(self) -> None:
        transactions = self._calls.transactions
        earlier = transactions.standing(self._network, _REPOINT.intent)
        if earlier and earlier.outcome is Outcome.MINED:
            transactions.forget(self._network, _REPOINT.intent)


def identity_task(core: Core, bank: Bank) -> Task:
    async def run(_: object) -> None:
        if core.settings.network != "none":
            # The chain's own task reports a node that is down.
            with suppress(ChainError):
                await Registration(core, bank).tend()

    return Task("identity", run)
