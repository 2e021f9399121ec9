"""Searches the memories: the index proposes, and BM25 over each one and its neighbours ranks.

FTS5's own ranking visits every match, which a common word makes as slow as the store is large.
So this keeps the count of each term, and `search` ranks a bounded choice of matches.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from automaton.core.database import Database, Row
from automaton.core.terms import synonyms, terms
from automaton.features.memory.entry import MemoryKind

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
_FIRST_ROW = {kind: number * _RANGE for number, kind in enumerate(MemoryKind)}
_EVERY_MEMORY = ""
"""Counted as a term that they all hold."""

_MOST_QUERY_CHARACTERS = 4000
_MOST_TERMS = 16
_MOST_SYNONYMS = 16
_MOST_MATCHES_READ = 5000
_MOST_TERMS_OF_A_NAME = 3
_SHORTEST_PART = 3
_CANDIDATES = 80
_CANDIDATES_WITH_ALL_TERMS = 10
_CANDIDATES_UNLIKE_THE_REST = 20

_SYNONYM_WEIGHT = 0.5
_SATURATION = 1.0
_LENGTH_EFFECT = 0.3
_USUAL_TERMS = 25
# What a word counts for in the memory so many places later. An answer follows its question.
_CONTEXT = {-2: 0.1, -1: 0.2, 1: 0.45, 2: 0.25}
# A text opens with whom or what it is about: a speaker, a category, a name.
_SUBJECT_BONUS = 1.6
# For a memory whose session covers the whole query.
_SESSION_BONUS = 1.0
_ARCHIVE_PENALTY = 0.85
_REPEAT_PENALTY = 0.5


class IndexEntry(NamedTuple):
    id: int
    kind: MemoryKind
    terms: str


class Index:
    def __init__(self, database: Database) -> None:
        database.migrate("memory_index", _MIGRATIONS)
        self._database = database

    def add(self, entries: Sequence[IndexEntry]) -> None:
        sql = "INSERT INTO memory_index (rowid, terms) VALUES (?, ?)"
        for entry in entries:
            self._database.run(sql, _FIRST_ROW[entry.kind] + entry.id, entry.terms)
        self._count(entries, 1)

    def remove(self, entry: IndexEntry) -> None:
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
        """Count the memories that hold each term. Unknown terms are left out."""
        sql = "SELECT term, holders FROM json_each(?) CROSS JOIN memory_terms ON term = value"
        return dict(self._database.run(sql, _json(list(terms))))

    def containing(self, part: str, most: int) -> list[str]:
        """Find the terms that begin with part of a word, or else those that hold it.

        A stem may be shorter than the part that was typed, so those count too.
        """
        stems = [part[:-cut] for cut in (1, 2, 3) if len(part) - cut > _SHORTEST_PART]
        sql = "SELECT term FROM memory_terms WHERE {} LIMIT ?2"
        beginning = self._database.rows(
            sql.format("term BETWEEN ?1 AND ?1 || char(1114111)"), part, most
        )
        # Only this reads every term.
        found = beginning or self._database.rows(sql.format("instr(term, ?1)"), part, most)
        return [*self.counts(stems), *(row[0] for row in found)]

    def holders(self, terms: Sequence[str], kinds: Sequence[MemoryKind], most: int) -> list[int]:
        """Find the memories with all the terms: later kinds first, and in each the newest."""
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

    def _count(self, entries: Sequence[IndexEntry], sign: int) -> None:
        counts = Counter(t for entry in entries for t in {_EVERY_MEMORY, *entry.terms.split()})
        self._database.run(
            "INSERT INTO memory_terms SELECT key, value * ? FROM json_each(?) WHERE true "
            "ON CONFLICT (term) DO UPDATE SET holders = holders + excluded.holders",
            sign,
            _json(counts),
        )


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class _Term:
    text: str
    asked: str
    """The query's term that this one is, or stands in for."""
    holders: int
    weight: float


