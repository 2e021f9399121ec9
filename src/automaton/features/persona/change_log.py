"""Records each change to `self/`: who made it, when, to which files, and after reading what."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from automaton.core.base import Core
from automaton.core.clock import HOUR
from automaton.core.database import NEWEST
from automaton.core.errors import AutomatonError

MOST_CHANGES_AN_HOUR = 20

_MIGRATIONS = [
    """
    CREATE TABLE changes (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        author TEXT NOT NULL,
        summary TEXT NOT NULL,
        tainted INTEGER NOT NULL,
        reverts INTEGER,
        commit_id TEXT
    );
    CREATE INDEX changes_by_author ON changes (author, at);
    CREATE INDEX changes_unfinished ON changes (id) WHERE commit_id IS NULL;
    CREATE TABLE edits (
        change INTEGER NOT NULL,
        path TEXT NOT NULL,
        old TEXT,
        new TEXT,
        tainted INTEGER NOT NULL,
        PRIMARY KEY (change, path)
    );
    CREATE INDEX edits_by_path ON edits (path, change);
    """
]


class Author(StrEnum):
    AGENT = "agent"
    OWNER = "owner"
    HAND = "owner by hand"
    RUNTIME = "runtime"


@dataclass(frozen=True)
class Change:
    id: int
    at: datetime
    author: Author
    summary: str
    tainted: bool
    reverts: int | None
    commit: str | None
    """None until the files are written and committed."""


@dataclass(frozen=True)
class Edit:
    """Holds one file's versions before and after a change. None is no file."""

    path: str
    old: str | None
    new: str | None
    tainted: bool


class ChangeLog:
    def __init__(self, core: Core) -> None:
        core.database.migrate("changes", _MIGRATIONS)
        self._database = core.database
        self._core = core

    def begin(
        self, author: Author, summary: str, edits: Sequence[Edit], reverts: int | None = None
    ) -> Change:
        with self._database.transaction():
            number = self._database.insert(
                "changes",
                at=self._core.clock.now(),
                author=author,
                summary=summary,
                tainted=any(edit.tainted for edit in edits),
                reverts=reverts,
            )
            for edit in edits:
                self._database.insert("edits", change=number, **vars(edit))
        return self.get(number)

    def finish(self, change: Change, commit: str) -> None:
        self._database.update("changes", change.id, commit_id=commit)

    def get(self, number: int) -> Change:
        if 0 < number < 2**63 and (found := self._select("id = ?", number)):
            return found[0]
        raise AutomatonError(f"There is no change {number}.")

    def latest(self, most: int, *, before: int = NEWEST) -> list[Change]:
        """List the latest changes, oldest first."""
        return self._select("id < ? ORDER BY id DESC LIMIT ?", before, most)[::-1]

    def touching(self, path: str) -> list[Change]:
        """List the changes to one file, oldest first."""
        return self._select("id IN (SELECT change FROM edits WHERE path = ?) ORDER BY id", path)

    def unfinished(self) -> list[Change]:
        return self._select("commit_id IS NULL ORDER BY id")

    def next_to_undo(self) -> Change:
        """Find the agent's last change that stands, so that undoing again goes further back."""
        undone = "SELECT reverts FROM changes WHERE reverts IS NOT NULL"
        condition = f"author = ? AND reverts IS NULL AND id NOT IN ({undone})"
        if found := self._select(f"{condition} ORDER BY id DESC LIMIT 1", Author.AGENT):
            return found[0]
        raise AutomatonError("No change of yours is left to revert.")

    def edits(self, change: Change) -> list[Edit]:
        sql = "SELECT path, old, new, tainted FROM edits WHERE change = ? ORDER BY path"
        return self._database.records(Edit, sql, change.id)

    def last_to_touch(self, path: str) -> int:
        return int(self._database.value("SELECT max(change) FROM edits WHERE path = ?", path))

    def is_tainted(self, path: str, *, before: int = NEWEST) -> bool:
        sql = (
            "SELECT tainted AND new IS NOT NULL FROM edits WHERE path = ? AND change < ? "
            "ORDER BY change DESC LIMIT 1"
        )
        return bool(self._database.value(sql, path, before))

    def why_agent_must_wait(self) -> str | None:
        sql = "SELECT at FROM changes WHERE author = ? ORDER BY at DESC LIMIT 1 OFFSET ?"
        oldest = self._database.value(sql, Author.AGENT, MOST_CHANGES_AN_HOUR - 1)
        if oldest is None or oldest + HOUR <= self._core.clock.now():
            return None
        return (
            f"You have changed yourself {MOST_CHANGES_AN_HOUR} times in an hour, which is the "
            f"limit. Try again after {self._core.zone.minute(oldest + HOUR)}."
        )

    def _select(self, condition: str, *values: object) -> list[Change]:
        columns = 'id, at, author, summary, tainted, reverts, commit_id AS "commit"'
        sql = f"SELECT {columns} FROM changes WHERE {condition}"
        return self._database.records(Change, sql, *values)
