"""Stores the blocks whose logs are unread, and the payments not yet traced in them."""

import json
from dataclasses import dataclass, replace

from automaton.core.database import Database, Row
from automaton.core.usd import ZERO, Usd
from automaton.money.chain import Transfer
from automaton.money.payments import Payment
from automaton.money.signing import Authorization

_MIGRATIONS = [
    """
    CREATE TABLE unread_blocks (
        network TEXT NOT NULL,
        after INTEGER NOT NULL,
        last INTEGER NOT NULL,
        opening_micros INTEGER NOT NULL,
        closing_micros INTEGER NOT NULL,
        at REAL NOT NULL,
        sent_to INTEGER NOT NULL,
        received_to INTEGER NOT NULL,
        found TEXT NOT NULL,
        doubts INTEGER NOT NULL,
        retry_at REAL NOT NULL,
        PRIMARY KEY (network, after)
    );
    CREATE TABLE untraced_payments (
        payment INTEGER PRIMARY KEY,
        network TEXT NOT NULL,
        payer TEXT NOT NULL,
        payee TEXT NOT NULL,
        micros INTEGER NOT NULL,
        nonce TEXT NOT NULL,
        block INTEGER NOT NULL,
        transaction_hash TEXT
    );
    CREATE INDEX untraced_by_block ON untraced_payments (network, block);
    CREATE TABLE watched_sales (
        payment INTEGER PRIMARY KEY,
        network TEXT NOT NULL,
        unused_at INTEGER NOT NULL,
        used_by INTEGER,
        share_micros INTEGER NOT NULL,
        refuted TEXT,
        looked_at INTEGER NOT NULL
    );
    """
]
_DOUBTS_BEFORE_JOINING = 4


@dataclass(frozen=True)
class Gap:
    """Spans the blocks after `after`, up to `last`. The balances at its ends check its logs."""

    after: int
    last: int
    opening: Usd
    closing: Usd
    at: float
    """When `last` was read."""
    sent_to: int
    received_to: int
    """The blocks up to which outgoing and incoming transfers have been read."""
    found: tuple[Transfer, ...] = ()
    doubts: int = 0
    """How often its logs did not add up."""
    retry_at: float = 0

    @classmethod
    def unread(cls, after: int, last: int, opening: Usd, closing: Usd, at: float) -> "Gap":
        return cls(after, last, opening, closing, at, sent_to=after, received_to=after)

    @property
    def blocks(self) -> int:
        return self.last - self.after

    @property
    def untouched(self) -> bool:
        return self.sent_to == self.received_to == self.after and not self.doubts

    def joins(self, later: "Gap", most_blocks: int) -> bool:
        short = self.untouched and later.untouched and later.last - self.after <= most_blocks
        doubted = min(self.doubts, later.doubts) >= _DOUBTS_BEFORE_JOINING
        return self.last == later.after and (short or doubted)

    def logged(self, me: str) -> Usd:
        """Add up what its transfers have brought to `me`."""
        return sum((t.amount if t.recipient == me.lower() else -t.amount for t in self.found), ZERO)


@dataclass(frozen=True)
class UntracedPayment:
    """Marks a settled payment whose Transfer the scan has yet to pass, and must not book again."""

    payment: int
    signed: Authorization
    block: int
    """The Transfer is in the gap that holds this block, and no later than it."""
    transaction: str | None


@dataclass(frozen=True)
class NonceWatch:
    """Holds what is known of an open sale's nonce."""

    unused_at: int
    used_by: int | None = None
    share: Usd = ZERO
    """As much of the wallet's rise as this sale could explain when its nonce was seen used."""
    refuted: str | None = None
    """A claimed transaction that turned out not to hold it."""
    looked_at: int = -1


