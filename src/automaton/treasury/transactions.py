"""Every transaction that the wallet has signed, stored before it is sent, with its gas."""

from dataclasses import dataclass
from enum import StrEnum

from automaton.core.clock import Clock
from automaton.core.database import Database, Row
from automaton.wallet.signer import Fee

_MIGRATIONS = [
    """
    CREATE TABLE gas (
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        network TEXT NOT NULL,
        payment INTEGER NOT NULL UNIQUE,
        raw_transaction TEXT NOT NULL,
        transaction_hash TEXT NOT NULL,
        held_wei INTEGER NOT NULL,
        paid_wei INTEGER
    );
    CREATE INDEX gas_by_time ON gas (network, at);
    """,
    """
    ALTER TABLE gas RENAME TO gas_for_payments;
    CREATE TABLE gas (
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        network TEXT NOT NULL,
        intent TEXT,
        memo TEXT NOT NULL,
        is_payment INTEGER NOT NULL,
        nonce INTEGER,
        raw_transaction TEXT NOT NULL,
        transaction_hash TEXT NOT NULL,
        outcome TEXT NOT NULL DEFAULT 'open',
        held_wei INTEGER NOT NULL,
        paid_wei INTEGER
    );
    INSERT INTO gas
        SELECT id, at, network, 'payment ' || payment, 'Submit a payment', true, NULL,
            raw_transaction, transaction_hash, iif(paid_wei IS NULL, 'open', 'mined'),
            held_wei, paid_wei
        FROM gas_for_payments;
    DROP TABLE gas_for_payments;
    CREATE INDEX gas_by_time ON gas (network, at);
    CREATE UNIQUE INDEX gas_by_intent ON gas (network, intent);
    CREATE INDEX gas_by_nonce ON gas (network, nonce);
    CREATE INDEX gas_open ON gas (network) WHERE outcome = 'open';
    """,
    "ALTER TABLE gas ADD COLUMN price INTEGER NOT NULL DEFAULT 0;",
]


class Outcome(StrEnum):
    OPEN = "open"  # Nobody knows yet. The gas stays held.
    MINED = "mined"
    REVERTED = "reverted"
    DISPLACED = "displaced"  # Another transaction took its nonce, so it can never be mined.

    @property
    def failed(self) -> bool:
        return self in (Outcome.REVERTED, Outcome.DISPLACED)


@dataclass(frozen=True)
class Purpose:
    intent: str
    """Equal for a repeat of the same wish."""
    memo: str
    is_payment: bool = False
    capped: bool = True


@dataclass(frozen=True)
class Transaction:
    id: int
    at: float
    network: str
    memo: str
    is_payment: bool
    nonce: int | None
    price: int
    """Offered for each unit of gas."""
    raw: str
    hash: str
    outcome: Outcome
    wei: int
    """Paid, or else held."""

    @property
    def news_slot(self) -> str:
        return f"transaction:{self.id}"


class Transactions:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("gas", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def add(self, network: str, purpose: Purpose, signed: tuple[str, str], fee: Fee) -> Transaction:
        """Takes the intent over from an earlier transaction."""
        self.forget(network, purpose.intent)
        raw, transaction_hash = signed
        row_id = self._database.insert(
            "gas",
            at=self._clock.now(),
            network=network,
            intent=purpose.intent,
            memo=purpose.memo,
            is_payment=purpose.is_payment,
            nonce=fee.nonce,
            price=fee.price,
            raw_transaction=raw,
            transaction_hash=transaction_hash,
            held_wei=fee.most_wei,
        )
        return self.get(row_id)

    def get(self, row_id: int) -> Transaction:
        return self._select("id = ?", row_id)[0]

    def standing(self, network: str, intent: str) -> Transaction | None:
        """The transaction that has fulfilled this wish, or still may.

        A payment that reverted keeps its one, or the heartbeat would burn gas on it every minute.
        """
        found = self._select("network = ? AND intent = ?", network, intent)
        if not found or found[0].outcome is Outcome.DISPLACED:
            return None
        return found[0] if found[0].is_payment or not found[0].outcome.failed else None

    def forget(self, network: str, intent: str) -> None:
        """From now on the same wish is a new one."""
        sql = "UPDATE gas SET intent = NULL WHERE network = ? AND intent = ?"
        self._database.run(sql, network, intent)

    def open(self, network: str) -> list[Transaction]:
        return self._select("outcome = 'open' AND network = ? ORDER BY id", network)

    def latest(self, network: str, most: int) -> list[Transaction]:
        return self._select("network = ? ORDER BY at DESC, id DESC LIMIT ?", network, most)

    def best_price(self, network: str, nonce: int) -> int:
        """The most that was offered under this nonce."""
        sql = "SELECT max(price) FROM gas WHERE network = ? AND nonce = ?"
        return self._database.value(sql, network, nonce) or 0

    def lost_its_nonce(self, transaction: Transaction) -> bool:
        condition = "network = ? AND nonce = ? AND id != ? AND outcome IN ('mined', 'reverted')"
        return bool(self._select(condition, transaction.network, transaction.nonce, transaction.id))

    def resolve(self, transaction: Transaction, outcome: Outcome, paid_wei: int) -> None:
        self._database.update("gas", transaction.id, outcome=outcome, paid_wei=paid_wei)

    def count_from_now(self, transaction: Transaction) -> None:
        self._database.update("gas", transaction.id, at=self._clock.now())

    def spent_wei(self, network: str, since: float = 0) -> int:
        """Counting what is held."""
        sql = "SELECT coalesce(paid_wei, held_wei) FROM gas WHERE network = ? AND at > ?"
        return sum(row[0] for row in self._database.rows(sql, network, since))

    def _select(self, condition: str, *values: object) -> list[Transaction]:
        rows = self._database.rows(f"SELECT * FROM gas WHERE {condition}", *values)
        return [_transaction(row) for row in rows]


def _transaction(row: Row) -> Transaction:
    return Transaction(
        id=row["id"],
        at=row["at"],
        network=row["network"],
        memo=row["memo"],
        is_payment=bool(row["is_payment"]),
        nonce=row["nonce"],
        price=row["price"],
        raw=row["raw_transaction"],
        hash=row["transaction_hash"],
        outcome=Outcome(row["outcome"]),
        wei=row["held_wei"] if row["paid_wei"] is None else row["paid_wei"],
    )
