"""Wraps the home's one SQLite file. Each feature keeps its own tables and migrations."""

import json
import sqlite3
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from enum import Enum
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_type_hints

from automaton.core.clock import utc
from automaton.core.errors import AutomatonError
from automaton.core.usd import Usd

T = TypeVar("T")
Row = sqlite3.Row
# Above every id, so that the page of rows before it is the newest.
NEWEST = 2**62
_BUSY_SECONDS = 30
# A signature must be on disk before it is sent, even if the power then fails.
_SYNCHRONOUS = "FULL"
# Or the log would stay as large as the largest transaction.
_LOG_BYTES_KEPT = 8 * 2**20
# A wake that pays runs more distinct statements than the 128 that Python keeps compiled.
_STATEMENTS_KEPT = 512
_CACHE_KILOBYTES = 400
_STATE = ["CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;"]


class Database:
    def __init__(self, path: Path | str) -> None:
        self._connection = sqlite3.connect(
            path, timeout=_BUSY_SECONDS, isolation_level=None, cached_statements=_STATEMENTS_KEPT
        )
        self._connection.row_factory = Row
        self._up_to_date: set[str] = set()
        # Closing folds the log into the file, and must not wait for a garbage collection.
        weakref.finalize(self, _close_if_ours, self._connection)
        self.run("PRAGMA journal_mode = WAL")
        # The system caches the file too, and its cache is not part of a sleeping agent.
        self.run(f"PRAGMA cache_size = -{_CACHE_KILOBYTES}")
        self.run(f"PRAGMA journal_size_limit = {_LOG_BYTES_KEPT}")
        self.run(f"PRAGMA synchronous = {_SYNCHRONOUS}")
        self.run("CREATE TABLE IF NOT EXISTS versions (feature TEXT PRIMARY KEY, version INTEGER)")
        self.migrate("state", _STATE)

    def close(self) -> None:
        self._connection.close()

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(sql, values)

    def insert(self, table: str, **columns: object) -> int:
        marks = ", ".join("?" * len(columns))
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})"
        return self.run(sql, *columns.values()).lastrowid or 0

    def update(self, table: str, row_id: int | str, **columns: object) -> None:
        changes = ", ".join(f"{column} = ?" for column in columns)
        self.run(f"UPDATE {table} SET {changes} WHERE id = ?", *columns.values(), row_id)

    def rows(self, sql: str, *values: object) -> list[Row]:
        return self.run(sql, *values).fetchall()

    def row(self, sql: str, *values: object) -> Row | None:
        return next(iter(self.rows(sql, *values)), None)

    def records(self, kind: type[T], sql: str, *values: object) -> list[T]:
        """Read rows into a dataclass, whose fields are the columns' names.

        A field that is an enum, a bool, `Usd` or a `datetime` gets its column in that form.
        """
        if not (rows := self.rows(sql, *values)):
            return []
        columns, readers = rows[0].keys(), _readers(cast(Hashable, kind))

        def read(row: Row) -> T:
            fields = dict(zip(columns, row, strict=True))
            for column, reader in readers.items():
                if fields.get(column) is not None:
                    fields[column] = reader(fields[column])
            return kind(**fields)

        return list(map(read, rows))

    def value(self, sql: str, *values: object) -> Any:
        row = self.row(sql, *values)
        return row[0] if row else None

    def recall(self, key: str) -> Any:
        """Read a JSON value from the key-value table `state`, or None."""
        return json.loads(self.value("SELECT value FROM state WHERE key = ?", key) or "null")

    def keep(self, key: str, value: object) -> None:
        """Store a JSON value in `state`. None removes it. Money belongs in a typed table."""
        if value is None:
            self.run("DELETE FROM state WHERE key = ?", key)
        else:
            self.run("INSERT OR REPLACE INTO state VALUES (?, ?)", key, json.dumps(value))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all or nothing, holding the write lock. It nests. Never await inside one."""
        nested = self._connection.in_transaction
        self.run("SAVEPOINT inner" if nested else "BEGIN IMMEDIATE")
        try:
            yield
            self.run("RELEASE inner" if nested else "COMMIT")
        except BaseException:
            # After some failures, such as a full disk, SQLite has already rolled back.
            if self._connection.in_transaction:
                self.run("ROLLBACK TO inner" if nested else "ROLLBACK")
                if nested:
                    self.run("RELEASE inner")
            raise

    @contextmanager
    def unhurried(self) -> Iterator[None]:
        """Skip the fsync: writes survive a crash, but a power cut only after a later write."""
        self.run("PRAGMA synchronous = NORMAL")
        try:
            yield
        finally:
            self.run(f"PRAGMA synchronous = {_SYNCHRONOUS}")

    def try_to_write(self, write: Callable[[], None]) -> bool:
        """Make a write that nothing should wait or fail for: no fsync, and no wait for the lock.

        Inside a transaction it commits with that, and raises only if that was lost with it.
        """
        nested = self._connection.in_transaction
        self.run("PRAGMA busy_timeout = 0")
        try:
            with nullcontext() if nested else self.unhurried(), self.transaction():
                write()
        except sqlite3.Error:
            if nested and not self._connection.in_transaction:
                raise
            return False
        finally:
            self.run(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
        return True

    @contextmanager
    def at_one_moment(self) -> Iterator[None]:
        """Let several reads see the same state, whatever another process writes meanwhile."""
        self.run("SAVEPOINT reading")
        try:
            yield
        finally:
            self.run("RELEASE reading")

    def first_cut_off(self, table: str) -> int | None:
        """Find the first id that is missing from the end of an append-only table."""
        last = f"SELECT coalesce(max(id), 0) FROM {table}"
        sql = f"SELECT ({last}) + 1 FROM sqlite_sequence WHERE name = ? AND seq > ({last})"
        missing: int | None = self.value(sql, table)
        return missing

    def migrate(self, feature: str, steps: Sequence[str]) -> None:
        """Apply the steps that this file has not seen. `steps` only ever grows at its end."""
        if feature in self._up_to_date:
            return
        if self._version(feature) == len(steps):
            # An open transaction could still take its migration back.
            if not self._connection.in_transaction:
                self._up_to_date.add(feature)
            return
        with self.transaction():
            version = self._version(feature)
            if version > len(steps):
                raise AutomatonError(
                    "This home was written by a newer release of automaton. Upgrade to open it."
                )
            for step in steps[version:]:
                for statement in _statements(step):
                    self.run(statement)
            self.run("INSERT OR REPLACE INTO versions VALUES (?, ?)", feature, len(steps))

    def _version(self, feature: str) -> int:
        return self.value("SELECT version FROM versions WHERE feature = ?", feature) or 0


@cache
def _readers(kind: Any) -> dict[str, Callable[[Any], object]]:
    return {
        name: utc if form is datetime else form
        for name, hint in get_type_hints(kind).items()
        for form in (hint, *get_args(hint))
        if form in (bool, Usd, datetime) or (isinstance(form, type) and issubclass(form, Enum))
    }


def _close_if_ours(connection: sqlite3.Connection) -> None:
    with suppress(sqlite3.ProgrammingError):  # It is another thread's.
        connection.close()


def _statements(script: str) -> Iterator[str]:
    """Split a script, since `executescript` would commit the migration's transaction."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    assert not statement.strip(), statement


