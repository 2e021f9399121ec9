"""Keeps each chat's pairing, what came from its owner, and what is still to be sent to them."""

import json
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import storable
from automaton.features.chat.channel import ChatFile, Incoming, Outgoing, Press
from automaton.features.chat.formatting import Span, from_sentences, split
from automaton.runtime.hooks import RetentionRule, old_rows
from automaton.runtime.redaction import known_secrets, without_secrets
from automaton.sandbox.files import Folder

_MIGRATIONS = [
    """
    CREATE TABLE chats (
        id TEXT PRIMARY KEY,
        app TEXT NOT NULL UNIQUE,
        own_name TEXT NOT NULL,
        code_hash TEXT,
        code_expires_at REAL NOT NULL,
        owner TEXT,
        room TEXT,
        cursor TEXT,
        notices_seen INTEGER NOT NULL DEFAULT 0,
        fresh INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE chat_inbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        chat TEXT NOT NULL,
        event_id TEXT NOT NULL,
        event TEXT,
        UNIQUE (chat, event_id)
    );
    CREATE INDEX chat_inbox_waiting ON chat_inbox (chat) WHERE event IS NOT NULL;
    CREATE TABLE chat_outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        chat TEXT NOT NULL,
        key TEXT NOT NULL,
        spans TEXT NOT NULL DEFAULT '[]',
        file TEXT,
        buttons TEXT NOT NULL DEFAULT '[]',
        quiet INTEGER NOT NULL,
        urgent INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE chat_cards (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        chat TEXT NOT NULL,
        approval INTEGER NOT NULL,
        fingerprint TEXT NOT NULL,
        key TEXT NOT NULL,
        message TEXT,
        open INTEGER NOT NULL DEFAULT 1
    );
    CREATE INDEX chat_cards_open ON chat_cards (chat) WHERE open;
    CREATE TABLE chat_approvals (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        approval INTEGER NOT NULL UNIQUE,
        micros INTEGER NOT NULL
    );
    """,
    "CREATE INDEX chat_approvals_by_age ON chat_approvals (at);",
]
_REPEAT = Span("Sent again, in case it did not arrive:\n", ("i",))
_DAYS_KEPT = 30
_MOST_FILES_WAITING, _MOST_BYTES_WAITING = 100, 500 * 2**20


def migrate(core: Core) -> None:
    core.database.migrate("chat", _MIGRATIONS)


RULES = [
    RetentionRule(forget, lambda _: _DAYS_KEPT)
    for forget in (
        old_rows("chat_inbox", "event IS NULL"),
        old_rows("chat_cards", "NOT open"),
        old_rows("chat_approvals"),
    )
]


class ChatInbox:
    """Holds each event until it has been acted on, and then only its id, to know a repeat."""

    def __init__(self, core: Core, chat: str) -> None:
        self._core = core
        self._database = core.database
        self._chat = chat

    def has(self, event: Incoming) -> bool:
        sql = "SELECT 1 FROM chat_inbox WHERE chat = ? AND event_id = ?"
        return bool(self._database.row(sql, self._chat, event.id))

    def add(self, event: Incoming) -> None:
        sql = "INSERT OR IGNORE INTO chat_inbox (at, chat, event_id, event) VALUES (?, ?, ?, ?)"
        stored = json.dumps(asdict(event))
        self._database.run(sql, self._core.clock.now(), self._chat, event.id, stored)

    def waiting(self) -> list[Incoming]:
        sql = (
            "SELECT event FROM chat_inbox INDEXED BY chat_inbox_waiting "
            "WHERE chat = ? AND event IS NOT NULL ORDER BY id"
        )
        return [_incoming(stored) for (stored,) in self._database.rows(sql, self._chat)]

    def finish(self, event: Incoming) -> bool:
        """Mark it as acted on, in the transaction that acts. False if it was marked before."""
        sql = (
            "UPDATE chat_inbox SET event = NULL "
            "WHERE chat = ? AND event_id = ? AND event IS NOT NULL"
        )
        return bool(self._database.run(sql, self._chat, event.id).rowcount)


def _incoming(stored: str) -> Incoming:
    fields = json.loads(stored)
    fields["files"] = tuple(ChatFile(**each) for each in fields["files"])
    fields["press"] = fields["press"] and Press(**fields["press"])
    return Incoming(**fields)


@dataclass(frozen=True)
class Queued:
    id: int
    message: Outgoing
    file: str | None
    """The name of the file that it is, if it is one."""


class ChatOutbox:
    """Holds messages until the app has taken them. Answers to commands go first."""

    def __init__(self, core: Core, chat: str) -> None:
        self._core = core
        self._database = core.database
        self._chat = chat
        self._files = Folder(core.home.private.resolve())

    def reply(self, text: str) -> None:
        self.add(from_sentences(text), urgent=True)

    def add(
        self,
        spans: Iterable[Span],
        *,
        quiet: bool = False,
        urgent: bool = False,
        buttons: tuple[bool, ...] = (),
    ) -> str:
        """Queue a text without its secrets. Returns the key of its last part, with the buttons."""
        known = known_secrets(self._core.home, self._core.settings)
        parts, key = split(Span(without_secrets(text, known), tags) for text, tags in spans), ""
        for part in parts:
            self._insert(
                key := secrets.token_hex(16),
                spans=json.dumps(part),
                buttons=json.dumps(buttons if part is parts[-1] else ()),
                quiet=quiet,
                urgent=urgent,
            )
        return key

    def add_file(self, name: str, content: bytes, *, quiet: bool) -> None:
        """Queue a copy, since the agent may change its own before the app can be reached."""
        self._files.write(self._path(key := secrets.token_hex(16)), content)
        self._files.keep_newest("chat-outbox", _MOST_FILES_WAITING, _MOST_BYTES_WAITING)
        self._insert(key, file=storable(name), quiet=quiet)

    def content_of(self, queued: Queued) -> bytes | None:
        with suppress(AutomatonError):
            return self._files.read(self._path(queued.message.key))
        return None

    def count(self) -> int:
        sql = "SELECT count(*) FROM chat_outbox WHERE chat = ?"
        return int(self._database.value(sql, self._chat))

    def first(self) -> Queued | None:
        sql = "SELECT * FROM chat_outbox WHERE chat = ? ORDER BY urgent DESC, id LIMIT 1"
        if (row := self._database.row(sql, self._chat)) is None:
            return None
        spans = [Span(text, tuple(tags)) for text, tags in json.loads(row["spans"])]
        message = Outgoing(row["key"], spans, bool(row["quiet"]), tuple(json.loads(row["buttons"])))
        return Queued(row["id"], message, row["file"])

    def mark_as_repeat(self, queued: Queued) -> None:
        """Have a text say that it may have come before, lest one payment read as two."""
        if not queued.file and (spans := queued.message.spans)[0] != _REPEAT:
            self._database.update("chat_outbox", queued.id, spans=json.dumps([_REPEAT, *spans]))

    def remove(self, queued: Queued) -> None:
        self._database.run("DELETE FROM chat_outbox WHERE id = ?", queued.id)
        if queued.file:
            (self._files.root / self._path(queued.message.key)).unlink(missing_ok=True)

    def _insert(self, key: str, **columns: object) -> None:
        self._database.insert("chat_outbox", chat=self._chat, key=key, **columns)

    def _path(self, key: str) -> str:
        return f"chat-outbox/{key}"
