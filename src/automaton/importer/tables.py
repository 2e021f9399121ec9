"""The original's database, read from a copy: opening the file itself would write beside it."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NoReturn

from automaton.core.errors import AutomatonError
from automaton.importer.source import Original
from automaton.memory.times import parse_time

Row = dict[str, Any]
_KNOWN_VERSION = 11


class _Row(Row):
    """Without its empty columns, so that asking for a required one names the damage."""

    def __init__(self, table: str, row: sqlite3.Row) -> None:
        super().__init__({name: value for name, value in dict(row).items() if value is not None})
        self._table = table

    def __missing__(self, column: str) -> NoReturn:
        raise AutomatonError(
            f"The original's database is damaged: a row of {self._table} has no {column}. Mend or "
            "delete that row in a copy, and import the copy."
        )


class Tables:
    """Older files lack later tables and columns. A missing table is empty here."""

    def __init__(self, connection: sqlite3.Connection, original: Original) -> None:
        connection.row_factory = sqlite3.Row
        # JavaScript can store half of a surrogate pair.
        connection.text_factory = lambda raw: original.masked(raw.decode(errors="replace"))
        self._connection = connection
        listed = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self._names = {name for (name,) in listed if name.isidentifier()}
        self._read: set[str] = set()

    def rows(self, table: str) -> Iterator[Row]:
        """In the order in which they were written."""
        self._read.add(table)
        if table in self._names:
            for row in self._connection.execute(f'SELECT * FROM "{table}" ORDER BY rowid'):
                yield _Row(table, row)

    def pairs(self, table: str) -> dict[str, str]:
        return {row["key"]: row.get("value", "") for row in self.rows(table)}

    def unread(self) -> dict[str, int]:
        """How many rows each has, if any."""
        counts = {
            name: self._connection.execute(f'SELECT count(*) FROM "{name}"').fetchone()[0]
            for name in sorted(self._names - self._read)
        }
        return {name: rows for name, rows in counts.items() if rows}

    @property
    def newer_than_known(self) -> bool:
        return any(row["version"] > _KNOWN_VERSION for row in self.rows("schema_version"))


def moment(row: Row, *columns: str) -> float | None:
    """From the first of them that holds a time."""
    times = (parse_time(str(row[column])) for column in columns if row.get(column))
    return next(filter(None, times), None)


@contextmanager
def tables_of(original: Original, database: Path, scratch: Path) -> Iterator[Tables]:
    """An agent that never ran has no database, and then every table is empty."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        copy = Path(folder, "state.db")
        _copy_at_rest(database, copy)
        with closing(sqlite3.connect(copy)) as connection:
            try:
                verdict = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
            except sqlite3.DatabaseError as error:
                verdict = str(error)
            if verdict != "ok":
                raise AutomatonError(
                    f"{database} is damaged ({verdict}). Copy it again with its -wal file, or "
                    "move it away to import the agent without its memories."
                )
            yield Tables(connection, original)


def _copy_at_rest(database: Path, copy: Path) -> None:
    """With the write-ahead log, which holds all that came after the last checkpoint."""
    files = {Path(f"{database.resolve()}{end}"): Path(f"{copy}{end}") for end in ("", "-wal")}

    def stamps() -> list[tuple[int, int]]:
        facts = (file.stat() for file in files if file.exists())
        return [(each.st_size, each.st_mtime_ns) for each in facts]

    before = stamps()
    for file, target in files.items():
        if file.exists():
            shutil.copyfile(file, target)
    if stamps() != before:
        raise AutomatonError(f"{database} is being written. Stop the original, then import it.")