class Backlog:
    def __init__(self, database: Database, network: str) -> None:
        database.migrate("backlog", _MIGRATIONS)
        self._database = database
        self._network = network

    def gaps(self) -> list[Gap]:
        return list(map(_gap, self._rows("unread_blocks", "true ORDER BY after")))

    def holds(self, gap: Gap) -> bool:
        """Say whether no other process has closed, split or joined it."""
        return bool(self._rows("unread_blocks", "after = ? AND last = ?", gap.after, gap.last))

    def is_unread(self, after: int, last: int) -> bool:
        """Say whether any block after `after`, up to `last`, is unread."""
        overlap = "after < ? AND last > ? LIMIT 1"
        return after < last and bool(self._rows("unread_blocks", overlap, last, after))

    def scanned_to(self) -> int | None:
        oldest = self._rows("unread_blocks", "true ORDER BY after LIMIT 1")
        return oldest[0]["after"] if oldest else None

    def keep(self, gap: Gap) -> None:
        found = [
            (t.block, t.transaction, t.log_index, t.sender, t.recipient, t.amount.micros)
            for t in gap.found
        ]
        self._database.run(
            "INSERT OR REPLACE INTO unread_blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(self._network, gap.after, gap.last, gap.opening.micros, gap.closing.micros, gap.at),
            *(gap.sent_to, gap.received_to, json.dumps(found), gap.doubts, gap.retry_at),
        )

    def close(self, gap: Gap) -> None:
        self._delete("unread_blocks", "after = ?", gap.after)
        self._delete("untraced_payments", "block > ? AND block <= ?", gap.after, gap.last)

    def make_due(self) -> None:
        self._database.run("UPDATE unread_blocks SET retry_at = 0 WHERE network = ?", self._network)

    def join_neighbours(self, most_blocks: int) -> None:
        """Make one gap of the many short ones that a busy minute leaves.

        Also of two that keep failing to add up, since the balance between them may be wrong.
        """
        with self._database.transaction():
            earlier = None
            for gap in self.gaps():
                if earlier and earlier.joins(gap, most_blocks):
                    self._delete("unread_blocks", "after = ?", gap.after)
                    earlier = Gap.unread(
                        earlier.after, gap.last, earlier.opening, gap.closing, gap.at
                    )
                    self.keep(earlier)
                else:
                    earlier = gap

    def untraced(self, gap: Gap) -> list[UntracedPayment]:
        """List those with a known transaction first, since they can match only one Transfer."""
        within = "block > ? AND block <= ? ORDER BY transaction_hash IS NULL, block, payment"
        return list(map(_untraced, self._rows("untraced_payments", within, gap.after, gap.last)))

    def expected_like(self, transfer: Transfer) -> int:
        """Count the settled sales that account for such a transfer in its transaction."""
        same = "block = ? AND transaction_hash = ?"
        rows = self._rows("untraced_payments", same, transfer.block, transfer.transaction)
        return sum(transfer.looks_like(_untraced(row).signed) for row in rows)

    def expect(self, payment: Payment, block: int, transaction: str | None) -> None:
        signed = payment.authorization
        self._database.run(
            "INSERT INTO untraced_payments VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(payment.id, self._network, signed.payer, signed.payee, signed.amount.micros),
            *(signed.nonce, block, transaction),
        )

    def narrow(self, untraced: UntracedPayment, block: int) -> None:
        sql = "UPDATE untraced_payments SET block = ? WHERE payment = ?"
        self._database.run(sql, block, untraced.payment)

    def watches(self) -> dict[int, NonceWatch]:
        """Give the watch on each open sale, by its payment's id."""
        rows = self._rows("watched_sales", "true")
        return {row["payment"]: _watch(row) for row in rows}

    def watch(self, payment: int, watch: NonceWatch) -> None:
        self._database.run(
            "INSERT OR REPLACE INTO watched_sales VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(payment, self._network, watch.unused_at, watch.used_by, watch.share.micros),
            *(watch.refuted, watch.looked_at),
        )

    def stop_watching(self, payment: int) -> None:
        self._delete("watched_sales", "payment = ?", payment)

    def clear(self) -> None:
        for table in ("unread_blocks", "untraced_payments", "watched_sales"):
            self._delete(table, "true")

    def _rows(self, table: str, condition: str, *values: object) -> list[Row]:
        sql = f"SELECT * FROM {table} WHERE network = ? AND {condition}"
        return self._database.rows(sql, self._network, *values)

    def _delete(self, table: str, condition: str, *values: object) -> None:
        sql = f"DELETE FROM {table} WHERE network = ? AND {condition}"
        self._database.run(sql, self._network, *values)


def _gap(row: Row) -> Gap:
    found = tuple(
        Transfer(block, transaction, index, sender, recipient, Usd(micros))
        for block, transaction, index, sender, recipient, micros in json.loads(row["found"])
    )
    balances = Usd(row["opening_micros"]), Usd(row["closing_micros"])
    gap = Gap(row["after"], row["last"], *balances, row["at"], row["sent_to"], row["received_to"])
    return replace(gap, found=found, doubts=row["doubts"], retry_at=row["retry_at"])


def _untraced(row: Row) -> UntracedPayment:
    signed = Authorization(row["payer"], row["payee"], Usd(row["micros"]), 0, 0, row["nonce"])
    return UntracedPayment(row["payment"], signed, row["block"], row["transaction_hash"])


def _watch(row: Row) -> NonceWatch:
    share = Usd(row["share_micros"])
    return NonceWatch(row["unused_at"], row["used_by"], share, row["refuted"], row["looked_at"])
