"""Keeps orders, and holds the one table by which their stage changes.

An order exists before its payment is sent to be settled. It is final once its result is stored and
paid for: a refund is for work that failed, never for a result that was not fetched.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from enum import Enum, StrEnum, auto

from automaton.core.base import Core
from automaton.core.clock import DAY, Clock
from automaton.core.database import NEWEST, Database, old_ids, remove
from automaton.core.home import Home
from automaton.core.usd import Usd
from automaton.features.shop import bodies
from automaton.features.shop.bodies import Body
from automaton.money.gate import Gate
from automaton.money.payments import Payments, PaymentState, forget_sale
from automaton.runtime.hooks import RetentionRule

_OPEN = "stage IN ('unsettled', 'pending', 'refused', 'queued', 'working', 'ready', 'failed')"
_NEVER_PAID = "stage IN ('refused', 'unpaid')"
_PAID = "stage IN ('queued', 'working', 'ready', 'delivered', 'refunded')"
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
    """,
    # From here on the stage says what `cleared` did, and the payment holds the claim.
    """
    ALTER TABLE orders RENAME COLUMN told TO promised;
    UPDATE payments SET claimed_transaction = (
        SELECT nullif(claimed_transaction, '') FROM orders WHERE payment = payments.id
    ) WHERE state = 'open' AND kind = 'sale';
    UPDATE orders SET stage = CASE
        WHEN stage = 'working' AND thinking_micros IS NULL THEN iif(cleared, 'queued', 'pending')
        WHEN stage = 'ready' AND NOT cleared AND thinking_micros IS NULL THEN 'unsettled'
        WHEN stage = 'failed' AND remark = 'insufficient_funds' THEN 'refused'
        ELSE stage
    END WHERE stage IN ('working', 'ready', 'failed');
    DELETE FROM order_texts WHERE (SELECT stage FROM orders WHERE id = order_texts.id)
        IN ('refused', 'unpaid', 'failed', 'refunded');
    DROP INDEX orders_open;
    CREATE INDEX orders_open ON orders (id)
        WHERE stage IN ('unsettled', 'pending', 'refused', 'queued', 'working', 'ready', 'failed');
    CREATE INDEX orders_never_paid ON orders (payer, at) WHERE stage IN ('refused', 'unpaid');
    """,
    """
    ALTER TABLE orders ADD COLUMN bought_micros INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE orders ADD COLUMN seconds REAL NOT NULL DEFAULT 0;
    ALTER TABLE order_texts ADD COLUMN media_type TEXT NOT NULL DEFAULT 'text/plain';
    ALTER TABLE order_texts ADD COLUMN file TEXT;
    UPDATE order_texts SET media_type = 'application/json'
        WHERE substr(text, 1, 1) = CAST('{' AS BLOB) AND json_valid(CAST(text AS TEXT));
    CREATE INDEX order_files ON order_texts (file) WHERE file IS NOT NULL;
    """,
    "ALTER TABLE orders ADD COLUMN wake INTEGER;",
    """
    CREATE INDEX orders_paid ON orders (service, at)
        WHERE stage IN ('queued', 'working', 'ready', 'delivered', 'refunded');
    """,
]
RESULTS_KEPT_DAYS = 7


class OrderStage(StrEnum):
    UNSETTLED = "unsettled"  # The work was done on credit, and its result waits for the payment.
    PENDING = "pending"  # The work waits for the payment.
    REFUSED = "refused"  # The facilitator said no. The chain is watched until the payment expires.
    QUEUED = "queued"
    WORKING = "working"
    READY = "ready"  # The buyer may have the result. It is revenue once the chain proves the sale.
    FAILED = "failed"  # To be refunded, once the chain proves that it was paid.
    DELIVERED = "delivered"
    REFUNDED = "refunded"
    UNPAID = "unpaid"

    @property
    def awaits_payment(self) -> bool:
        return self in (OrderStage.UNSETTLED, OrderStage.PENDING)


class Event(Enum):
    PAID = auto()  # By the facilitator's word, or by the chain.
    REFUSED = auto()
    EXPIRED = auto()  # The chain proves that the payment will never arrive.
    STARTED = auto()
    FINISHED = auto()
    FAILED = auto()
    BOOKED = auto()
    REFUNDED = auto()
    DELIVERED_BEFORE_RESTORE = auto()  # By the owner's word.


