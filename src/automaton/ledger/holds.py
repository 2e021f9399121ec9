"""Money set aside for a spend whose outcome is not known yet. Each hold ends exactly once."""

from dataclasses import dataclass

from automaton.core.database import Database
from automaton.core.money import ZERO, Usd
from automaton.core.text import storable
from automaton.ledger.accounts import is_under
from automaton.ledger.books import Books

_MIGRATIONS = [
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
        database.migrate("holds", _MIGRATIONS)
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
        """The real cost is booked even if it exceeds the hold: the books follow the world."""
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
        return [
            Hold(
                row["id"],
                row["debit"],
                row["credit"],
                Usd(row["micros"]),
                row["memo"],
                None if row["estimate_micros"] is None else Usd(row["estimate_micros"]),
                row["job"],
            )
            for row in self._database.rows("SELECT * FROM holds ORDER BY id")
        ]

    def get(self, hold_id: int) -> Hold:
        return next(hold for hold in self.open() if hold.id == hold_id)

    def taken_from(self, account: str) -> Usd:
        return sum((hold.amount for hold in self.open() if is_under(hold.credit, account)), ZERO)

    def meant_for(self, account: str) -> Usd:
        return sum((hold.amount for hold in self.open() if is_under(hold.debit, account)), ZERO)
