"""Facts by category and key, with a ranked search."""

import re
from dataclasses import dataclass

from automaton.core.clock import Clock
from automaton.core.database import Database
from automaton.core.origin import OUTSIDE_MARK, Origin

_MIGRATIONS = [
    """
    CREATE TABLE facts (
        id INTEGER PRIMARY KEY,
        category TEXT NOT NULL,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        origin TEXT NOT NULL,
        tainted INTEGER NOT NULL,
        stored_at REAL NOT NULL,
        UNIQUE (category, key)
    );
    CREATE VIRTUAL TABLE facts_index USING fts5 (
        category, key, value, content = facts, content_rowid = id, tokenize = 'porter unicode61'
    );
    CREATE TRIGGER facts_added AFTER INSERT ON facts BEGIN
        INSERT INTO facts_index (rowid, category, key, value)
        VALUES (new.id, new.category, new.key, new.value);
    END;
    CREATE TRIGGER facts_removed AFTER DELETE ON facts BEGIN
        INSERT INTO facts_index (facts_index, rowid, category, key, value)
        VALUES ('delete', old.id, old.category, old.key, old.value);
    END;
    """
]
_MOST_TERMS = 24
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a about an and are as at be but by can did do does for from had has have how i if in is "
        "it its me my of on or our please so that the their this to was we were what when where "
        "which who why will with you your",
    )
)


@dataclass(frozen=True)
class Fact:
    category: str
    key: str
    value: str
    tainted: bool

    def __str__(self) -> str:
        mark = f" ({OUTSIDE_MARK})" if self.tainted else ""
        return f"{self.category}/{self.key}{mark}: {self.value}"


class Facts:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("facts", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def remember(self, fact: Fact, origin: Origin) -> None:
        """Replaces the fact with the same category and key."""
        with self._database.transaction():
            self._database.run(
                "DELETE FROM facts WHERE category = ? AND key = ?", fact.category, fact.key
            )
            self._database.insert("facts", **vars(fact), origin=origin, stored_at=self._clock.now())

    def search(self, query: str, most: int) -> list[Fact]:
        """Best first. Only the words of the query count, so nothing in it is an operator."""
        words = dict.fromkeys(re.findall(r"[^\W_]+", query.lower()))
        terms = [f'"{word}"' for word in words if word not in _STOP_WORDS][:_MOST_TERMS]
        if not terms:
            return []
        return self._select(
            "(SELECT rowid, rank FROM facts_index WHERE facts_index MATCH ? ORDER BY rank LIMIT ?) "
            "AS found JOIN facts ON facts.id = found.rowid ORDER BY rank",
            " OR ".join(terms),
            most,
        )

    def latest(self, most: int) -> list[Fact]:
        return self._select("facts ORDER BY id DESC LIMIT ?", most)

    def _select(self, source: str, *values: object) -> list[Fact]:
        rows = self._database.rows(f"SELECT category, key, value, tainted FROM {source}", *values)
        return [Fact(*row) for row in rows]
