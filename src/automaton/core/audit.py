"""An append-only record of decisions, each sealed with the hash of the one before."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime

from automaton.core.clock import Clock, utc
from automaton.core.database import Database, append_only
from automaton.core.text import storable

_MIGRATIONS = [
    """
    CREATE TABLE audit (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        kind TEXT NOT NULL,
        detail TEXT NOT NULL,
        seal TEXT NOT NULL
    );
    """
    + append_only("audit")
]


@dataclass(frozen=True)
class AuditRecord:
    id: int
    at: datetime
    kind: str
    detail: str


class Audit:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("audit", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def record(self, kind: str, detail: str) -> None:
        at, detail = float(self._clock.now()), storable(detail)
        with self._database.transaction():
            previous = self._database.value("SELECT seal FROM audit ORDER BY id DESC LIMIT 1")
            seal = _seal(previous, at, kind, detail)
            self._database.insert("audit", at=at, kind=kind, detail=detail, seal=seal)

    def latest(self, most: int) -> list[AuditRecord]:
        rows = self._database.rows("SELECT * FROM audit ORDER BY id DESC LIMIT ?", most)
        return [AuditRecord(r["id"], utc(r["at"]), r["kind"], r["detail"]) for r in rows[::-1]]

    def first_broken(self) -> int | None:
        """The first record that was changed, or that follows a removed one."""
        previous = None
        for row in self._database.run("SELECT * FROM audit ORDER BY id"):
            if row["seal"] != _seal(previous, row["at"], row["kind"], row["detail"]):
                return int(row["id"])
            previous = row["seal"]
        return self._database.first_cut_off("audit")


def _seal(previous: str | None, at: float, kind: str, detail: str) -> str:
    return hashlib.sha256(json.dumps([previous, at, kind, detail]).encode()).hexdigest()
