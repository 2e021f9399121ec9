"""Orders on disk. An order exists before its payment is sent to be settled."""

from dataclasses import dataclass, replace
from enum import StrEnum

from automaton.core.clock import DAY, Clock
from automaton.core.database import NEWEST, Database
from automaton.core.money import Usd

_MIGRATIONS = [
    """
    CREATE TABLE orders (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        service TEXT NOT NULL,
        payment INTEGER NOT NULL UNIQUE,
        payer TEXT NOT NULL,
        identifier TEXT,
        request_hash TEXT NOT NULL,
        token TEXT NOT NULL UNIQUE,
        stage TEXT NOT NULL,
        cleared INTEGER NOT NULL DEFAULT 0,
        claimed_transaction TEXT NOT NULL DEFAULT '',
        told INTEGER NOT NULL DEFAULT 0,
        thinking_micros INTEGER,
        remark TEXT NOT NULL DEFAULT '',
        UNIQUE (payer, identifier)
    );
    CREATE INDEX orders_open ON orders (id) WHERE stage IN ('working', 'ready', 'failed');
    CREATE INDEX orders_thought ON orders (at) WHERE thinking_micros IS NOT NULL;
    CREATE TABLE order_texts (id INTEGER PRIMARY KEY, at REAL NOT NULL, text BLOB NOT NULL);
    CREATE INDEX order_texts_by_age ON order_texts (at);
    """
]
RESULTS_KEPT_DAYS = 7


class Stage(StrEnum):
    WORKING = "working"
    READY = "ready"
    FAILED = "failed"  # To be refunded, if it was paid.
    DELIVERED = "delivered"
    REFUNDED = "refunded"
    UNPAID = "unpaid"


@dataclass(frozen=True)
class Order:
    id: int
    at: float
    service: str
    payment: int
    payer: str
    identifier: str | None
    request_hash: str
    token: str
    """In its status URL, which only the buyer knows."""
    stage: Stage
    cleared: bool
    """The facilitator says that it is paid: enough to hand over cheap work, not to book it."""
    claimed_transaction: str
    told: bool
    """The buyer has been sent the result, or the URL at which it will be."""
    thinking_micros: int | None
    """None until the mind starts on it."""
    remark: str


class Orders:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("orders", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def add(self, text: bytes, **columns: object) -> Order:
        """`text` is the request while the order is worked on, and then the result."""
        order = self.get(self._database.insert("orders", at=self._clock.now(), **columns))
        self.set_text(order, text)
        return order

    def change(self, order: Order, **columns: object) -> None:
        self._database.update("orders", order.id, **columns)

    def note(self, order: Order, **columns: object) -> None:
        """For what can be found out again, or at worst leads to a refund."""
        with self._database.unhurried():
            self.change(order, **columns)

    def move(self, order: Order, stage: Stage, **columns: object) -> bool:
        """False if something else has moved it since `order` was read."""
        with self._database.transaction():
            if unmoved := self.get(order.id).stage is order.stage:
                self.change(order, stage=stage, **columns)
            return unmoved

    def get(self, order_id: int) -> Order:
        return self._select("id = ?", order_id)[0]

    def by_payment(self, payment_id: int) -> Order | None:
        return next(iter(self._select("payment = ?", payment_id)), None)

    def by_identifier(self, payer: str, identifier: str | None) -> Order | None:
        return next(iter(self._select("payer = ? AND identifier = ?", payer, identifier)), None)

    def by_token(self, token: str) -> Order | None:
        return next(iter(self._select("token = ?", token)), None)

    def open(self) -> list[Order]:
        return self._select("stage IN ('working', 'ready', 'failed') ORDER BY id")

    def latest(self, most: int, *, before: int = NEWEST) -> list[Order]:
        return self._select("id < ? ORDER BY id DESC LIMIT ?", before, most)[::-1]

    def thinking_sold(self, since: float) -> Usd:
        """What the mind spent on orders that can no longer end in a refund."""
        sql = (
            "SELECT coalesce(sum(thinking_micros), 0) FROM orders WHERE at > ? "
            "AND thinking_micros IS NOT NULL AND told AND +stage IN ('ready', 'delivered')"
        )
        return Usd(self._database.value(sql, since))

    def text(self, order: Order) -> bytes | None:
        sql = "SELECT text FROM order_texts WHERE id = ?"
        text: bytes | None = self._database.value(sql, order.id)
        return text

    def set_text(self, order: Order, text: bytes) -> None:
        sql = "INSERT OR REPLACE INTO order_texts VALUES (?, ?, ?)"
        self._database.run(sql, order.id, self._clock.now(), text)

    def forget_old_texts(self) -> None:
        before = self._clock.now() - RESULTS_KEPT_DAYS * DAY
        self._database.run("DELETE FROM order_texts WHERE at < ?", before)

    def _select(self, condition: str, *values: object) -> list[Order]:
        rows = self._database.rows(f"SELECT * FROM orders WHERE {condition}", *values)
        return [replace(Order(**row), stage=Stage(row["stage"])) for row in rows]
