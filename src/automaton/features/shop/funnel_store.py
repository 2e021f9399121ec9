"""Keeps each service's counts and a few failed requests, in rows that no flood adds to."""

import codecs
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from enum import IntEnum, StrEnum

from automaton.core.base import Core
from automaton.core.clock import DAY, utc
from automaton.core.text import storable
from automaton.core.usd import Usd
from automaton.features.shop.losses import Loss
from automaton.features.shop.orders import RESULTS_KEPT_DAYS, Orders
from automaton.features.shop.services import Services

# The day 0 holds all that is older than the recent days, and so what the shop sold before.
_MIGRATIONS = [
    """
    CREATE TABLE funnel_counts (
        service TEXT NOT NULL,
        day INTEGER NOT NULL,
        what TEXT NOT NULL,
        number INTEGER NOT NULL,
        PRIMARY KEY (service, day, what)
    ) WITHOUT ROWID;
    CREATE TABLE funnel_changes (
        id INTEGER PRIMARY KEY,
        service TEXT NOT NULL,
        at REAL,
        change TEXT NOT NULL,
        price INTEGER NOT NULL,
        totals TEXT NOT NULL
    );
    CREATE INDEX funnel_changes_by_service ON funnel_changes (service);
    CREATE TABLE funnel_samples (
        id INTEGER PRIMARY KEY,
        service TEXT NOT NULL,
        at REAL NOT NULL,
        reason TEXT NOT NULL,
        detail TEXT NOT NULL,
        payer TEXT,
        request TEXT NOT NULL,
        credence INTEGER NOT NULL,
        sold_before INTEGER NOT NULL
    );
    CREATE INDEX funnel_samples_by_service ON funnel_samples (service);
    CREATE INDEX orders_by_buyer ON orders (service, payer) WHERE stage = 'delivered';
    WITH buyers AS (
        SELECT service, count(*) AS bought FROM orders
        WHERE stage = 'delivered' GROUP BY service, payer
    ) INSERT INTO funnel_counts
        SELECT name, 0, 'sold', delivered FROM services
        UNION ALL SELECT service, 0, 'new_buyers', count(*) FROM buyers GROUP BY service
        UNION ALL SELECT service, 0, 'returning_buyers', sum(bought > 1) FROM buyers GROUP BY 1
        UNION ALL SELECT service, 0, 'repeat_sales', sum(bought - 1) FROM buyers GROUP BY 1;
    INSERT INTO funnel_changes SELECT NULL, name, NULL, iif(on_sale, 'on sale', 'withdrawn'),
        price_micros, json_object('sold', delivered) FROM services;
    """
]
RECENT_DAYS = 7
REQUEST_SAMPLE_BYTES = 400
_CHANGES_KEPT = 5
_SAMPLES_OF_ONE_PAYER, _SAMPLES_OF_ONE_CREDENCE = 3, 12
_DETAIL_START, _DETAIL_END = 150, 450
_ADDED = "ON CONFLICT DO UPDATE SET number = number + excluded.number"


class Tally(StrEnum):
    """Names what is counted beside each `Loss`."""

    VIEWS = "views"
    OFFERS = "offers"
    SOLD = "sold"
    NEW_BUYERS = "new_buyers"
    RETURNING_BUYERS = "returning_buyers"
    REPEAT_SALES = "repeat_sales"
    TIMED = "timed"
    MILLISECONDS = "milliseconds"


class _Credence(IntEnum):
    """Ranks a request's sender. Each rank has samples of its own, which no other can push out."""

    UNPROVEN = 0
    FUNDED = 1
    HAS_BOUGHT = 2


@dataclass(frozen=True)
class FailedRequest:
    """Holds outside text: its `detail` too can quote the request."""

    service: str
    at: datetime
    reason: Loss
    detail: str
    payer: str | None
    request: str
    sold_before: int = 0

    @staticmethod
    def of(
        service: str, at: float, reason: Loss, detail: str, payer: str | None, request: bytes
    ) -> "FailedRequest":
        if len(detail) > _DETAIL_START + _DETAIL_END:  # A traceback ends with its point.
            detail = f"{detail[:_DETAIL_START]}…{detail[-_DETAIL_END:]}"
        text = _as_text(request[:REQUEST_SAMPLE_BYTES]) if payer else ""
        return FailedRequest(service, utc(at), reason, storable(detail), payer, text)


@dataclass(frozen=True)
class ServiceChange:
    at: float | None
    """None for a service that is older than its funnel."""
    change: str
    price: Usd
    totals: Counter[str]
    """What had been counted until then."""