def append_only(table: str) -> str:
    """Return the SQL for triggers that refuse every update and delete on `table`."""
    return "".join(
        f"CREATE TRIGGER {table}_no_{action} BEFORE {action} ON {table} "
        f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END;\n"
        for action in ("update", "delete")
    )


NEWEST_KEPT = 1000
BATCH = 200


def old_ids(
    database: Database,
    table: str,
    before: float,
    *,
    finished: str = "true",
    among: str = "true",
    dated: str = "at",
) -> list[int]:
    """List a batch of the oldest `finished` rows, never one of the table's newest thousand.

    Ids follow time, so the search ends at the first young row and needs no index of dates.
    """
    rows = database.rows(
        f"SELECT id, {dated} < ?1 AS old FROM {table} WHERE {among} AND (NOT old OR {finished}) "
        f"AND id <= (SELECT max(id) FROM {table}) - ?2 ORDER BY id LIMIT ?3",
        before,
        NEWEST_KEPT,
        BATCH,
    )
    return [row["id"] for row in takewhile(lambda row: row["old"], rows)]


def remove(database: Database, table: str, values: Sequence[object], *, by: str = "id") -> int:
    sql = f"DELETE FROM {table} WHERE {by} IN (SELECT value FROM json_each(?))"
    return database.run(sql, json.dumps(values)).rowcount if values else 0