TRANSITIONS: dict[OrderStage, dict[Event, OrderStage]] = {
    OrderStage.UNSETTLED: {
        Event.PAID: OrderStage.READY,
        Event.REFUSED: OrderStage.REFUSED,
        Event.FAILED: OrderStage.FAILED,
        Event.EXPIRED: OrderStage.UNPAID,
    },
    OrderStage.PENDING: {
        Event.PAID: OrderStage.QUEUED,
        Event.REFUSED: OrderStage.REFUSED,
        Event.FAILED: OrderStage.FAILED,
        Event.EXPIRED: OrderStage.UNPAID,
    },
    OrderStage.REFUSED: {Event.PAID: OrderStage.FAILED, Event.EXPIRED: OrderStage.UNPAID},
    OrderStage.QUEUED: {
        Event.STARTED: OrderStage.WORKING,
        Event.FAILED: OrderStage.FAILED,
        Event.EXPIRED: OrderStage.UNPAID,
    },
    OrderStage.WORKING: {
        Event.FINISHED: OrderStage.READY,
        Event.FAILED: OrderStage.FAILED,
        Event.EXPIRED: OrderStage.UNPAID,
    },
    OrderStage.READY: {Event.BOOKED: OrderStage.DELIVERED, Event.EXPIRED: OrderStage.UNPAID},
    OrderStage.FAILED: {
        Event.REFUNDED: OrderStage.REFUNDED,
        Event.DELIVERED_BEFORE_RESTORE: OrderStage.READY,
        Event.EXPIRED: OrderStage.UNPAID,
    },
    OrderStage.DELIVERED: {},
    OrderStage.REFUNDED: {},
    OrderStage.UNPAID: {},
}
EVENT_OF_PAYMENT = {PaymentState.SETTLED: Event.PAID, PaymentState.VOID: Event.EXPIRED}
"""What it means for an order when the chain has decided its payment."""
_UNPAID = (OrderStage.REFUSED, OrderStage.UNPAID)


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
    stage: OrderStage
    promised: bool
    """The buyer was given that URL, so the order goes on without their connection."""
    remark: str
    seconds: float
    """From the request until the result was made."""


_COLUMNS = ", ".join(field.name for field in fields(Order))


