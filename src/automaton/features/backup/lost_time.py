"""Stores what is known of the lost time: that between a backup and its restore.

Only the chain has a record of it. It lasts until all that the agent can have signed before the
restore has expired, and is forgotten once the logs up to that block have been read.
"""

from dataclasses import dataclass

from automaton.core.database import Database
from automaton.money.funds import SyncCursors

_MIGRATIONS = [
    """
    CREATE TABLE lost_times (network TEXT PRIMARY KEY, ends_at REAL NOT NULL, last_block INTEGER);
    CREATE TABLE refund_claims (
        id INTEGER PRIMARY KEY,
        network TEXT NOT NULL,
        order_id INTEGER NOT NULL UNIQUE,
        sale INTEGER NOT NULL,
        in_doubt INTEGER NOT NULL
    );
    CREATE TABLE repeat_warnings (
        network TEXT PRIMARY KEY,
        slot TEXT NOT NULL,
        blind INTEGER NOT NULL,
        lapses_at REAL
    );
    INSERT INTO lost_times (network, ends_at)
        SELECT substr(key, length('lost:') + 1), value FROM state WHERE key GLOB 'lost:*';
    INSERT INTO refund_claims (network, order_id, sale, in_doubt)
        SELECT substr(state.key, length('claims:') + 1), json_extract(each.value, '$.order'),
            json_extract(each.value, '$.sale'), json_extract(each.value, '$.in_doubt')
        FROM state, json_each(state.value) AS each WHERE state.key GLOB 'claims:*';
    INSERT INTO repeat_warnings
        SELECT substr(key, length('repeats:') + 1), json_extract(value, '$.slot'),
            json_extract(value, '$.blind'), json_extract(value, '$.lapses_at')
        FROM state WHERE key GLOB 'repeats:*';
    DELETE FROM state WHERE key GLOB 'lost:*' OR key GLOB 'claims:*' OR key GLOB 'repeats:*';
    """
]


@dataclass(frozen=True)
class LostTime:
    ends_at: float
    last_block: int | None
    """The first that was read after `ends_at`. Until then a payment may still arrive."""


@dataclass(frozen=True)
class RefundClaim:
    """Marks an order that was open in the backup, and may have been refunded since."""

    order_id: int
    sale: int
    """The buyer's payment."""
    in_doubt: bool
    """It may also have been delivered since, which no chain shows. Only the owner can say."""


@dataclass(frozen=True)
class RepeatWarning:
    """Follows the news that tells the agent what it paid in the lost time."""

    slot: str
    """In the inbox."""
    blind: bool
    """Some blocks were not searched, so any payment may be a repeat."""
    lapses_at: float | None = None
    """None until the agent has read it."""


class LostTimes:
    """Keeps at most one lost time and one warning for each network."""

    def __init__(self, database: Database) -> None:
        database.migrate("lost_time", _MIGRATIONS)
        self._database = database
        self._cursors = SyncCursors(database)

    def of(self, network: str) -> LostTime | None:
        sql = "SELECT ends_at, last_block FROM lost_times WHERE network = ?"
        return next(iter(self._database.records(LostTime, sql, network)), None)

    def is_unsearched(self, network: str) -> bool:
        """Say whether some of its logs are still to be read."""
        if (lost := self.of(network)) is None:
            return False
        scanned_to = self._cursors.of(network).scanned_to
        return scanned_to is not None and (lost.last_block is None or scanned_to < lost.last_block)

    def begin(self, network: str, ends_at: float) -> None:
        sql = "INSERT OR REPLACE INTO lost_times VALUES (?, ?, NULL)"
        self._database.run(sql, network, ends_at)

    def set_last_block(self, network: str, block: int) -> None:
        self._database.run("UPDATE lost_times SET last_block = ? WHERE network = ?", block, network)

    def end(self, network: str) -> None:
        """Forget it, with the claims that need no word from the owner."""
        self._database.run("DELETE FROM lost_times WHERE network = ?", network)
        self._database.run("DELETE FROM refund_claims WHERE network = ? AND NOT in_doubt", network)

    def claims(self, network: str) -> list[RefundClaim]:
        sql = "SELECT order_id, sale, in_doubt FROM refund_claims WHERE network = ? ORDER BY id"
        return self._database.records(RefundClaim, sql, network)

    def claimed_sales(self) -> list[int]:
        return [row["sale"] for row in self._database.rows("SELECT sale FROM refund_claims")]

    def add_claim(self, network: str, claim: RefundClaim) -> None:
        self._database.insert("refund_claims", network=network, **vars(claim))

    def remove_claim(self, claim: RefundClaim) -> None:
        self._database.run("DELETE FROM refund_claims WHERE order_id = ?", claim.order_id)

    def remove_claims(self, network: str) -> None:
        self._database.run("DELETE FROM refund_claims WHERE network = ?", network)

    def doubt_all_claims(self, network: str) -> None:
        sql = "UPDATE refund_claims SET in_doubt = true WHERE network = ? AND NOT in_doubt"
        self._database.run(sql, network)

    def warning(self, network: str) -> RepeatWarning | None:
        sql = "SELECT slot, blind, lapses_at FROM repeat_warnings WHERE network = ?"
        return next(iter(self._database.records(RepeatWarning, sql, network)), None)

    def set_warning(self, network: str, warning: RepeatWarning | None) -> None:
        self._database.run("DELETE FROM repeat_warnings WHERE network = ?", network)
        if warning:
            self._database.insert("repeat_warnings", network=network, **vars(warning))
