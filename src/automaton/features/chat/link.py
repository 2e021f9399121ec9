"""Bundles what all the work of one connected chat shares."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import TypeVar

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, explain
from automaton.core.notices import NoticeKind
from automaton.core.retries import Retries, Retry
from automaton.features.chat.approving import Cards
from automaton.features.chat.channel import ChatChannel, ChatOutageError, ChatSetupError, Incoming
from automaton.features.chat.connections import Chat, ChatConnections
from automaton.features.chat.store import ChatInbox, ChatOutbox

log = logging.getLogger(__name__)

T = TypeVar("T")
# Short, since a stop may be waiting.
_LONGEST_WAIT_SECONDS = 30
LONGEST_ASKED_SECONDS = 600
# Some minutes, so that a laptop's change of network tells nobody.
_OUTAGES_BEFORE_NOTICE = 10


class DisconnectedError(AutomatonError):
    def __init__(self) -> None:
        super().__init__("The chat was disconnected.")


class ChatLink:
    def __init__(self, core: Core, chat: Chat, channel: ChatChannel) -> None:
        self.core = core
        self.channel = channel
        self.app = chat.app
        self.connections = ChatConnections(core)
        self.retries = Retries(core.database, core.clock)
        self.inbox = ChatInbox(core, chat.id)
        self.outbox = ChatOutbox(core, chat.id)
        self.cards = Cards(core, chat.id, self.outbox, channel.prefix)
        self.outage_opening = f"{channel.title} cannot be reached, and is tried again."
        self._id = chat.id

    @property
    def chat(self) -> Chat:
        """Read it anew, since the owner may disconnect it at any moment."""
        if (chat := self.connections.get(self._id)) is None:
            raise DisconnectedError
        return chat

    @property
    def room(self) -> str:
        room = self.chat.room
        assert room
        return room

    def answer(self, event: Incoming, text: str) -> None:
        """Be done with an event, and queue the reply to it."""
        with self.core.database.transaction():
            if self.inbox.finish(event):
                self.outbox.reply(text)

    def failed(self, work: str, error: Exception) -> Retry:
        """Put off the next try, and tell the owner of a fault that lasts."""
        job, problem = self.chat.job(work), explain(error)
        asked = error.wait_seconds if isinstance(error, ChatOutageError) else 0
        asked = min(asked, LONGEST_ASKED_SECONDS)
        first, longest = max(asked, 1), max(asked, _LONGEST_WAIT_SECONDS)
        retry = self.retries.failed(job, problem, first=first, longest=longest)
        if retry.failures == 1:
            log.info("%s: %s failed: %s", self.app, work, problem)
        if isinstance(error, ChatSetupError):
            text = f"{problem} `automaton connect {self.app}` sets it up anew."
            self.core.notices.tell(NoticeKind.FAULT, text, dedupe_key=job)
        elif retry.failures >= _OUTAGES_BEFORE_NOTICE:
            text = f"{self.outage_opening} {problem}"
            self.core.notices.tell(NoticeKind.FAULT, text, dedupe_key=job)
        return retry

    def succeeded(self, work: str, *, for_good: bool = True) -> None:
        """End the wait. Two readers of one bot take turns, so one success need not end a fault."""
        job = self.chat.job(work)
        self.retries.clear(job)
        if for_good:
            self.core.notices.clear(job)


async def to_its_end(work: Awaitable[T], grace_seconds: float | None = None) -> T:
    """Await work that a stop of the process cuts off only after a grace, if at all."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(asyncio.wait_for(task, grace_seconds), return_exceptions=True)
        raise
