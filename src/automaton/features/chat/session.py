"""Runs one connected chat: listens, obeys, passes messages on and delivers, side by side.

Each kind of work is a task of its own, so that no download or slow send holds up a stop. None of
them waits for the model, and no failure of one ends the agent.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from automaton.agent import jobs, talk
from automaton.agent.wake_queue import WakeQueue
from automaton.core.clock import backoff
from automaton.core.errors import AutomatonError, explain
from automaton.core.jobs import JobState
from automaton.features.chat.channel import POLL_SECONDS, Incoming
from automaton.features.chat.delivery import ChatDelivery
from automaton.features.chat.intake import ChatIntake
from automaton.features.chat.link import LONGEST_ASKED_SECONDS, ChatLink, DisconnectedError
from automaton.features.chat.slash import SlashCommands
from automaton.money.funds import Funds
from automaton.sandbox.files import Folder

log = logging.getLogger(__name__)

Start = Callable[[Coroutine[Any, Any, None]], None]
_MOST_PAGES = 100
_TYPING_SECONDS = 4
# When the database itself fails, no retry can be stored.
_BLIND_WAIT_SECONDS = 5


class ChatSession:
    def __init__(self, link: ChatLink, workspace: Folder, changed: Callable[[], None]) -> None:
        self._link = link
        self._core = link.core
        self._changed = changed
        self._slash = SlashCommands(link)
        self._intake = ChatIntake(link)
        self._delivery = ChatDelivery(link, workspace)
        self._running: dict[str, asyncio.Task[Any] | None] = {}
        self._not_before: dict[str, float] = {}
        self._caught_up = False
        """Whether all that the app held has been stored, and any halt among it obeyed."""
        self._typing_until: float | None = None

    async def catch_up(self) -> None:
        """Fetch the backlog, and then ask once more, which tells the app that it is stored."""
        await self._attempt("receive", self._fetch_backlog)

    def start_what_is_due(self, start: Start, *, listen: bool) -> float | None:
        """Start each kind of work that is due and not running. Returns when to look again."""
        link, chat, later = self._link, self._link.chat, list[float]()

        def run(name: str, work: Callable[[], Awaitable[None]]) -> None:
            retry_at = max(link.retries.of(chat.job(name)).retry_at, self._not_before.get(name, 0))
            if name in self._running:
                return None
            # A wait that seems longer comes from a clock that was set back.
            if 0 < retry_at - self._core.clock.now() <= LONGEST_ASKED_SECONDS + 1:
                return later.append(retry_at)
            self._running[name] = None
            start(self._run(name, work))

        if listen:
            run("receive", self._listen)
        if not chat.paired:
            return min(later, default=None)
        self._delivery.queue_what_is_new()
        self._intake.explain_silence()
        if self._may_act() and self._slash.next_waiting():
            run("obey", self._obey)
        if self._may_act() and self._intake.next_waiting():
            run("download", self._pass_on)
        if self._delivery.has_work():
            run("send", self._delivery.send_all)
        if self._typing_is_due():
            run("type", self._show_typing)
        elif self._typing_until:
            later.append(self._typing_until)
        return min(later, default=None)

    async def say_last_words(self) -> None:
        if self._link.chat.paired:
            await self._attempt("send", self._delivery.send_all)

    def end(self) -> None:
        for task in filter(None, self._running.values()):
            task.cancel()

    async def _run(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        self._running[name] = asyncio.current_task()
        try:
            await self._attempt(name, work)
        finally:
            self._running.pop(name, None)
            self._changed()

    async def _attempt(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        link = self._link
        try:
            try:
                await work()
                link.succeeded(name)
            except (DisconnectedError, sqlite3.Error):
                raise
            except Exception as error:
                link.failed(name, error)
        except DisconnectedError:
            return
        except sqlite3.Error as error:
            log.warning("%s: %s", link.app, explain(error))
            self._not_before[name] = self._core.clock.now() + _BLIND_WAIT_SECONDS

    async def _fetch_backlog(self) -> None:
        if await self._receive(0):
            await self._receive(0)

    async def _listen(self) -> None:
        hasty = 0
        await self._receive(0)  # So that all which waits is known before any of it is acted on.
        while True:
            started = time.monotonic()
            came = await self._receive(POLL_SECONDS)
            waited = time.monotonic() - started
            self._link.succeeded("receive", for_good=waited > POLL_SECONDS - 1)
            # A server that does not hold the request must not keep the processor busy.
            if hasty := 0 if came or waited > 1 else hasty + 1:
                await asyncio.sleep(backoff(hasty, first=0.02, longest=1))

    async def _receive(self, seconds: int) -> bool:
        """Store events until the app holds no more, obey any halt, and say whether any came."""
        link, came = self._link, False
        for _ in range(_MOST_PAGES):
            chat = link.chat
            arrivals = await link.channel.receive(chat.room, chat.cursor, 0 if came else seconds)
            came |= bool(arrivals.events) or arrivals.more
            self._caught_up = False
            try:
                self._intake.store(arrivals, self._greeting())
            except BaseException:
                link.channel.forget_unstored()
                self._halt_without_storing(arrivals.events)
                raise
            await self._slash.obey_halts()
            if not arrivals.more:
                break
        self._caught_up = True
        self._changed()
        return came

    def _halt_without_storing(self, events: list[Incoming]) -> None:
        """Obey a pause or a stop even on a full disk."""
        link, chat = self._link, self._link.chat
        if chat.paired:
            new = [
                event for event in events if chat.may_be_owner(event) and not link.inbox.has(event)
            ]
            self._slash.engage_switch(new)
            self._core.process.nudge()

    def _may_act(self) -> bool:
        return self._caught_up and not self._core.switch.position.ends_process

    async def _obey(self) -> None:
        while self._may_act() and (event := self._slash.next_waiting()):
            await self._slash.obey(event)
            self._changed()

    async def _pass_on(self) -> None:
        while self._may_act() and (event := self._intake.next_waiting()):
            await self._intake.pass_on(event)
            self._link.succeeded("download")
            self._changed()

    def _greeting(self) -> str:
        return f"Paired. This is {self._core.settings.name}. {self._slash.help()}"

    def _is_working(self) -> bool:
        core, job = self._core, self._core.jobs.current()
        if not (job and job.from_chat):
            return False
        busy = jobs.state_of(core, job) in (JobState.RUNNING, JobState.QUEUED)
        return (
            busy and not talk.why_it_cannot_think(core) and not WakeQueue(core, Funds(core)).blocked
        )

    def _typing_is_due(self) -> bool:
        if self._typing_until is None:
            return self._is_working()
        return self._typing_until <= self._core.clock.now() or not self._is_working()

    async def _show_typing(self) -> None:
        link, typing = self._link, self._is_working()
        self._typing_until = self._core.clock.now() + _TYPING_SECONDS if typing else None
        with suppress(AutomatonError):
            await link.channel.show_typing(link.room, link.chat.own_name, typing=typing)
