"""Keeps a session running for each connected chat, whatever the agent's state."""

import asyncio
import logging
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from automaton.agent.component import BriefingView, Component, Kernel
from automaton.core.errors import AutomatonError, explain
from automaton.core.notices import NoticeKind
from automaton.core.workers import Routine, Workers
from automaton.features.chat.connections import Chat, ChatConnections
from automaton.features.chat.link import ChatLink, DisconnectedError
from automaton.features.chat.session import ChatSession

log = logging.getLogger(__name__)

# An app that is down must hold up neither a start nor a stop for long.
_PATIENCE_SECONDS = 3
_ON_A_PHONE = "[Your owner is in a chat app, and gets a file only through message_owner's files.]"


class Chats(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._connections = ChatConnections(self.core)
        self._sessions: dict[str, ChatSession] = {}
        self._triggered = asyncio.Event()
        self._listening = False
        self.core.notices.on_told.append(self._triggered.set)

    def recall(self, view: BriefingView) -> str:
        job = self.core.jobs.get(view.wake.job)
        return _ON_A_PHONE if job and job.from_chat and not view.shows(_ON_A_PHONE) else ""

    async def catch_up(self) -> None:
        self._follow_connections()
        await _briefly(session.catch_up() for session in self._sessions.values())

    def routines(self, workers: Workers) -> Sequence[Routine]:
        return [Routine(partial(self._start_what_is_due, workers), self._triggered)]

    async def serve(self) -> None:
        self._listening = True
        self._triggered.set()

    async def aclose(self) -> None:
        sessions, self._sessions, self._listening = self._sessions.values(), {}, False
        if self.core.switch.position.ends_process:
            await _briefly(session.say_last_words() for session in sessions)

    async def _start_what_is_due(self, workers: Workers) -> float | None:
        self._follow_connections()
        times = []
        for session in self._sessions.values():
            try:
                times.append(session.start_what_is_due(workers.once, listen=self._listening))
            except DisconnectedError:
                continue
            except Exception as error:
                # The agent must live on, and a stop be heard. The next heartbeat tries again.
                log.warning("chat: %s", explain(error))
        return min(filter(None, times), default=None)

    def _follow_connections(self) -> None:
        """End the sessions of old connections before any starts, so that no two read one bot."""
        chats = {chat.id: chat for chat in self._connections.all()}
        for gone in self._sessions.keys() - chats.keys():
            self._sessions.pop(gone).end()
        for new in chats.keys() - self._sessions.keys():
            self._open(chats[new])

    def _open(self, chat: Chat) -> None:
        core, resources = self.core, self.kernel.resources
        try:
            channel = self._connections.channel(chat, resources.bank.wallet.http)
        except AutomatonError as error:
            text = f"{chat.title} is not heard. {error}"
            return core.notices.tell(NoticeKind.FAULT, text, dedupe_key=chat.job("receive"))
        link = ChatLink(core, chat, channel)
        self._sessions[chat.id] = ChatSession(link, resources.workspace, self._triggered.set)


async def _briefly(work: Iterable[Awaitable[None]]) -> None:
    with suppress(TimeoutError, DisconnectedError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await asyncio.gather(*work)
