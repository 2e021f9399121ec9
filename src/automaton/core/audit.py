"""Keeps an append-only log of decisions, each sealed with the hash of the one before."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from automaton.core.clock import Clock, utc
from automaton.core.database import BATCH, Database, append_only, old_ids, remove
from automaton.core.text import storable
from automaton.core.zones import Zone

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
    + append_only("audit"),
    # Only what the newest record declares removed can be: its text starts with the last such id.
    """
    DROP TRIGGER IF EXISTS audit_no_delete;
    CREATE INDEX audit_cuts ON audit (id) WHERE kind = 'retention';
    CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit WHEN old.id > (
        SELECT iif(kind = 'retention', CAST(detail AS INTEGER), 0) FROM audit
        ORDER BY id DESC LIMIT 1
    ) BEGIN SELECT RAISE(ABORT, 'audit is append-only'); END;
    """,
    # Only for counting. The sealed detail says so too.
    "ALTER TABLE audit ADD COLUMN denial INTEGER NOT NULL DEFAULT false;",
]
_LAST_CUT = "SELECT detail FROM audit WHERE kind = 'retention' ORDER BY id DESC LIMIT 1"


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

    def record(self, kind: str, detail: str, *, denial: bool = False) -> None:
        at, detail = float(self._clock.now()), storable(detail)
        with self._database.transaction():
            previous = self._database.value("SELECT seal FROM audit ORDER BY id DESC LIMIT 1")
            seal = _seal(previous, at, kind, detail)
            self._database.insert(
                "audit", at=at, kind=kind, detail=detail, seal=seal, denial=denial
            )

    def denials_since(self, moment: float, most: int) -> int:
        """Count the tool calls that were denied since then, among the last `most` records."""
        rows = self._database.run("SELECT at, denial FROM audit ORDER BY id DESC LIMIT ?", most)
        return sum(row["denial"] for row in takewhile(lambda row: row["at"] > moment, rows))

    def latest(self, most: int) -> list[AuditRecord]:
        rows = self._database.rows("SELECT * FROM audit ORDER BY id DESC LIMIT ?", most)
        return [AuditRecord(r["id"], utc(r["at"]), r["kind"], r["detail"]) for r in reversed(rows)]

    def forget(self, before: float) -> int:
        """Remove old records by age alone, so that no flood of new ones can push one out.

        A record of the removal joins the chain, and holds the seal from which the rest goes on.
        """
        with self._database.transaction():
            # Whole batches only, or the records of cuts would crowd out the newest thousand.
            if len(old := old_ids(self._database, "audit", before)) < BATCH:
                return 0
            seal = self._database.value("SELECT seal FROM audit WHERE id = ?", old[-1])
            removed = (
                f"{old[-1]} and earlier records, from before {Zone().minute(before)}, are removed"
            )
            self.record("retention", f"{removed}. The chain goes on from {seal}")
            return remove(self._database, "audit", old)

    def first_broken(self) -> int | None:
        """Find the first record that was changed, or that follows an unrecorded removal."""
        previous = None
        # In one statement, since the running agent may make a cut meanwhile.
        for row in self._database.run(f"SELECT *, ({_LAST_CUT}) AS cut FROM audit ORDER BY id"):
            previous = previous or (row["cut"] and row["cut"].rpartition(" ")[2])
            if row["seal"] != _seal(previous, row["at"], row["kind"], row["detail"]):
                return int(row["id"])
            previous = row["seal"]
        return self._database.first_cut_off("audit")


def _seal(previous: str | None, at: float, kind: str, detail: str) -> str:
    return hashlib.sha256(json.dumps([previous, at, kind, detail]).encode()).hexdigest()