class Orders:
    def __init__(self, database: Database, clock: Clock) -> None:
        Payments(database, clock)  # Its table must be there for the migration.
        database.migrate("orders", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def add(self, body: Body, **columns: object) -> Order:
        """Store an order. `body` is its request until the work is done, and then its result."""
        order = self.get(self._database.insert("orders", at=self._clock.now(), **columns))
        self._set_body(order, body)
        return order

    def apply(
        self, order: Order, event: Event, *, remark: str | None = None, result: Body | None = None
    ) -> bool:
        """Move the order on from the stage that it is in now. False if the event comes too late."""
        with self._database.transaction():
            if (stage := TRANSITIONS[self.get(order.id).stage].get(event)) is None:
                return False
            self._database.update("orders", order.id, stage=stage)
            if remark is not None:
                self._database.update("orders", order.id, remark=remark)
            if result is not None:
                self._set_body(order, result)
                seconds = order.seconds + max(self._clock.now() - order.at, 0)
                self._database.update("orders", order.id, seconds=seconds)
            if stage in (*_UNPAID, OrderStage.FAILED):
                self._database.run("DELETE FROM order_texts WHERE id = ?", order.id)
            if stage in _UNPAID:
                # The purchase never happened, so the buyer may try it again under the same name.
                self._database.update("orders", order.id, identifier=None)
            return True

    def promise(self, order: Order) -> None:
        self._database.update("orders", order.id, promised=True)

    def note_spending(self, order: Order, thought: Usd, bought: Usd) -> None:
        self._database.update(
            "orders", order.id, thinking_micros=thought.micros, bought_micros=bought.micros
        )

    def spending_of(self, order: Order) -> tuple[Usd, Usd]:
        """Give what it thought, as far as its price covers that, and what it bought."""
        sql = "SELECT coalesce(thinking_micros, 0), bought_micros FROM orders WHERE id = ?"
        [(thought, bought)] = self._database.rows(sql, order.id)
        return Usd(thought), Usd(bought)

    def note_wake(self, order: Order, wake: int) -> None:
        self._database.update("orders", order.id, wake=wake)

    def wake_of(self, order_id: int) -> int | None:
        """Give the wake in which the model worked on it, if it did."""
        wake: int | None = self._database.value("SELECT wake FROM orders WHERE id = ?", order_id)
        return wake

    def get(self, order_id: int) -> Order:
        return self._select("id = ?", order_id)[0]

    def by_payment(self, payment_id: int) -> Order | None:
        return next(iter(self._select("payment = ?", payment_id)), None)

    def by_identifier(self, payer: str, identifier: str | None) -> Order | None:
        return next(iter(self._select("payer = ? AND identifier = ?", payer, identifier)), None)

    def by_token(self, token: str) -> Order | None:
        return next(iter(self._select("token = ?", token)), None)

    def open(self) -> list[Order]:
        return self._select(f"{_OPEN} ORDER BY id")

    def latest(self, most: int, *, before: int = NEWEST) -> list[Order]:
        return self._select("id < ? ORDER BY id DESC LIMIT ?", before, most)[::-1]

    def has_credit(self, payer: str) -> bool:
        """Say whether every payment of theirs in the last day has gone through."""
        since = self._clock.now() - DAY
        return not self._select(f"{_NEVER_PAID} AND payer = ? AND at > ? LIMIT 1", payer, since)

    def count_unsettled(self, payer: str) -> int:
        unsettled = "+stage IN ('unsettled', 'pending', 'refused') AND +payer = ?"
        sql = f"SELECT count(*) FROM orders WHERE {_OPEN} AND {unsettled}"
        return int(self._database.value(sql, payer))

    def count_ready(self, service: str) -> int:
        """Count the sales that the chain has yet to confirm."""
        sql = f"SELECT count(*) FROM orders WHERE {_OPEN} AND +stage = 'ready' AND +service = ?"
        return int(self._database.value(sql, service))

    def spent_on_sales(self, since: float) -> tuple[Usd, Usd]:
        """Add up the thinking and the purchases of orders that can no longer end in a refund."""
        return self._spent(since, "+stage IN ('ready', 'delivered')")

    def lost_on(self, payer: str, since: float) -> Usd:
        failed = "+stage IN ('failed', 'refunded', 'unpaid') AND +payer = ?"
        thought, bought = self._spent(since, failed, payer)
        return thought + bought

    def last_paid(self, services: Iterable[str]) -> dict[str, float]:
        """Give when each was last paid for, by anyone. One that never was is left out."""
        sql = f"SELECT max(at) FROM orders INDEXED BY orders_paid WHERE {_PAID} AND service = ?"
        return {
            name: at for name in services if (at := self._database.value(sql, name)) is not None
        }

    def count_results(self) -> int:
        """Count those that buyers can still collect."""
        sold = "(SELECT stage FROM orders WHERE id = order_texts.id) IN ('ready', 'delivered')"
        return int(self._database.value(f"SELECT count(*) FROM order_texts WHERE {sold}"))

    def body(self, order: Order, home: Home) -> Body | None:
        sql = "SELECT text, media_type, file FROM order_texts WHERE id = ?"
        if (row := self._database.row(sql, order.id)) is None:
            return None
        if row["file"] is None:
            return Body(home, row["text"], row["media_type"])
        with suppress(FileNotFoundError):  # It may have been made while a backup was.
            return Body.kept(home, row["file"], row["media_type"])
        return None

    def release(self, body: Body) -> None:
        """Close a body, and free its disk space at once unless an order still holds it."""
        body.close()
        sql = "SELECT 1 FROM order_texts WHERE file = ?"
        if body.path and not self._database.value(sql, body.path.name):
            body.path.unlink(missing_ok=True)

    def forget_results(self, now: float, home: Home) -> None:
        closed = f"id NOT IN (SELECT id FROM orders WHERE {_OPEN})"
        sql = f"DELETE FROM order_texts WHERE at < ? AND {closed}"
        self._database.run(sql, now - RESULTS_KEPT_DAYS * DAY)
        if files := bodies.files_in(home):
            named = self._database.rows("SELECT file FROM order_texts WHERE file IS NOT NULL")
            bodies.remove_unless_named(files, {row["file"] for row in named})

    def _spent(self, since: float, condition: str, *values: object) -> tuple[Usd, Usd]:
        [row] = self._database.rows(
            "SELECT coalesce(sum(thinking_micros), 0), coalesce(sum(bought_micros), 0) FROM orders "
            f"WHERE at > ? AND thinking_micros IS NOT NULL AND {condition}",
            *(since, *values),
        )
        return Usd(row[0]), Usd(row[1])

    def _set_body(self, order: Order, body: Body) -> None:
        file = body.keep()
        self._database.run(
            "INSERT OR REPLACE INTO order_texts VALUES (?, ?, ?, ?, ?)",
            *(order.id, self._clock.now(), b"" if file else body.whole(), body.media_type, file),
        )

    def _select(self, condition: str, *values: object) -> list[Order]:
        sql = f"SELECT {_COLUMNS} FROM orders WHERE {condition}"
        return self._database.records(Order, sql, *values)


def forget_orders(core: Core, before: float) -> int:
    """Remove old closed orders. Their payments have long expired, so none can buy again."""
    database, orders = core.database, Orders(core.database, core.clock)
    in_use = ", ".join(str(n) for each in Gate(core).observers for n in each.payments_in_use())
    closed = f"stage IN ('delivered', 'refunded', 'unpaid') AND payment NOT IN ({in_use})"
    old = old_ids(database, "orders", before, finished=closed)
    for order in map(orders.get, old):
        forget_sale(core, order.payment, order.id)
    return remove(database, "orders", old)


RETENTION = [RetentionRule(forget_orders, lambda settings: settings.retention.order_days)]
