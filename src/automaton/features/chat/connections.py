"""Connects and disconnects chat apps, and pairs each with the one account that is the owner.

A token is kept in a file, and the rest in the database. A connection needs both.
"""

import hashlib
import secrets
from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.clock import HOUR
from automaton.core.errors import AutomatonError
from automaton.core.home import Home, SecretFile
from automaton.core.http import Http
from automaton.core.notices import NoticeKind
from automaton.core.retries import Retries
from automaton.features.chat.channel import Bot, ChatChannel, Incoming
from automaton.features.chat.matrix import Matrix
from automaton.features.chat.store import ChatOutbox, migrate
from automaton.features.chat.telegram import Telegram
from automaton.runtime.hooks import AFTER_RESTORE, SECRETS

APPS: dict[str, type[ChatChannel]] = {"telegram": Telegram, "matrix": Matrix}
CODE_SECONDS = HOUR
WORK = ("receive", "obey", "download", "send", "type")
"""What a chat tries again, each by itself."""


@dataclass(frozen=True)
class Chat:
    id: str
    """New at each `connect`, so that nothing of an earlier connection carries over."""
    app: str
    own_name: str
    code_hash: str | None
    """Until it is paired."""
    code_expires_at: float
    owner: str | None
    room: str | None
    """Where these two are set before pairing, only that account in that room can pair."""
    cursor: str | None
    notices_seen: int
    fresh: bool
    """Whether the next message starts a new conversation."""

    @property
    def paired(self) -> bool:
        return self.code_hash is None

    @property
    def title(self) -> str:
        return APPS[self.app].title

    def may_be_owner(self, event: Incoming) -> bool:
        return self.owner in (None, event.sender) and self.room in (None, event.room)

    def has_code(self, code: str) -> bool:
        return secrets.compare_digest(_hashed(code), self.code_hash or "")

    def job(self, work: str) -> str:
        """Name some of its `WORK`, for the retries and for a notice that it fails."""
        return f"chat:{self.app}:{work}"


class ChatConnections:
    def __init__(self, core: Core) -> None:
        migrate(core)
        self._core = core
        self._database = core.database
        self._bots = _bots(core.home)

    def all(self) -> list[Chat]:
        return self._database.records(Chat, "SELECT * FROM chats ORDER BY app")

    def get(self, chat_id: str) -> Chat | None:
        return next((chat for chat in self.all() if chat.id == chat_id), None)

    def channel(self, chat: Chat, http: Http) -> ChatChannel:
        if (bot := self._bots.read().get(chat.id)) is None:
            raise AutomatonError(f"Its token is gone. Run `automaton connect {chat.app}` again.")
        return APPS[chat.app](http, self._core.clock, bot)

    def add(
        self,
        app: str,
        bot: Bot,
        own_name: str,
        *,
        owner: str | None = None,
        room: str | None = None,
        cursor: str | None = None,
    ) -> str:
        """Connect an app, in place of any earlier connection. Returns the code that pairs it."""
        chat_id, code = secrets.token_hex(8), secrets.token_hex(8)
        with self._database.transaction():
            self.remove(app)
            self._bots.write(self._bots.read() | {chat_id: bot})
            self._database.insert(
                "chats",
                id=chat_id,
                app=app,
                own_name=own_name,
                code_hash=_hashed(code),
                code_expires_at=self._core.clock.now() + CODE_SECONDS,
                owner=owner,
                room=room,
                cursor=cursor,
            )
            self._core.audit.record("owner", f"connected {app} as {own_name}")
            self.drop_unused_tokens()
        return code

    def pair(self, chat: Chat, event: Incoming) -> None:
        core = self._core
        core.audit.record("owner", f"paired {chat.app} with the account {event.sender}")
        text = f"{chat.title} is paired with the account {event.sender}."
        core.notices.tell(NoticeKind.ALERT, f"{text} `automaton disconnect {chat.app}` ends that.")
        seen = core.notices.newest_id()
        self.update(chat, code_hash=None, owner=event.sender, room=event.room, notices_seen=seen)

    def update(self, chat: Chat, **columns: object) -> None:
        self._database.update("chats", chat.id, **columns)

    def remove(self, app: str) -> bool:
        """Forget an app's token, pairing and unfinished messages. False if it had none."""
        core, chat = self._core, next((each for each in self.all() if each.app == app), None)
        if chat is None:
            return False
        with self._database.transaction():
            outbox = ChatOutbox(core, chat.id)
            while queued := outbox.first():
                outbox.remove(queued)
            for table, column in (("chats", "id"), ("chat_inbox", "chat"), ("chat_cards", "chat")):
                self._database.run(f"DELETE FROM {table} WHERE {column} = ?", chat.id)
            for work in WORK:
                Retries(core.database, core.clock).clear(chat.job(work))
            core.notices.clear(f"chat:{app}")
            core.audit.record("owner", f"disconnected {app}")
        return True

    def drop_unused_tokens(self) -> None:
        used, bots = {chat.id for chat in self.all()}, self._bots.read()
        if bots.keys() - used:
            self._bots.write({chat_id: bot for chat_id, bot in bots.items() if chat_id in used})


def _hashed(code: str) -> str:
    return hashlib.sha256(code.lower().encode(errors="replace")).hexdigest()


def _bots(home: Home) -> SecretFile[dict[str, Bot]]:
    return SecretFile(
        home.private / "chat.json",
        lambda stored: {chat_id: Bot(**bot) for chat_id, bot in dict(stored).items()},
        "run `automaton connect` again",
    )


@SECRETS
def tokens(home: Home) -> list[str]:
    return [bot.token for bot in _bots(home).read().values()]


@AFTER_RESTORE
def disconnect_all(core: Core) -> None:
    """Leave the bots to the original, which may still run, or may have disconnected a thief."""
    connections = ChatConnections(core)
    for chat in connections.all():
        connections.remove(chat.app)
        text = f"{chat.title} is disconnected, since another copy of the agent may use its bot."
        core.notices.tell(NoticeKind.ALERT, f"{text} `automaton connect {chat.app}` pairs it anew.")
    _bots(core.home).path.unlink(missing_ok=True)
