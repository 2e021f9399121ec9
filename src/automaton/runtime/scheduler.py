"""The outer loop, which outlives the mind."""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from typing import Any

from automaton.agent.constitution import Constitution
from automaton.agent.extension_api import ExtensionTool
from automaton.agent.heartbeat import TICK_SECONDS
from automaton.core.base import Core
from automaton.core.notices import NoticeKind
from automaton.core.text import Origin
from automaton.core.workers import Routine, Workers
from automaton.features.persona.change_log import Author
from automaton.features.persona.changes import Changes
from automaton.features.persona.schedules import follow_schedule_files
from automaton.money.bank import open_bank
from automaton.money.networks import ChainError
from automaton.runtime.app import App

log = logging.getLogger(__name__)

# A provider's hiccup this short still counts as work that is due now.
_PATIENCE_SECONDS = 10


class Scheduler:
    """Make one only while holding the home's lock."""

    def __init__(
        self,
        core: Core,
        passphrase: str | None = None,
        tools: Sequence[ExtensionTool] = (),
        *,
        watched: bool = False,
    ) -> None:
        """`watched`: the owner has the live view open, and so waits for the genesis."""
        self._core = core
        bank = open_bank(core, passphrase)
        bank.gate.recover()
        Constitution(core).review()
        Changes(core, Author.OWNER).recover()
        if core.settings.network != "none":
            # A missing key or a wrong passphrase should show now, not at the first payment.
            bank.wallet.keyring.check(core.settings.network)
        self._parts = App(core, bank, tools)
        self._beat, self._mind = Routine(self._tick), Routine(self._think)
        self._triggered_together: list[Routine] = []
        self._in_business = self._acting_on_approval = False
        self._be_born(watched)

    async def live(self) -> None:
        """Works until it is cancelled."""
        parts = self._parts
        await self._read_wallet()
        ports = Routine(parts.servers.trigger), Routine(parts.metrics.follow_settings)
        async with (
            aclosing(parts.mcp),
            aclosing(parts.family),
            aclosing(parts.metrics),
            self.open_for_business(),
            self._working(*ports),
        ):
            await parts.servers.poll()

    async def settle(self) -> None:
        """Works as `live` does, but opens no port, and returns when nothing is due."""
        parts = self._parts
        await self._read_wallet()
        async with aclosing(parts.mcp), aclosing(parts.family), self._working() as workers:
            await self._until_idle(workers)
            # No later tick will come to book and report what has just been done.
            self._beat.triggered.set()
            await self._until_idle(workers)

    @asynccontextmanager
    async def open_for_business(self) -> AsyncIterator[None]:
        try:
            await self._parts.storefront.follow_settings()
            self._in_business = True
            yield
        finally:
            self._in_business = False
            await self._parts.storefront.close()

    async def obey(self, work: Coroutine[Any, Any, None], wake_pipe: int) -> None:
        """Run `work`, listening for the owner, and cut it off at a stop."""
        working = asyncio.ensure_future(work)
        loop = asyncio.get_running_loop()

        def look() -> None:
            with suppress(BlockingIOError):
                os.read(wake_pipe, 4096)
            self._trigger()
            if self._core.switch.position.ends_process and not working.cancelling():
                working.cancel()

        loop.add_reader(wake_pipe, look)
        try:
            while not working.done():
                look()
                await asyncio.wait([working], timeout=TICK_SECONDS)
        finally:
            loop.remove_reader(wake_pipe)
            if not working.cancelling():
                working.cancel()
            with suppress(asyncio.CancelledError):
                await working

    @asynccontextmanager
    async def _working(self, *more: Routine) -> AsyncIterator[Workers]:
        """Runs all of the agent's work, side by side, for as long as the block lasts."""
        parts = self._parts
        async with Workers.running(self._core.clock) as workers:

            async def notify() -> None:
                parts.notifier.send_what_is_due(workers.once)

            self._triggered_together = [
                Routine(notify, parts.notifier.triggered),
                self._mind,
                Routine(self._carry_out_approvals),
                Routine(parts.family.settle),
                Routine(parts.reception.work),
                Routine(parts.post.courier.deliver),
                *more,
            ]
            if self._in_business:
                self._triggered_together.append(Routine(parts.storefront.follow_settings))
            for routine in (self._beat, *self._triggered_together):
                workers.repeat(routine)
            with self._hearing_own_nudges():
                yield workers

    @contextmanager
    def _hearing_own_nudges(self) -> Iterator[None]:
        """Stirs at once, or all could seem idle while a nudge is still in the doorbell's pipe."""
        thread, listeners = threading.current_thread(), self._core.process.on_nudge

        def hear() -> None:
            if threading.current_thread() is thread:
                self._trigger()

        listeners.append(hear)
        try:
            yield
        finally:
            listeners.remove(hear)

    async def _until_idle(self, workers: Workers) -> None:
        clock = self._core.clock
        while True:
            await workers.until_idle()
            await self._parts.storefront.office.finish()
            await workers.until_idle()
            retry_at = self._mind.next_at if self._parts.wake_queue.obstacle else None
            if retry_at is None or retry_at - clock.now() > _PATIENCE_SECONDS:
                return
            await clock.sleep(max(0, retry_at - clock.now()))

    async def _read_wallet(self) -> None:
        """Reads the chain, or the first thought would take its tier from before a new deposit."""
        bank = self._parts.facilities.bank
        if bank.gate.funds.wallet_counts:
            with suppress(ChainError):
                await bank.sync()

    def _trigger(self) -> None:
        for routine in self._triggered_together:
            routine.triggered.set()

    async def _think(self) -> float | None:
        self._follow_settings()
        if self._acting_on_approval and not self._owner_waits():
            # News of the action's payment comes before its outcome, and would cost a second wake.
            return None
        turns = self._parts.journal.turn_count()
        next_at = await self._parts.mind.work()
        if self._parts.journal.turn_count() != turns:
            # The wake may have left news for others to carry.
            self._trigger()
        return next_at

    def _owner_waits(self) -> bool:
        return any(message.origin is Origin.OWNER for message in self._core.inbox.waiting())

    async def _carry_out_approvals(self) -> None:
        self._acting_on_approval = True
        try:
            if await self._parts.approved.carry_out():
                self._trigger()
        finally:
            self._acting_on_approval = False

    async def _tick(self) -> float:
        self._follow_settings()
        follow_schedule_files(self._core, self._parts.facilities.schedules)
        await self._parts.heartbeat.tick()
        self._trigger()
        return (self._core.clock.now() // TICK_SECONDS + 1) * TICK_SECONDS

    def _follow_settings(self) -> None:
        core = self._core
        self._parts.family.mind_the_silence()
        logging.getLogger("automaton").setLevel(core.settings.log_level.upper())
        if problem := core.settings_file.problem:
            text = f"{problem} Until then the agent keeps its last good settings."
            core.notices.tell(NoticeKind.FAULT, text, dedupe_key="settings")
        else:
            core.notices.clear("settings")

    def _be_born(self, watched: bool) -> None:
        core = self._core
        with core.database.transaction():
            if core.database.recall("born_at") is None:
                core.database.keep("born_at", core.clock.now())
                settings = core.settings
                core.jobs.submit_genesis(
                    settings.genesis, settings.creator_message, hurried=watched
                )
