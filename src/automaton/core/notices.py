"""Stores and logs what the agent and its runtime tell the owner."""

import json
import logging
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from automaton.core.clock import Clock
from automaton.core.database import NEWEST, Database
from automaton.core.text import excerpt, storable

log = logging.getLogger(__name__)

_MOST_CAUGHT_UP = 200
_MIGRATIONS = [
    """
    CREATE TABLE notices (
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        kind TEXT NOT NULL,
        text TEXT NOT NULL,
        standing TEXT,
        wake INTEGER
    );
    CREATE UNIQUE INDEX notices_standing ON notices (standing) WHERE standing IS NOT NULL;
    CREATE INDEX notices_by_kind ON notices (kind, id);
    """,
    "ALTER TABLE notices ADD COLUMN files TEXT;",
]


class NoticeKind(StrEnum):
    MESSAGE = "message"  # The model's own words.
    BRAKE = "brake"
    FAULT = "fault"
    DISTRESS = "distress"
    DEATH = "death"
    REVIVAL = "revival"
    APPROVAL = "approval"
    MONEY = "money"
    FROZEN = "frozen"
    UPDATE = "update"
    DRIFT = "drift"
    FAMILY = "family"  # A descendant's own words, or what became of it.
    ALERT = "alert"
    DIGEST = "digest"


@dataclass(frozen=True)
class Notice:
    id: int
    at: datetime
    kind: NoticeKind
    text: str
    wake: int | None


class Notices:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("notices", _MIGRATIONS)
        self._database = database
        self._clock = clock
        self._logged: deque[int | None] = deque(maxlen=_MOST_CAUGHT_UP)
        self._caught_up_to: int | None = None
        self.on_told: list[Callable[[], None]] = []
        """Called inside the teller's transaction, so each may only set off later work."""

    def tell(
        self,
        kind: NoticeKind,
        text: str,
        *,
        dedupe_key: str | None = None,
        wake: int | None = None,
        files: Sequence[str] = (),
    ) -> None:
        """Tell the owner. With a `dedupe_key` it is told once, until that key is cleared."""
        told = self._database.run(
            "INSERT OR IGNORE INTO notices VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            *(self._clock.now(), kind, storable(text), dedupe_key, wake),
            json.dumps(files) if files else None,
        )
        if told.rowcount:
            self._log(told.lastrowid, kind, text)
            for listener in self.on_told:
                listener()

    def files_of(self, notice: Notice) -> list[str]:
        """Give the paths in the workspace of the files that the agent sent with it."""
        stored = self._database.value("SELECT files FROM notices WHERE id = ?", notice.id)
        return list(json.loads(stored or "[]"))

    def log_from_other_processes(self) -> None:
        """Log what other processes, such as a local child, have added since the last call."""
        if self._caught_up_to is None:
            self._caught_up_to = self.newest_id()
        for notice in self.after(self._caught_up_to, _MOST_CAUGHT_UP):
            self._caught_up_to = notice.id
            if notice.id not in self._logged:
                self._log(notice.id, notice.kind, notice.text)

    def tell_of_skipped(self, what: str, problems: list[str]) -> None:
        """Tell the owner once what cannot be loaded, and again only when the problems differ."""
        key = f"skipped:{what}"
        if problems == (self._database.recall(key) or []):
            return
        with self._database.transaction():
            self._database.keep(key, problems or None)
            self.clear(key)
            if problems:
                text = f"Skipped until it is mended: {excerpt(' '.join(problems), 1500)}"
                self.tell(NoticeKind.FAULT, text, dedupe_key=key)

    def clear(self, dedupe_key: str) -> None:
        """Clear a dedupe key and those under it, such as `model:quota` under `model`."""
        self._database.run(
            "UPDATE notices SET standing = NULL WHERE standing IS NOT NULL "
            "AND (standing = ?1 OR substr(standing, 1, length(?1) + 1) = ?1 || ':')",
            dedupe_key,
        )

    def standing(self) -> list[Notice]:
        """List the notices whose condition still holds: their dedupe key is not cleared."""
        return self._select("standing IS NOT NULL ORDER BY +id")

    def get(self, notice_id: int) -> Notice | None:
        return next(iter(self._select("id = ?", notice_id)), None)

    def newest_id(self) -> int:
        return self._database.value("SELECT max(id) FROM notices") or 0

    def after(self, notice_id: int, most: int = -1) -> list[Notice]:
        return self._select("id > ? ORDER BY id LIMIT ?", notice_id, most)

    def latest(
        self, most: int, kind: NoticeKind | None = None, *, before: int = NEWEST
    ) -> list[Notice]:
        """List the latest notices, oldest first."""
        page = "id < ? ORDER BY id DESC LIMIT ?"
        if kind:
            return self._select(f"kind = ? AND {page}", kind, before, most)[::-1]
        return self._select(page, before, most)[::-1]

    def _log(self, notice_id: int | None, kind: NoticeKind, text: str) -> None:
        self._logged.append(notice_id)
        routine = kind in (NoticeKind.MESSAGE, NoticeKind.FAMILY, NoticeKind.DIGEST)
        facts = {"event": "notice", "notice": notice_id, "kind": kind}
        level = logging.INFO if routine else logging.WARNING
        log.log(level, "%s: %s", kind, text, extra={"facts": facts})

    def _select(self, condition: str, *values: object) -> list[Notice]:
        sql = f"SELECT id, at, kind, text, wake FROM notices WHERE {condition}"
        return self._database.records(Notice, sql, *values)
