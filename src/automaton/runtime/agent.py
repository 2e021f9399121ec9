"""The outer loop, which outlives the mind."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

from automaton.core.base import Core
from automaton.core.notices import NoticeKind
from automaton.heartbeat.beat import TICK_SECONDS
from automaton.owner.wallet import open_bank
from automaton.persona.change_log import Author
from automaton.persona.changes import Changes
from automaton.persona.constitution import Constitution
from automaton.runtime.wiring import Parts
from automaton.tools.extensions.definition import ExtensionTool
from automaton.tools.schedule_files import follow_schedule_files
from automaton.wallet.errors import ChainError

log = logging.getLogger(__name__)

# A provider's hiccup this short still counts as work that is due now.
_PATIENCE_SECONDS = 10


class Agent:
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
        bank.treasury.recover()
        Constitution(core).review()
        Changes(core, Author.OWNER).recover()
        if core.settings.network != "none":
            # A missing key or a wrong passphrase should show now, not at the first payment.
            bank.wallet.keyring.check(core.settings.network)
        self._parts = Parts(core, bank, tools)
        self._stirrings: list[asyncio.Event] = [self._parts.notifier.stirred]
        self._be_born(watched)

    async def settle(self) -> None:
        """Do all that is due now, then return."""
        async with aclosing(self._parts.mcp), aclosing(self._parts.family):
            await self._settle()
        await self._parts.notifier.send_what_is_due()

    async def _settle(self) -> None:
        clock = self._core.clock
        await self._tick()
        await self._parts.storefront.office.finish()
        await self._parts.family.settle()
        await self._parts.approved.carry_out()
        while True:
            retry_at = await self._parts.mind.work()
            wait = retry_at - clock.now() if retry_at and self._parts.agenda.obstacle else None
            if wait is None or wait > _PATIENCE_SECONDS:
                break
            await clock.sleep(wait)
        await self._parts.family.settle()
        await self._parts.reception.work()
        await self._parts.post.courier.deliver()
        await self._tick()

    async def live(self) -> None:
        bank = self._parts.facilities.bank
        if bank.treasury.funds.wallet_counts:
            # Or the first thought would take its tier from before any deposit that has come since.
            with suppress(ChainError):
                await bank.sync()
        async with (
            aclosing(self._parts.mcp),
            aclosing(self._parts.family),
            aclosing(self._parts.metrics),
            self.open_for_business(),
            asyncio.TaskGroup() as loops,
        ):
            loops.create_task(self._beat())
            loops.create_task(self._parts.servers.tend())
            loops.create_task(self._whenever_stirred(self._parts.servers.stir))
            loops.create_task(self._parts.notifier.keep_sending())
            loops.create_task(self._whenever_stirred(self._parts.metrics.follow_settings))
            loops.create_task(self._whenever_stirred(self._think))
            loops.create_task(self._whenever_stirred(self._carry_out_approvals))
            loops.create_task(self._whenever_stirred(self._parts.family.tend))
            loops.create_task(self._whenever_stirred(self._parts.reception.work))
            loops.create_task(self._whenever_stirred(self._parts.post.courier.deliver))
            loops.create_task(self._whenever_stirred(self._parts.storefront.follow_settings))

    @asynccontextmanager
    async def open_for_business(self) -> AsyncIterator[None]:
        try:
            await self._parts.storefront.follow_settings()
            yield
        finally:
            await self._parts.storefront.close()

    async def obey(self, work: Coroutine[Any, Any, None], doorbell: int) -> None:
        """Run `work`, listening for the owner, and cut it off at a stop."""
        working = asyncio.ensure_future(work)
        loop = asyncio.get_running_loop()

        def look() -> None:
            with suppress(BlockingIOError):
                os.read(doorbell, 4096)
            self._stir()
            if self._core.switch.position.ends_process and not working.cancelling():
                working.cancel()

        loop.add_reader(doorbell, look)
        try:
            while not working.done():
                look()
                await asyncio.wait([working], timeout=TICK_SECONDS)
        finally:
            loop.remove_reader(doorbell)
            if not working.cancelling():
                working.cancel()
            with suppress(asyncio.CancelledError):
                await working

    async def _beat(self) -> None:
        clock = self._core.clock
        while True:
            await self._tick()
            self._stir()
            await clock.sleep(TICK_SECONDS - clock.now() % TICK_SECONDS)

    async def _whenever_stirred(self, work: Callable[[], Awaitable[float | None]]) -> None:
        """Also at the moment that `work` returns, if it names one."""
        stirred = asyncio.Event()
        self._stirrings.append(stirred)
        while True:
            stirred.clear()
            next_at = await work()
            seconds = None if next_at is None else next_at - self._core.clock.now()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await stirred.wait()

    def _stir(self) -> None:
        for stirred in self._stirrings:
            stirred.set()

    async def _think(self) -> float | None:
        self._follow_settings()
        turns = self._parts.journal.turn_count()
        next_at = await self._parts.mind.work()
        if self._parts.journal.turn_count() != turns:
            # The wake may have left news for others to carry.
            self._stir()
        return next_at

    async def _carry_out_approvals(self) -> None:
        if await self._parts.approved.carry_out():
            self._stir()

    async def _tick(self) -> None:
        self._follow_settings()
        follow_schedule_files(self._core, self._parts.facilities.schedules)
        await self._parts.heartbeat.tick()

    def _follow_settings(self) -> None:
        core = self._core
        self._parts.family.mind_the_silence()
        logging.getLogger("automaton").setLevel(core.settings.log_level.upper())
        if problem := core.settings_file.problem:
            text = f"{problem} Until then the agent keeps its last good settings."
            core.notices.tell(NoticeKind.FAULT, text, standing="settings")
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
