"""Keeps the network's one SQLite file: its state, and the blocks that have been mined.

Not every block is stored. Those that are left out follow the one before at `BLOCK_SECONDS`, so a
year of them takes no time and no room. Transactions that wait for the next block are stored under
its number already.
"""

import secrets
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from eth_hash.auto import keccak

from automaton.core.errors import AutomatonError

_PRAGMAS = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
"""
_FIRST_SCHEMA = """
CREATE TABLE IF NOT EXISTS secrets (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS trie_nodes (key BLOB PRIMARY KEY, value BLOB NOT NULL);
-- All that an empty block takes.
CREATE TABLE IF NOT EXISTS blocks (number INTEGER PRIMARY KEY, timestamp INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS states (block INTEGER PRIMARY KEY, root BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS transactions (
    block INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE, raw BLOB NOT NULL, sender BLOB NOT NULL,
    succeeded INTEGER NOT NULL, gas_used INTEGER NOT NULL, created BLOB
);
CREATE TABLE IF NOT EXISTS logs (
    block INTEGER NOT NULL, position INTEGER NOT NULL, address BLOB NOT NULL, data BLOB NOT NULL,
    topic0 BLOB, topic1 BLOB, topic2 BLOB, topic3 BLOB, PRIMARY KEY (block, position)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS logs_by_topic1 ON logs (topic1, block);
CREATE INDEX IF NOT EXISTS logs_by_topic2 ON logs (topic2, block);
CREATE TABLE IF NOT EXISTS gateway_sales (
    id INTEGER PRIMARY KEY, payment BLOB NOT NULL UNIQUE, request BLOB NOT NULL,
    receipt TEXT NOT NULL, answer TEXT
);
"""
_MANY_TRANSACTIONS_A_BLOCK = """
ALTER TABLE transactions RENAME TO single_transactions;
CREATE TABLE transactions (
    block INTEGER NOT NULL, place INTEGER NOT NULL, hash BLOB NOT NULL UNIQUE, raw BLOB NOT NULL,
    sender BLOB NOT NULL, succeeded INTEGER NOT NULL, gas_used INTEGER NOT NULL, created BLOB,
    PRIMARY KEY (block, place)
);
INSERT INTO transactions
    SELECT block, 0, hash, raw, sender, succeeded, gas_used, created FROM single_transactions;
DROP TABLE single_transactions;
ALTER TABLE logs ADD COLUMN place INTEGER NOT NULL DEFAULT 0;
"""
_BAZAAR = """
CREATE TABLE bazaar_routes (
    url TEXT PRIMARY KEY, entry TEXT NOT NULL, shown_from REAL NOT NULL, last_settled REAL NOT NULL
);
CREATE TABLE bazaar_calls (
    url TEXT NOT NULL, at REAL NOT NULL, payer TEXT NOT NULL, calls INTEGER NOT NULL
);
CREATE INDEX bazaar_calls_by_time ON bazaar_calls (at);
"""
_MIGRATIONS = (_FIRST_SCHEMA, _MANY_TRANSACTIONS_A_BLOCK, _BAZAAR)

MOST_TOPICS = 4
BLOCK_SECONDS = 2


class NetworkStore:
    """Wraps the file for use from any thread. With no path it lives in memory."""

    def __init__(self, path: Path | None) -> None:
        if path:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        self._lock = threading.RLock()
        self._connection = sqlite3.connect(
            path or ":memory:", timeout=1, isolation_level=None, check_same_thread=False
        )
        try:
            self._connection.executescript(_PRAGMAS)
            (done,) = self.row("PRAGMA user_version")
            for version, script in enumerate(_MIGRATIONS[done:], done + 1):
                self._connection.executescript(
                    f"BEGIN; {script} PRAGMA user_version = {version}; COMMIT;"
                )
        except sqlite3.DatabaseError as error:
            self._connection.close()
            raise AutomatonError(
                f"Cannot use {path}: {error}. Stop any other network that has it open, "
                "or delete it to start an empty chain."
            ) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all or nothing, one thread at a time. Transactions nest."""
        with self._lock:
            self._connection.execute("SAVEPOINT step")
            try:
                yield
            except BaseException:
                # After some failures, such as a full disk, SQLite has rolled back already.
                if self._connection.in_transaction:
                    self._connection.execute("ROLLBACK TO step")
                raise
            finally:
                if self._connection.in_transaction:
                    self._connection.execute("RELEASE step")

    def run(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    def row(self, statement: str, *values: object) -> Any:
        return next(iter(self.run(statement, *values)), None)

    def secret(self, name: str) -> bytes:
        """Give 32 random bytes, the same for as long as the store lasts."""
        self.run("INSERT OR IGNORE INTO secrets VALUES (?, ?)", name, secrets.token_bytes(32))
        return bytes(self.row("SELECT value FROM secrets WHERE name = ?", name)[0])

    def close(self) -> None:
        with self._lock:
            self._connection.close()


@dataclass(frozen=True)
class MinedBlock:
    number: int
    timestamp: int

    def later(self, blocks: int) -> "MinedBlock":
        return MinedBlock(self.number + blocks, self.timestamp + blocks * BLOCK_SECONDS)


@dataclass(frozen=True)
class MinedTransaction:
    """Holds a transaction and its outcome."""

    block: int
    place: int
    """Among its block's transactions."""
    hash: bytes
    raw: bytes
    sender: bytes
    succeeded: bool
    gas_used: int
    created: bytes | None


@dataclass(frozen=True)
class EventLog:
    block: MinedBlock
    transaction: bytes
    place: int
    position: int
    address: bytes
    data: bytes
    topics: tuple[bytes, ...]


class ChainHistory:
    def __init__(self, store: NetworkStore) -> None:
        self._store = store
        self._identity = store.secret("chain identity")

    def is_empty(self) -> bool:
        return self._store.row("SELECT 1 FROM blocks") is None

    def last_block(self) -> MinedBlock:
        return MinedBlock(*self._store.row("SELECT * FROM blocks ORDER BY number DESC LIMIT 1"))

    def block(self, number: int) -> MinedBlock | None:
        return self._dated(number) if number <= self.last_block().number else None

    def _dated(self, number: int) -> MinedBlock:
        latest = "SELECT * FROM blocks WHERE number <= ? ORDER BY number DESC LIMIT 1"
        stored = MinedBlock(*self._store.row(latest, number))
        return stored.later(number - stored.number)

    def block_hash(self, number: int) -> bytes:
        """Derive a block's hash. The chain never forks, so a hash need only name a block."""
        height = number.to_bytes(6)
        return keccak(self._identity + height)[:26] + height

    def block_with_hash(self, wanted: bytes) -> MinedBlock | None:
        number = int.from_bytes(wanted[26:])
        return self.block(number) if self.block_hash(number) == wanted else None

    def state_root(self, number: int) -> bytes:
        latest = "SELECT root FROM states WHERE block <= ? ORDER BY block DESC LIMIT 1"
        return bytes(self._store.row(latest, number)[0])

    def transaction(self, wanted: bytes) -> MinedTransaction | None:
        row = self._store.row("SELECT * FROM transactions WHERE hash = ?", wanted)
        return MinedTransaction(*row) if row else None

    def transactions_in(self, number: int) -> list[MinedTransaction]:
        rows = self._store.run("SELECT * FROM transactions WHERE block = ? ORDER BY place", number)
        return [MinedTransaction(*row) for row in rows]

    def logs_of(self, mined: MinedTransaction) -> list[EventLog]:
        return [log for log in self.logs(mined.block, mined.block) if log.place == mined.place]

    def logs(
        self,
        first: int,
        last: int,
        addresses: Sequence[bytes] = (),
        topics: Sequence[Sequence[bytes]] = (),
    ) -> list[EventLog]:
        """Find logs. An empty list of addresses, or of choices for a topic, matches any."""
        conditions = ["logs.block BETWEEN ? AND ?"]
        values: list[object] = [first, last]
        columns = {"address": addresses} | {f"topic{n}": any_of for n, any_of in enumerate(topics)}
        for column, choices in columns.items():
            marks = ",".join("?" * len(choices))
            conditions.append(f"{column} IN ({marks})" if choices else f"{column} IS NOT NULL")
            values += choices
        rows = self._store.run(
            "SELECT block, hash, place, position, address, data, topic0, topic1, topic2, topic3 "
            "FROM logs JOIN transactions USING (block, place) "
            f"WHERE {' AND '.join(conditions)} ORDER BY logs.block, position",
            *values,
        )
        blocks = {number: self._dated(number) for number in {row[0] for row in rows}}
        return [
            EventLog(
                blocks[number], hash_, place, position, address, data, tuple(filter(None, rest))
            )
            for number, hash_, place, position, address, data, *rest in rows
        ]

    def add_block(self, block: MinedBlock) -> None:
        self._store.run("INSERT INTO blocks VALUES (?, ?)", block.number, block.timestamp)

    def set_state(self, number: int, root: bytes) -> None:
        self._store.run("INSERT OR REPLACE INTO states VALUES (?, ?)", number, root)

    def add_transaction(
        self, mined: MinedTransaction, logs: Sequence[tuple[bytes, Sequence[int], bytes]]
    ) -> None:
        self._store.run("INSERT INTO transactions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *astuple(mined))
        (earlier,) = self._store.row("SELECT count(*) FROM logs WHERE block = ?", mined.block)
        for position, (address, topics, data) in enumerate(logs, earlier):
            words = [topic.to_bytes(32) for topic in topics] + [None] * (MOST_TOPICS - len(topics))
            row = (mined.block, position, address, data, *words, mined.place)
            self._store.run("INSERT INTO logs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *row)
