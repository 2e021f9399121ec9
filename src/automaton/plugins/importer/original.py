"""Reads the original's folder and a copy of its database, and lists what came along."""

import re
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from pydantic_core import from_json

from automaton.core.errors import AutomatonError
from automaton.core.home import Home, expanded, read_owners_file
from automaton.core.json_lines import JsonLine
from automaton.core.text import storable
from automaton.features.memory.public import parse_time
from automaton.money.keys import address_of

_MOST_BYTES = 1_000_000
_CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_API_KEYS = {
    "CONWAY_API_KEY": "conwayApiKey",
    "OPENAI_API_KEY": "openaiApiKey",
    "ANTHROPIC_API_KEY": "anthropicApiKey",
}
# A shorter one would be masked in ordinary words too.
_LEAST_SECRET_CHARACTERS = 8

Row = dict[str, Any]
_KNOWN_VERSION = 11


@dataclass(frozen=True)
class ImportReport:
    """Collects what came along, what did not, and what the owner should know."""

    brought: Counter[str] = field(default_factory=Counter)
    """By kind of thing."""
    left_behind: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What came, but works otherwise here or needs the owner."""

    def leave(self, what: str, why: object) -> None:
        self.left_behind.append(f"{what}: {str(why).rstrip('.')}.")


class Fields:
    """Reads a JSON object of the original's, and notes what of it nobody has asked for."""

    def __init__(self, place: str, fields: dict[str, object], prefix: str = "") -> None:
        self._record = JsonLine(place, fields)
        self._prefix = prefix
        self._asked: set[str] = set()
        self._sections: dict[str, Fields] = {}

    def get(self, key: str) -> object:
        self._asked.add(key.casefold())
        return self._record.get(key)

    def text(self, key: str) -> str:
        """Give the text, or an empty one if it is absent."""
        value = self.get(key)
        if not isinstance(value, str | None):
            raise self.wrong(key, "It must be text, in quotes.")
        return storable(value or "").strip()

    def section(self, key: str) -> "Fields":
        value = self.get(key) or {}
        if not isinstance(value, dict):
            raise self.wrong(key, "It must be an object.")
        inner = Fields(self._record.place, value, f"{self._prefix}{key}.")
        return self._sections.setdefault(key, inner)

    def unread(self) -> list[str]:
        own = (key for key in self._record.fields if key.strip().casefold() not in self._asked)
        inner = (key for section in self._sections.values() for key in section.unread())
        return sorted([*(f"{self._prefix}{key}" for key in own), *inner])

    def wrong(self, key: str, problem: object) -> AutomatonError:
        return AutomatonError(f"Mend {self._prefix}{key} in {self._record.place}. {problem}")


