"""Keeps an agent alive: runs its thinking, its heartbeat and its components side by side."""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any

from automaton.agent.constitution import Constitution
from automaton.agent.extension_api import ExtensionTool
from automaton.agent.heartbeat import TICK_SECONDS
from automaton.core.base import Core
from automaton.core.notices import NoticeKind
from automaton.core.text import Origin
from automaton.core.workers import Routine, Workers
from automaton.money.bank import open_bank
from automaton.money.networks import ChainError
from automaton.runtime.app import App

log = logging.getLogger(__name__)

# A provider's hiccup this short still counts as work that is due now.
_PATIENCE_SECONDS = 10


class Scheduler:
    """Runs one agent. Make one only while holding the home's lock."""

    def __init__(
        self,
        core: Core,
        passphrase: str | None = None,
        tools: Sequence[ExtensionTool] = (),
        *,
        watched: bool = False,
    ) -> None:
        """Build the agent. With `watched`, the owner has the live view open and waits for it."""
        self._core = core
        bank = open_bank(core, passphrase)
        bank.gate.recover()
        Constitution(core).review()
        if core.settings.network != "none":
            # A missing key or a wrong passphrase should show now, not at the first payment.
            bank.wallet.keyring.check(core.settings.network)
        self._app = App(core, bank, tools)
        for component in self._app.components:
            component.start()
        self._beat, self._mind = Routine(self._tick), Routine(self._think)
        self._triggered_together: list[Routine] = []
        self._in_business = self._acting_on_approval = False
        self._be_born(watched)

    async def live(self) -> None:
        """Work, with the ports open, until cancelled."""
        async with self._caught_up(), self.open_for_business(), self._working() as workers:
            for component in self._app.components:
                workers.once(component.serve())
            await asyncio.Future()

    async def run_until_idle(self) -> None:
        """Work as `live` does, but open no port, and return when nothing is due."""
        async with self._caught_up(), self._working() as workers:
            await self._until_idle(workers)
            # No later tick will come to book and report what has just been done.
            self._beat.triggered.set()
            await self._until_idle(workers)

    @asynccontextmanager
    async def open_for_business(self) -> AsyncIterator[None]:
        """Keep the components' ports open for as long as the block lasts."""
        async with AsyncExitStack() as ports:
            for component in self._app.components:
                ports.push_async_callback(component.stop_listening)
                await component.listen()
            self._in_business = True
            try:
                yield
            finally:
                self._in_business = False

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
    async def _caught_up(self) -> AsyncIterator[None]:
        """Learn what has happened meanwhile, and close the components when the block ends."""
        async with AsyncExitStack() as components:
            for component in self._app.components:
                components.push_async_callback(component.aclose)
                await component.catch_up()
            await self._read_wallet()
            yield

    @asynccontextmanager
    async def _working(self) -> AsyncIterator[Workers]:
        """Run all of the agent's work, side by side, for as long as the block lasts."""
        async with Workers.running(self._core.clock) as workers:
            self._triggered_together = [self._mind, Routine(self._carry_out_approvals)]
            for component in self._app.components:
                self._triggered_together += component.routines(workers)
                if self._in_business:
                    self._triggered_together.append(Routine(component.listen))
            for routine in (self._beat, *self._triggered_together):
                workers.repeat(routine)
            with self._hearing_own_nudges():
                yield workers

    @contextmanager
    def _hearing_own_nudges(self) -> Iterator[None]:
        """Trigger the routines at once, or all could seem idle while a nudge is in the pipe."""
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
            for component in self._app.components:
                await component.finish()
            await workers.until_idle()
            retry_at = self._mind.next_at if self._app.wake_queue.blocked else None
            if retry_at is None or retry_at - clock.now() > _PATIENCE_SECONDS:
                return
            await clock.sleep(max(0, retry_at - clock.now()))

    async def _read_wallet(self) -> None:
        """Read the chain, or the first thought would take its tier from before a new deposit."""
        bank = self._app.resources.bank
        if bank.gate.funds.wallet_counts:
            with suppress(ChainError):
                await bank.sync()

    def _trigger(self) -> None:
        for routine in self._triggered_together:
            routine.triggered.set()

    async def _think(self) -> float | None:
        self._follow_settings()
        for component in self._app.components:
            component.before_thinking()
        if self._acting_on_approval and not self._owner_waits():
            # News of the action's payment comes before its outcome, and would cost a second wake.
            return None
        turns = self._app.journal.turn_count()
        next_at = await self._app.wakes.work()
        if self._app.journal.turn_count() != turns:
            # The wake may have left news for others to carry.
            self._trigger()
        return next_at

    def _owner_waits(self) -> bool:
        return any(message.origin is Origin.OWNER for message in self._core.inbox.waiting())

    async def _carry_out_approvals(self) -> None:
        self._acting_on_approval = True
        try:
            if await self._app.approved.carry_out():
                self._trigger()
        finally:
            self._acting_on_approval = False

    async def _tick(self) -> float:
        self._follow_settings()
        for component in self._app.components:
            component.before_tick()
        await self._app.heartbeat.tick()
        self._trigger()
        return (self._core.clock.now() // TICK_SECONDS + 1) * TICK_SECONDS

    def _follow_settings(self) -> None:
        core = self._core
        logger, level = logging.getLogger("automaton"), core.settings.log_level.upper()
        # Setting a level visits every logger of every library.
        if logging.getLevelName(logger.level) != level:
            logger.setLevel(level)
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
