"""Keeps double-entry, append-only books, and the holds for spends whose outcome is unknown.

Each entry carries the running totals of its two accounts, so a balance at any moment, or a sum
over any window, is a few index look-ups however old the books are. That needs time to run forwards,
so an entry has a `moment` beside its date: the date, plus all that the clock was ever set back.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from automaton.core.clock import Clock, utc
from automaton.core.database import Database, append_only
from automaton.core.text import storable
from automaton.core.usd import ZERO, Usd
from automaton.money.accounts import is_under

LEDGER_MIGRATIONS = [
    """
    CREATE TABLE accounts (name TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        moment REAL NOT NULL,
        debit TEXT NOT NULL,
        credit TEXT NOT NULL CHECK (credit != debit),
        micros INTEGER NOT NULL CHECK (micros > 0),
        memo TEXT NOT NULL,
        reference TEXT UNIQUE,
        debit_total INTEGER NOT NULL,
        credit_total INTEGER NOT NULL
    );
    CREATE INDEX entries_by_debit ON entries (debit, moment);
    CREATE INDEX entries_by_credit ON entries (credit, moment);
    """
    + append_only("entries"),
    """
    ALTER TABLE entries ADD COLUMN job INTEGER;
    CREATE INDEX entries_by_job ON entries (job, debit, micros) WHERE job IS NOT NULL;
    """,
    """
    CREATE TABLE clock_gaps (
        id INTEGER PRIMARY KEY,
        end_moment REAL NOT NULL,
        seconds REAL NOT NULL
    );
    INSERT INTO clock_gaps (end_moment, seconds)
        SELECT json_extract(each.value, '$[0]'), json_extract(each.value, '$[1]')
        FROM state, json_each(state.value) AS each WHERE state.key = 'closed_gaps'
        ORDER BY each.key DESC;
    DELETE FROM state WHERE key = 'closed_gaps';
    """,
]
Side = Literal["debit", "credit"]
_SIDES: tuple[Side, Side] = ("debit", "credit")
_UNDER = "accounts WHERE name BETWEEN ?1 AND ?1 || ';' AND (name = ?1 OR name > ?1 || ':')"

_HOLD_MIGRATIONS = [
    """
    CREATE TABLE holds (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        debit TEXT NOT NULL,
        credit TEXT NOT NULL,
        micros INTEGER NOT NULL CHECK (micros >= 0),
        estimate_micros INTEGER,
        memo TEXT NOT NULL
    );
    """,
    "ALTER TABLE holds ADD COLUMN job INTEGER;",
]


def _running_total(side: Side, account: str, moment: str) -> str:
    """Build the SQL for an account's total on one side. Both arguments are SQL expressions."""
    entries = f"FROM entries WHERE {side} = {account} AND moment <= {moment}"
    return f"coalesce((SELECT {side}_total {entries} ORDER BY moment DESC, id DESC LIMIT 1), 0)"


_NET_AT = (
    f"SELECT coalesce(sum({_running_total('debit', 'name', '?2')} "
    f"- {_running_total('credit', 'name', '?2')}), 0) FROM {_UNDER}"
)
_DEBITED_BY = f"SELECT coalesce(sum({_running_total('debit', 'name', '?2')}), 0) FROM {_UNDER}"


@dataclass(frozen=True)
class Entry:
    """Moves `amount` from the `credit` account to the `debit` account."""

    id: int
    at: datetime
    debit: str
    credit: str
    amount: Usd
    memo: str
    reference: str | None
    job: int | None
    """The owner's job that it was spent on."""


