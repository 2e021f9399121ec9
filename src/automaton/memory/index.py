"""Which memories hold which terms. Every read is bounded, however common the term.

FTS5's own ranking visits every match, which a common word makes as slow as the store is large.
So this keeps the count of each term, and `search` ranks a bounded choice of matches.
"""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from automaton.core.database import Database
from automaton.memory.entry import Kind

_MIGRATIONS = [
    """
    CREATE VIRTUAL TABLE memory_index USING fts5 (
        terms, content = '', tokenize = ascii, detail = none, columnsize = 0
    );
    CREATE TABLE memory_terms (term TEXT PRIMARY KEY, holders INTEGER NOT NULL) WITHOUT ROWID;
    """
]
# Each kind has a range of row ids, so a search can keep to some kinds at no cost.
_RANGE = 2**40
_FIRST_ROW = {kind: number * _RANGE for number, kind in enumerate(Kind)}
_EVERY_MEMORY = ""
"""Counted as a term that they all hold."""


class Indexed(NamedTuple):
    id: int
    kind: Kind
    terms: str


class Index:
    def __init__(self, database: Database) -> None:
        database.migrate("memory_index", _MIGRATIONS)
        self._database = database

    def add(self, entries: Sequence[Indexed]) -> None:
        sql = "INSERT INTO memory_index (rowid, terms) VALUES (?, ?)"
        for entry in entries:
            self._database.run(sql, _FIRST_ROW[entry.kind] + entry.id, entry.terms)
        self._count(entries, 1)

    def remove(self, entry: Indexed) -> None:
        sql = "INSERT INTO memory_index (memory_index, rowid, terms) VALUES ('delete', ?, ?)"
        self._database.run(sql, _FIRST_ROW[entry.kind] + entry.id, entry.terms)
        self._count([entry], -1)
        self._database.run(
            "DELETE FROM memory_terms WHERE holders = 0 "
            "AND term IN (SELECT value FROM json_each(?))",
            _json(entry.terms.split()),
        )

    def size(self) -> int:
        return self.counts([_EVERY_MEMORY]).get(_EVERY_MEMORY, 0)

    def counts(self, terms: Iterable[str]) -> dict[str, int]:
        """How many memories hold each term. Unknown terms are left out."""
        sql = "SELECT term, holders FROM json_each(?) CROSS JOIN memory_terms ON term = value"
        return dict(self._database.run(sql, _json(list(terms))))

    def holders(self, terms: Sequence[str], kinds: Sequence[Kind], most: int) -> list[int]:
        """The ids of memories with all the terms: later kinds first, and in each the newest."""
        starts = [_FIRST_ROW[kind] for kind in kinds]
        found = self._database.value(
            "SELECT json_group_array(rowid % ?) FROM (SELECT rowid FROM memory_index "
            "WHERE memory_index MATCH ? AND rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?)",
            _RANGE,
            " AND ".join(f'"{term}"' for term in terms),
            min(starts),
            max(starts) + _RANGE - 1,
            most,
        )
        ids: list[int] = json.loads(found)
        return ids

    def _count(self, entries: Sequence[Indexed], sign: int) -> None:
        counts = Counter(t for entry in entries for t in {_EVERY_MEMORY, *entry.terms.split()})
        self._database.run(
            "INSERT INTO memory_terms SELECT key, value * ? FROM json_each(?) WHERE true "
            "ON CONFLICT (term) DO UPDATE SET holders = holders + excluded.holders",
            sign,
            _json(counts),
        )


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
