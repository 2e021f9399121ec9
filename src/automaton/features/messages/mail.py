"""Stores every message in and out for a week, as the queue for sending and against replays."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import DAY, Clock
from automaton.core.database import Database
from automaton.core.fields import Address
from automaton.core.text import Origin
from automaton.features.messages.wire import MessageBody
from automaton.runtime.hooks import AFTER_RESTORE

# Longer than any message may be old, plus the time for which its sender tries.
KEPT_DAYS = 7
# After these a reply wakes nobody, so two agents cannot keep each other talking.
MOST_ROUNDS = 5
_MIGRATIONS = [
    """
    CREATE TABLE mail (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        incoming INTEGER NOT NULL,
        peer TEXT NOT NULL,
        origin TEXT NOT NULL,
        status TEXT NOT NULL,
        text TEXT NOT NULL,
        letter_id TEXT NOT NULL,
        verified INTEGER NOT NULL,
        automatic INTEGER NOT NULL,
        door TEXT,
        relay_id TEXT,
        token TEXT,
        answers INTEGER,
        round INTEGER NOT NULL,
        inbox_id INTEGER,
        tries INTEGER NOT NULL,
        next_at REAL NOT NULL,
        remark TEXT NOT NULL
    );
    CREATE UNIQUE INDEX mail_once ON mail (peer, verified, letter_id) WHERE incoming;
    CREATE INDEX mail_by_age ON mail (at);
    CREATE INDEX mail_by_peer ON mail (peer, at);
    CREATE INDEX mail_by_status ON mail (status);
    CREATE INDEX mail_by_token ON mail (token) WHERE token IS NOT NULL;
    CREATE INDEX mail_by_question ON mail (answers) WHERE answers IS NOT NULL;
    CREATE INDEX mail_by_inbox ON mail (inbox_id) WHERE inbox_id IS NOT NULL;
    """,
    """
    ALTER TABLE mail RENAME COLUMN letter_id TO wire_id;
    ALTER TABLE mail RENAME COLUMN door TO peer_url;
    """,
]


class MessageStatus(StrEnum):
    PASSED_ON = "passed on"  # To the agent's own conversation.
    WAITING = "waiting"  # For a conversation of its own.
    ANSWERED = "answered"
    UNANSWERED = "unanswered"
    QUEUED = "queued"
    DELIVERED = "delivered"
    FAILED = "failed"
    KEPT = "kept"  # An answer that its recipient must fetch.


@dataclass(frozen=True)
class StoredMessage:
    at: float
    incoming: bool
    peer: Address
    origin: Origin
    """Whose words it holds."""
    status: MessageStatus
    text: str
    wire_id: str
    """The id in its body, by which copies are dropped and replies name it."""
    verified: bool = True
    """False if only a relay vouches for the peer, and for the answer to such a message."""
    automatic: bool = False
    peer_url: str | None = None
    """Without one, the way is the relay."""
    relay_id: str | None = None
    token: str | None = None
    """Lets its sender fetch the answer."""
    answers: int | None = None
    round: int = 0
    """Its place in a chain of the agent's own messages, each written on a reply to the last."""
    inbox_id: int | None = None
    """What it put before the agent."""
    tries: int = 0
    next_at: float = 0
    remark: str = ""
    id: int = 0


class Mail:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("mail", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def add(self, message: StoredMessage) -> StoredMessage:
        columns = {name: value for name, value in vars(message).items() if name != "id"}
        with self._database.transaction():
            self._database.run("DELETE FROM mail WHERE at < ?", message.at - KEPT_DAYS * DAY)
            return replace(message, id=self._database.insert("mail", **columns))

    def note_gap(self) -> None:
        """Record that until now the same key lived elsewhere, and took messages unknown here."""
        self._database.keep("mail_gap_until", int(self._clock.now()))

    def may_have_forgotten(self, signed_at: float) -> bool:
        return bool(signed_at < (self._database.recall("mail_gap_until") or 0))

    def change(self, message: StoredMessage, **columns: Any) -> StoredMessage:
        self._database.update("mail", message.id, **columns)
        return replace(message, **columns)

    def get(self, message_id: int | None) -> StoredMessage | None:
        return self._first("id = ?", message_id)

    def by_token(self, token: str) -> StoredMessage | None:
        return self._first("token = ?", token)

    def answer_to(self, message: StoredMessage) -> StoredMessage | None:
        return self._first("answers = ? ORDER BY id DESC", message.id)

    def latest(self, most: int) -> list[StoredMessage]:
        """List the latest, oldest first."""
        return self._select("true ORDER BY id DESC LIMIT ?", most)[::-1]

    def before(self, message: StoredMessage, most: int) -> list[StoredMessage]:
        """List what its sender provably wrote or was told, oldest first."""
        if not message.verified:
            return []
        condition = "peer = ?1 AND verified AND coalesce(answers, id) < ?2 AND id != ?2"
        found = self._select(
            f"{condition} ORDER BY id DESC LIMIT ?3", message.peer, message.id, most
        )
        return found[::-1]

    def next_waiting(self) -> StoredMessage | None:
        return self._first("status = ? ORDER BY id", MessageStatus.WAITING)

    def next_to_send(self, most: int) -> list[StoredMessage]:
        """List the oldest for each destination, so that messages arrive in order. Soonest first."""
        heads = "SELECT min(id) FROM mail WHERE status = ? GROUP BY peer, peer_url"
        return self._select(
            f"id IN ({heads}) ORDER BY next_at, id LIMIT ?", MessageStatus.QUEUED, most
        )

    def url_of(self, peer: Address) -> str | None:
        """Give the latest URL that it named under its signature, or that took a message."""
        proven = "peer_url IS NOT NULL AND (incoming OR status = ?)"
        message = self._first(
            f"peer = ? AND {proven} ORDER BY id DESC", peer, MessageStatus.DELIVERED
        )
        return message.peer_url if message else None

    def asked(self, peer: Address, body: MessageBody, *, marked: bool) -> StoredMessage | None:
        """Find the message that a body replies to. One with no marks replies to our latest."""
        if marked:
            return self._first("peer = ? AND NOT incoming AND wire_id = ?", peer, body.re)
        return self._first("peer = ? AND NOT incoming AND round ORDER BY id DESC", peer)

    def round_with(self, peer: Address, *, within: float) -> int:
        """Give the round of our latest message to `peer`, if that is so recent."""
        since = self._clock.now() - within
        message = self._first("peer = ? AND NOT incoming AND at > ? ORDER BY id DESC", peer, since)
        return message.round if message else 0

    def round_of(self, inbox_id: int) -> int:
        return self._database.value("SELECT round FROM mail WHERE inbox_id = ?", inbox_id) or 0

    def count(self, within: float = KEPT_DAYS * DAY, **equal: object) -> int:
        """Count the messages of the last so many seconds that have these values."""
        conditions = "".join(f" AND {column} = ?" for column in equal)
        sql = f"SELECT count(*) FROM mail WHERE at > ?{conditions}"
        return int(self._database.value(sql, self._clock.now() - within, *equal.values()))

    def _first(self, condition: str, *values: object) -> StoredMessage | None:
        return next(iter(self._select(f"{condition} LIMIT 1", *values)), None)

    def _select(self, condition: str, *values: object) -> list[StoredMessage]:
        sql = f"SELECT * FROM mail WHERE {condition}"
        return self._database.records(StoredMessage, sql, *values)


@AFTER_RESTORE
def note_gap(core: Core) -> None:
    Mail(core.database, core.clock).note_gap()