class Original:
    def __init__(self, folder: Path) -> None:
        folder = expanded(folder).resolve()
        inner = folder / ".automaton"
        self.root = inner.resolve() if Home(inner).holds_the_original else folder
        if not Home(self.root).holds_the_original:
            raise AutomatonError(
                f"{folder} has no automaton.json or wallet.json. Give the original's folder, "
                "which is usually ~/.automaton."
            )
        self.wallet_key = self._wallet_key()
        self.config = self._json("automaton.json")
        self.address = address_of(self.wallet_key)
        named = self.config.text("walletAddress")
        if named and named.lower() != self.address.lower():
            raise AutomatonError(
                f"automaton.json names the wallet {named}, but wallet.json holds the key of "
                f"{self.address}. Put the right one back, so that no money is left behind."
            )

    @cached_property
    def api_keys(self) -> dict[str, str]:
        keys = {variable: self.config.text(key) for variable, key in _API_KEYS.items()}
        keys["CONWAY_API_KEY"] = keys["CONWAY_API_KEY"] or self._sign_in.text("apiKey")
        return {variable: key for variable, key in keys.items() if key}

    def signed_in_for(self, key: str) -> bool:
        """Say whether the wallet itself got this Conway key. A pasted one may be anyone's."""
        account = self._sign_in.text("walletAddress").lower()
        return (self._sign_in.text("apiKey"), account) == (key, self.address.lower())

    def path(self, setting: str, usual: str) -> Path:
        """Find a file that a setting names. ~/.automaton means this folder, which may be a copy."""
        named = self.config.text(setting).replace("\\", "/")
        _, found, inside = named.rpartition("/.automaton/")
        if found or not named:
            return self.root / (inside or usual)
        for path in (self.root / expanded(named), self.root / Path(named).name):
            if path.exists():
                return path
        raise self.config.wrong(setting, f"There is no {named} on this machine.")

    def text(self, path: Path) -> str | None:
        """Read a file but follow no link, since the agent wrote here and will read the text."""
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise AutomatonError("it is a link or a special file, and those are never followed")
        return self.masked(read_owners_file(path, _MOST_BYTES)) if path.exists() else None

    def masked(self, text: str) -> str:
        """Hide the keys, which the original's agent could read and may have written down."""
        return self._secrets.sub("[secret]", text)

    def masked_bytes(self, content: bytes) -> bytes:
        return self.masked(content.decode(errors="surrogateescape")).encode(
            errors="surrogateescape"
        )

    @cached_property
    def _sign_in(self) -> Fields:
        name = "config.json"
        return self._json(name) if (self.root / name).exists() else Fields(name, {})

    @cached_property
    def _secrets(self) -> re.Pattern[str]:
        keys = (key for key in self.api_keys.values() if len(key) >= _LEAST_SECRET_CHARACTERS)
        return re.compile("|".join([f"(?i:{self.wallet_key.hex()})", *map(re.escape, keys)]))

    def _wallet_key(self) -> bytes:
        wallet = self._json("wallet.json")
        if wallet.text("chainType").lower() not in ("", "evm") or wallet.get("secretKey"):
            raise AutomatonError(
                "This agent has a Solana wallet, and only an EVM wallet can be moved in. "
                "Create a new agent with `automaton init`, and keep wallet.json for its money."
            )
        digits = re.fullmatch(r"(?:0x)?([0-9a-f]{64})", wallet.text("privateKey").lower())
        if not digits or not 0 < int(digits[1], 16) < _CURVE_ORDER:
            raise wallet.wrong("privateKey", "It must be a key: 0x and 64 hexadecimal digits.")
        return bytes.fromhex(digits[1])

    def _json(self, name: str) -> Fields:
        path = self.root / name
        if not path.is_file():
            raise AutomatonError(f"{path} is missing. Copy the original's whole folder.")
        text = read_owners_file(path, _MOST_BYTES)
        try:
            value = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            raise AutomatonError(f"Mend {path}. It is not valid JSON: {error}.") from None
        if not isinstance(value, dict):
            raise AutomatonError(f"Mend {path}. It must be a JSON object.")
        return Fields(str(path), value)


class _Row(Row):
    """Leaves out empty columns, so that asking for a required one names the damage."""

    def __init__(self, table: str, row: sqlite3.Row) -> None:
        super().__init__({name: value for name, value in dict(row).items() if value is not None})
        self._table = table

    def __missing__(self, column: str) -> NoReturn:
        raise AutomatonError(
            f"The original's database is damaged: a row of {self._table} has no {column}. Mend or "
            "delete that row in a copy, and import the copy."
        )


class Tables:
    """Reads the original's tables. A missing one is empty, since older files lack some."""

    def __init__(self, connection: sqlite3.Connection, original: Original) -> None:
        connection.row_factory = sqlite3.Row
        # JavaScript can store half of a surrogate pair.
        connection.text_factory = lambda raw: original.masked(raw.decode(errors="replace"))
        self._connection = connection
        listed = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self._names = {name for (name,) in listed if name.isidentifier()}
        self._read: set[str] = set()

    def rows(self, table: str) -> Iterator[Row]:
        """Give the rows in the order in which they were written."""
        self._read.add(table)
        if table in self._names:
            for row in self._connection.execute(f'SELECT * FROM "{table}" ORDER BY rowid'):
                yield _Row(table, row)

    def pairs(self, table: str) -> dict[str, str]:
        return {row["key"]: row.get("value", "") for row in self.rows(table)}

    def unread(self) -> dict[str, int]:
        """Count the rows of each table that nobody has read, if it has any."""
        counts = {
            name: self._connection.execute(f'SELECT count(*) FROM "{name}"').fetchone()[0]
            for name in sorted(self._names - self._read)
        }
        return {name: rows for name, rows in counts.items() if rows}

    @property
    def newer_than_known(self) -> bool:
        return any(row["version"] > _KNOWN_VERSION for row in self.rows("schema_version"))


def moment(row: Row, *columns: str) -> float | None:
    """Read the first of the columns that holds a time."""
    times = (parse_time(str(row[column])) for column in columns if row.get(column))
    return next(filter(None, times), None)


@contextmanager
def tables_of(original: Original, database: Path, scratch: Path) -> Iterator[Tables]:
    """Open a copy of the database. An agent that never ran has none, and so empty tables."""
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
    """Copy it with its write-ahead log, which holds all that came after the last checkpoint."""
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