class Search:
    def __init__(self, database: Database, index: Index) -> None:
        self._database = database
        self._index = index

    def best(
        self, query: str, most: int, kinds: Sequence[MemoryKind], *, varied: bool, parts: bool
    ) -> list[tuple[int, float]]:
        """Give ids with their scores, best first.

        If `varied`, more of the same comes later. With `parts`, the words of a short query also
        match inside longer ones.
        """
        if not (wanted := self._wanted(query, parts=parts)):
            return []
        candidates = self._candidates(wanted, kinds, max(most, _CANDIDATES))
        rows = self._with_neighbours(candidates, kinds)
        ranked = sorted(_scores(rows, wanted).items(), key=lambda pair: pair[::-1], reverse=True)
        return (_varied(ranked, rows, wanted) if varied else ranked)[:most]

    def _wanted(self, query: str, *, parts: bool) -> list[_Term]:
        """Choose the most telling terms and their synonyms, rarest first."""
        if len(query) > _MOST_QUERY_CHARACTERS:
            # The question in a long message is at one of its ends.
            half = _MOST_QUERY_CHARACTERS // 2
            query = f"{query[:half]} {query[-half:]}"
        asked = dict.fromkeys(terms(query))
        others = {other: term for term in asked for other in synonyms(term) if other not in asked}
        if parts and len(asked) <= _MOST_TERMS_OF_A_NAME:
            others |= {
                whole: term
                for term in asked
                if len(term) >= _SHORTEST_PART
                for whole in self._index.containing(term, _MOST_SYNONYMS)
                if whole not in asked
            }
        counts, size = self._index.counts([*asked, *others]), self._index.size()
        rarest = sorted(counts, key=counts.__getitem__)

        def rarity(term: str) -> float:
            return math.log(1 + (size + 1) / (counts.get(term, 0) + 0.5))

        exact = [_Term(t, t, counts[t], rarity(t)) for t in rarest if t in asked]
        alike = [
            _Term(t, others[t], counts[t], _SYNONYM_WEIGHT * min(rarity(t), rarity(others[t])))
            for t in rarest
            if t in others
        ]
        return sorted(exact[:_MOST_TERMS] + alike[:_MOST_SYNONYMS], key=lambda term: term.holders)

    def _candidates(self, wanted: list[_Term], kinds: Sequence[MemoryKind], most: int) -> list[int]:
        """Choose what to rank. Rare terms are read in full, and common ones share the rest."""
        rough: dict[int, float] = defaultdict(float)
        left, cut_short = max(_MOST_MATCHES_READ, most), False
        for done, term in enumerate(wanted):
            share = left // (len(wanted) - done)
            holders = self._index.holders([term.text], kinds, share)
            left -= len(holders)
            cut_short |= len(holders) == share and term.text == term.asked
            for holder in holders:
                rough[holder] += term.weight
        ranked = sorted(rough, key=rough.__getitem__, reverse=True)
        # Equal rough scores mean the same terms, and a crowd of those must not hide all else.
        unlike = {rough[id_]: id_ for id_ in reversed(ranked[most:])}
        chosen = ranked[:most] + list(unlike.values())[-_CANDIDATES_UNLIKE_THE_REST:]
        if cut_short:
            # An old memory may be the only one in which common words meet.
            exact = [term.text for term in wanted if term.text == term.asked]
            for together in {tuple(exact[:size]) for size in (2, 5) if len(exact) > 1}:
                chosen += self._index.holders(together, kinds, _CANDIDATES_WITH_ALL_TERMS)
        return chosen

    def _with_neighbours(self, ids: list[int], kinds: Sequence[MemoryKind]) -> list[Row]:
        return self._database.rows(
            "SELECT id, session, position, archived, terms FROM memories WHERE id IN ("
            " SELECT coalesce(near.id, found.id) FROM json_each(?) AS chosen"
            " CROSS JOIN memories AS found ON found.id = chosen.value"
            " LEFT JOIN memories AS near ON near.session = found.session"
            " AND near.position BETWEEN found.position + ? AND found.position + ?"
            ") AND +kind IN (SELECT value FROM json_each(?))",
            json.dumps(ids),
            min(_CONTEXT),
            max(_CONTEXT),
            json.dumps(kinds),
        )


def _scores(rows: list[Row], wanted: list[_Term]) -> dict[int, float]:
    by_text = {term.text: term for term in wanted}
    searched = frozenset(by_text)
    places = {(row["session"], row["position"]): row["id"] for row in rows if row["session"]}
    frequencies: dict[int, dict[str, float]] = {row["id"]: defaultdict(float) for row in rows}
    factors = {}
    sessions: dict[object, set[str]] = defaultdict(set)
    for id_, session, position, archived, stored in rows:
        words = stored.split()
        subject = words[0] if words and words[0] in searched else None
        factors[id_] = (_SUBJECT_BONUS if subject else 1) * (_ARCHIVE_PENALTY if archived else 1)
        if not (shared := searched.intersection(words)):
            continue
        sessions[session or id_] |= shared
        length = 1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(words) / _USUAL_TERMS
        reached = [(frequencies[id_], 1.0)] + [
            (frequencies[near], share)
            for step, share in _CONTEXT.items()
            if (near := places.get((session, position + step)))
        ]
        for word in shared:
            frequency = words.count(word) / length
            for counted, share in reached:
                counted[word] += share * frequency
    whole = _bm25(dict.fromkeys(searched, 1), by_text)
    covered = {
        key: _bm25(dict.fromkeys(held, 1), by_text) / whole for key, held in sessions.items()
    }
    return {
        id_: factors[id_] * (1 + _SESSION_BONUS * covered[session or id_]) * _bm25(counted, by_text)
        for id_, session, *_ in rows
        if (counted := frequencies[id_])
    }


def _varied(
    ranked: list[tuple[int, float]], rows: list[Row], wanted: list[_Term]
) -> list[tuple[int, float]]:
    """Demote each memory for every better one that matched on the very same terms."""
    searched = frozenset(term.text for term in wanted)
    matched = {row["id"]: searched.intersection(row["terms"].split()) for row in rows}
    repeats: Counter[frozenset[str]] = Counter()
    demoted = {}
    for id_, score in ranked:
        demoted[id_] = score * _REPEAT_PENALTY ** repeats[matched[id_]]
        repeats[matched[id_]] += 1
    return sorted(ranked, key=lambda pair: -demoted[pair[0]])


def _bm25(frequencies: dict[str, float], by_text: dict[str, _Term]) -> float:
    """Score the terms. A term and its synonyms count once, by the best of them."""
    best: dict[str, float] = {}
    for word, frequency in frequencies.items():
        term = by_text[word]
        score = term.weight * frequency / (frequency + _SATURATION)
        if score > best.get(term.asked, 0):
            best[term.asked] = score
    return math.fsum(best.values())