class Books:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("books", LEDGER_MIGRATIONS)
        self._database = database
        self._clock = clock

    def enter(
        self,
        amount: Usd,
        *,
        debit: str,
        credit: str,
        memo: str,
        reference: str | None = None,
        job: int | None = None,
    ) -> None:
        """Append an entry. No two share a `reference`, so nothing can be booked twice."""
        assert amount >= ZERO
        if not amount:
            return
        with self._database.transaction():
            now = self._clock.now()
            self._database.run("INSERT OR IGNORE INTO accounts VALUES (?), (?)", debit, credit)
            self._database.insert(
                "entries",
                at=now,
                moment=self._moment(now, now),
                debit=debit,
                credit=credit,
                micros=amount.micros,
                memo=storable(memo),
                reference=reference,
                job=job,
                debit_total=self._total("debit", debit) + amount.micros,
                credit_total=self._total("credit", credit) + amount.micros,
            )

    def net(self, account: str, *, since: float = -math.inf, until: float = math.inf) -> Usd:
        """Give debits less credits: positive for what is owned or spent, negative for a debt."""
        first, last = self._bound(since), self._bound(until)
        before = self._database.value(_NET_AT, account, first) if first > -math.inf else 0
        return Usd(self._database.value(_NET_AT, account, last) - before)

    def debited(self, account: str, *, since: float) -> Usd:
        """Add up its debits alone, whatever has come back."""
        before = self._database.value(_DEBITED_BY, account, self._bound(since))
        return Usd(self._database.value(_DEBITED_BY, account, math.inf) - before)

    def paid(self, account: str, *, out_of: str, since: float) -> Usd:
        """Add up what one purse paid to `account`. It reads each of that purse's entries."""
        sql = (
            "SELECT coalesce(sum(micros), 0) FROM entries "
            "WHERE credit = ? AND moment > ? AND +debit || ':' GLOB ? || ':*'"
        )
        return Usd(self._database.value(sql, out_of, self._bound(since), account))

    def close_gap(self, end: float) -> None:
        """Let windows reach across a jump of the clock to `end`, which has just been put right."""
        latest = self._database.value("SELECT at FROM entries ORDER BY id DESC LIMIT 1")
        if latest and latest >= end:
            moment, seconds = self._moment(end, latest), latest - self._clock.now()
            self._database.insert("clock_gaps", end_moment=moment, seconds=seconds)

    def spent_on(self, job: int) -> dict[str, Usd]:
        """Add up a job's costs by account, less what sellers have refunded."""
        refund = "credit GLOB 'expenses:*'"
        sums = f"iif({refund}, credit, debit), sum(iif({refund}, -micros, micros))"
        sql = f"SELECT {sums} FROM entries WHERE job = ? GROUP BY 1"
        return {account: Usd(micros) for account, micros in self._database.rows(sql, job)}

    def accounts(self, parent: str) -> list[str]:
        rows = self._database.rows(f"SELECT name FROM {_UNDER} ORDER BY name", parent)
        return [row["name"] for row in rows]

    def entry(self, reference: str) -> Entry | None:
        return next(iter(list(self._select("reference = ?", reference))), None)

    def entries(self, *, after: int = 0) -> Iterator[Entry]:
        return self._select("id > ? ORDER BY id", after)

    def touching(self, names: Sequence[str], *, before: int) -> Iterator[Entry]:
        """Yield the accounts' entries before an id, newest first. One between two comes twice."""
        order = "moment <= ? AND +id < ? ORDER BY moment DESC, id DESC"
        moment = self._moment_before(before)
        each_side = (
            self._select(f"{side} = ? AND {order}", name, moment, before)
            for name in names
            for side in _SIDES
        )
        return heapq.merge(*each_side, key=lambda entry: -entry.id)

    def net_before(self, name: str, entry_id: int) -> Usd:
        """Give one account's debits less credits, as they stood before an entry."""
        debits, credits = (_running_total(side, "?1", "?2 AND +id < ?3") for side in _SIDES)
        moment = self._moment_before(entry_id)
        return Usd(self._database.value(f"SELECT {debits} - {credits}", name, moment, entry_id))

    def of_job(self, job: int) -> Iterator[Entry]:
        return self._select("job = ? ORDER BY id", job)

    def opened_at(self) -> float | None:
        at: float | None = self._database.value("SELECT at FROM entries ORDER BY id LIMIT 1")
        return at

    def first_broken(self) -> int | None:
        """Find the first entry whose running totals differ from the sum of the entries."""
        totals: Counter[tuple[str, str]] = Counter()
        for row in self._database.run("SELECT * FROM entries ORDER BY id"):
            for side in _SIDES:
                totals[side, row[side]] += row["micros"]
                if totals[side, row[side]] != row[f"{side}_total"]:
                    return int(row["id"])
        return self._database.first_cut_off("entries")

    def _select(self, condition: str, *values: object) -> Iterator[Entry]:
        for row in self._database.run(f"SELECT * FROM entries WHERE {condition}", *values):
            yield Entry(
                row["id"],
                utc(row["at"]),
                row["debit"],
                row["credit"],
                Usd(row["micros"]),
                row["memo"],
                row["reference"],
                row["job"],
            )

    def _bound(self, at: float) -> float:
        """Turn the date at which a window starts or ends into a moment."""
        if not math.isfinite(at):
            return at
        moment = self._moment(at, self._clock.now())
        gaps = self._database.rows("SELECT end_moment, seconds FROM clock_gaps ORDER BY id DESC")
        for end, seconds in gaps:
            if moment < end:
                moment -= seconds
        return moment

    def _moment(self, at: float, now: float) -> float:
        latest = self._database.row("SELECT at, moment FROM entries ORDER BY id DESC LIMIT 1")
        return float(latest["moment"] + (at - min(latest["at"], now))) if latest else at

    def _moment_before(self, entry_id: int) -> float:
        sql = "SELECT moment FROM entries WHERE id < ? ORDER BY id DESC LIMIT 1"
        return float(self._database.value(sql, entry_id) or 0)

    def _total(self, side: Side, account: str) -> int:
        sql = f"SELECT {_running_total(side, '?', '?')}"
        return int(self._database.value(sql, account, math.inf))