class FunnelStore:
    def __init__(self, core: Core) -> None:
        self._database, self._clock = core.database, core.clock
        self._orders = Orders(core.database, core.clock)
        Services(core.database)  # Its table must be there for the migration.
        core.database.migrate("funnel", _MIGRATIONS)

    @property
    def recent_since(self) -> float:
        """Give the start of the recent days, which are those of UTC."""
        return (self._clock.now() // DAY - RECENT_DAYS + 1) * DAY

    def add(self, counts: Mapping[tuple[str, str], int]) -> None:
        sql, day = (
            f"INSERT INTO funnel_counts VALUES (?, ?, ?, ?) {_ADDED}",
            self._clock.now() // DAY,
        )
        for (service, what), number in counts.items():
            self._database.run(sql, service, day, what, number)

    def counts(self, service: str, since: float = 0) -> Counter[str]:
        """Add them up. A sale counts once its result is ready, before the chain confirms it."""
        sql = (
            "SELECT what, sum(number) FROM funnel_counts WHERE service = ? AND day >= ? GROUP BY 1"
        )
        counts = Counter(
            {row[0]: row[1] for row in self._database.rows(sql, service, since // DAY)}
        )
        counts[Tally.SOLD] += self._orders.count_ready(service)
        return counts

    def sold(self, service: str) -> int:
        sql = "SELECT sum(number) FROM funnel_counts WHERE service = ? AND what = ?"
        booked = self._database.value(sql, service, Tally.SOLD) or 0
        return booked + self._orders.count_ready(service)

    def purchases(self, service: str, payer: str, *, most: int) -> list[float]:
        """Say when this payer last bought it, the newest first."""
        rows = self._database.rows(
            "SELECT at FROM orders INDEXED BY orders_by_buyer "
            "WHERE stage = 'delivered' AND service = ? AND payer = ? ORDER BY id DESC LIMIT ?",
            *(service, payer, most),
        )
        return [row["at"] for row in rows]

    def add_change(self, service: str, change: str) -> None:
        with self._database.transaction():
            self._database.run(
                "INSERT INTO funnel_changes SELECT NULL, name, ?, ?, price_micros, ? "
                "FROM services WHERE name = ?",
                *(self._clock.now(), change, json.dumps(self.counts(service)), service),
            )
            self._keep_newest("funnel_changes", _CHANGES_KEPT, service=service)

    def changes(self, service: str) -> list[ServiceChange]:
        """List the latest, the newest first."""
        sql = "SELECT * FROM funnel_changes WHERE service = ? ORDER BY id DESC"
        return [
            ServiceChange(r["at"], r["change"], Usd(r["price"]), Counter(json.loads(r["totals"])))
            for r in self._database.rows(sql, service)
        ]

    def add_sample(self, failure: FailedRequest) -> FailedRequest:
        """Store it, and give it back with its `sold_before`."""
        table, service, payer = "funnel_samples", failure.service, failure.payer
        credence = _Credence.UNPROVEN
        if payer:
            has_bought = self.purchases(service, payer, most=1)
            credence = _Credence.HAS_BOUGHT if has_bought else _Credence.FUNDED
            failure = replace(failure, sold_before=self.sold(service))
        columns = vars(failure) | {"at": failure.at.timestamp(), "credence": credence}
        self._database.insert(table, **columns)
        if payer:
            self._keep_newest(table, _SAMPLES_OF_ONE_PAYER, service=service, payer=payer)
            self._keep_newest(table, _SAMPLES_OF_ONE_CREDENCE, service=service, credence=credence)
        else:
            self._keep_newest(table, 1, service=service, credence=credence, reason=failure.reason)
        return failure

    def samples(self, service: str) -> list[FailedRequest]:
        """List each payer's latest before anyone's second, and those with no payer last."""
        return self._database.records(
            FailedRequest,
            "SELECT service, at, reason, detail, payer, request, sold_before FROM funnel_samples "
            "WHERE service = ? AND at > ? ORDER BY payer IS NULL, "
            "row_number() OVER (PARTITION BY payer ORDER BY id DESC), credence DESC, id DESC",
            *(service, self._samples_since),
        )

    def forget_old(self) -> None:
        """Drop old samples, and fold the days that are no longer recent into the totals."""
        database, first = self._database, self.recent_since // DAY
        old = "FROM funnel_counts WHERE day BETWEEN 1 AND ? - 1"
        with database.transaction():
            database.run("DELETE FROM funnel_samples WHERE at <= ?", self._samples_since)
            database.run(
                f"INSERT INTO funnel_counts SELECT service, 0, what, number {old} {_ADDED}", first
            )
            database.run(f"DELETE {old}", first)

    @property
    def _samples_since(self) -> float:
        return self._clock.now() - RESULTS_KEPT_DAYS * DAY

    def _keep_newest(self, table: str, most: int, **alike: object) -> None:
        condition = " AND ".join(f"{column} = ?" for column in alike)
        older = f"SELECT id FROM {table} WHERE {condition} ORDER BY id DESC LIMIT -1 OFFSET ?"
        self._database.run(f"DELETE FROM {table} WHERE id IN ({older})", *alike.values(), most)


def _as_text(start: bytes) -> str:
    with_a_cut_letter_left_out = codecs.getincrementaldecoder("utf-8")("replace")
    text = with_a_cut_letter_left_out.decode(start)
    if "\0" in text or text.count("\ufffd") > len(text) / 10:
        return f"[not text; it begins with {start[:8].hex(' ')}]"
    return f"{text}…" if len(start) == REQUEST_SAMPLE_BYTES else text
