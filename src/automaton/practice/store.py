"""The network's one SQLite file. Nothing is replayed at a restart: the state is read from here."""

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
_MIGRATIONS = (_FIRST_SCHEMA, _MANY_TRANSACTIONS_A_BLOCK)


class Store:
    """Any thread may use it. With no path it lives in memory."""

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
        """All or nothing, and one thread at a time. Transactions nest."""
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
        """32 random bytes, the same for as long as the store lasts."""
        self.run("INSERT OR IGNORE INTO secrets VALUES (?, ?)", name, secrets.token_bytes(32))
        return bytes(self.row("SELECT value FROM secrets WHERE name = ?", name)[0])

    def close(self) -> None:
        with self._lock:
            self._connection.close()
