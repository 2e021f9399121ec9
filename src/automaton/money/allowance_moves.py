"""Allowance that was sent to children. Each counts as a transfer, though no chain sees it."""

from automaton.core.clock import DAY, Clock
from automaton.core.database import Database
from automaton.money.payments import Spend

_MIGRATIONS = [
    """
    CREATE TABLE allowance_moves (
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        intent TEXT UNIQUE,
        turn INTEGER
    );
    """
]


class AllowanceMoves:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("allowance_moves", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def add(self, spend: Spend) -> None:
        now = self._clock.now()
        self._database.run("DELETE FROM allowance_moves WHERE at < ?", now - DAY)
        self._database.insert(
            "allowance_moves", at=now, intent=spend.idempotency_key, turn=spend.turn
        )

    def unfinished(self, idempotency_key: str) -> bool:
        """Whether this wish was carried out, and whoever had it may not know."""
        return bool(
            self._database.row("SELECT 1 FROM allowance_moves WHERE intent = ?", idempotency_key)
        )

    def acknowledge(self, idempotency_key: str) -> None:
        self._database.run(
            "UPDATE allowance_moves SET intent = NULL WHERE intent = ?", idempotency_key
        )

    def made_in(self, turn: int) -> int:
        sql = "SELECT count(*) FROM allowance_moves WHERE turn = ?"
        return int(self._database.value(sql, turn))

    def last_at(self) -> float | None:
        at: float | None = self._database.value("SELECT max(at) FROM allowance_moves")
        return at