@dataclass(frozen=True)
class Hold:
    id: int
    debit: str
    credit: str
    amount: Usd
    memo: str
    estimate: Usd | None
    """What to book if the outcome is lost. None where the outcome can always be found out."""
    job: int | None


class Holds:
    def __init__(self, database: Database, books: Books) -> None:
        database.migrate("holds", _HOLD_MIGRATIONS)
        self._database = database
        self._books = books

    def place(
        self,
        amount: Usd,
        *,
        debit: str,
        credit: str,
        memo: str,
        estimate: Usd | None = None,
        job: int | None = None,
    ) -> Hold:
        hold_id = self._database.insert(
            "holds",
            debit=debit,
            credit=credit,
            micros=amount.micros,
            estimate_micros=None if estimate is None else estimate.micros,
            memo=storable(memo),
            job=job,
        )
        return Hold(hold_id, debit, credit, amount, memo, estimate, job)

    def post(self, hold: Hold, cost: Usd, *, note: str = "", reference: str | None = None) -> None:
        """End the hold and book the real cost, even above the hold: the books follow the world."""
        with self._database.transaction():
            self.void(hold)
            memo = f"{hold.memo}: {note}" if note else hold.memo
            self._books.enter(
                cost,
                debit=hold.debit,
                credit=hold.credit,
                memo=memo,
                reference=reference,
                job=hold.job,
            )

    def void(self, hold: Hold) -> None:
        ended = self._database.run("DELETE FROM holds WHERE id = ?", hold.id).rowcount
        assert ended == 1, f"hold {hold.id} ended twice"

    def open(self) -> list[Hold]:
        columns = "id, debit, credit, micros AS amount, memo, estimate_micros AS estimate, job"
        return self._database.records(Hold, f"SELECT {columns} FROM holds ORDER BY id")

    def get(self, hold_id: int) -> Hold:
        return next(hold for hold in self.open() if hold.id == hold_id)

    def taken_from(self, account: str) -> Usd:
        return sum((hold.amount for hold in self.open() if is_under(hold.credit, account)), ZERO)

    def meant_for(self, account: str) -> Usd:
        return sum((hold.amount for hold in self.open() if is_under(hold.debit, account)), ZERO)
