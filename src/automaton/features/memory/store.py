"""Keeps every memory in one table, and archives what falls out of the owner's limits."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.clock_jumps import safe_now
from automaton.core.database import BATCH, NEWEST, Row, old_ids
from automaton.core.errors import AutomatonError
from automaton.core.terms import terms
from automaton.core.text import Origin, excerpt
from automaton.features.memory import MEMORY
from automaton.features.memory.entry import (
    FIRST_TRUST,
    OWN_ID_PREFIX,
    Memory,
    MemoryKind,
    imported_key,
)
from automaton.features.memory.search import Index, IndexEntry, Search
from automaton.runtime.hooks import RetentionRule

_EVICTABLE = "archived = 0 AND origin != 'owner'"
_MIGRATIONS = [
    f"""
    CREATE TABLE memories (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        kind TEXT NOT NULL,
        key TEXT,
        session TEXT,
        position INTEGER NOT NULL,
        archived INTEGER NOT NULL,
        origin TEXT NOT NULL,
        tainted INTEGER NOT NULL,
        weight REAL NOT NULL,
        at REAL,
        used_at REAL NOT NULL,
        expires_at REAL,
        wake INTEGER,
        terms TEXT NOT NULL,
        title TEXT NOT NULL,
        text TEXT NOT NULL,
        time_text TEXT NOT NULL,
        details TEXT NOT NULL
    );
    CREATE UNIQUE INDEX memories_by_key ON memories (kind, key) WHERE key IS NOT NULL;
    CREATE INDEX memories_in_session ON memories (session, position) WHERE session IS NOT NULL;
    CREATE INDEX memories_by_kind ON memories (archived, kind);
    CREATE INDEX memories_evictable ON memories (kind, used_at) WHERE {_EVICTABLE};
    """
]
_STALE = (
    "archived = 1 AND kind = 'working'",
    # Only those with nothing against them, and of whom the agent wrote nothing down.
    f"archived = 0 AND kind = 'relationship' AND weight >= {FIRST_TRUST} "
    "AND json_extract(details, '$.description') IS NULL",
)
EVERY_KIND = tuple(MemoryKind)
_SHARE_OF_A_COPY = 0.6
_MOST_COPIES = 20


class Match(NamedTuple):
    memory: Memory
    score: float


class Memories:
    def __init__(self, core: Core) -> None:
        core.database.migrate("memories", _MIGRATIONS)
        self._core = core
        self._database = core.database
        self._index = Index(core.database)
        self._search = Search(core.database, self._index)

    def keep(self, memory: Memory) -> Memory:
        """Store a memory, dated now."""
        with self._database.transaction():
            [kept] = self.keep_all([replace(memory, at=self._core.clock.now())])
            # Episodes age by the day, so a turn need not pay for that: each briefing sees to it.
            if memory.kind is not MemoryKind.EPISODIC:
                self._enforce_limit(memory.kind)
        return kept

    def keep_all(self, memories: Iterable[Memory]) -> list[Memory]:
        """Store memories as they are dated. No two of them may share a key."""
        with self._database.transaction():
            written = [self._write(memory) for memory in memories]
            self._index.add([entry for _, entry in written])
        return [memory for memory, _ in written]

    def forget(self, memory: Memory, *, by: Origin) -> None:
        _check_authority(memory, by)
        with self._database.transaction():
            self._unindex(memory)
            self._database.run("DELETE FROM memories WHERE id = ?", memory.id)

    def named(self, public_id: str) -> Memory:
        """Find the episode that was imported under this id, or else go by the own id."""
        imported = self.by_key(MemoryKind.EPISODIC, imported_key(public_id))
        return imported or self.by_own_id(public_id)

    def by_own_id(self, own_id: str) -> Memory:
        number = re.fullmatch(rf"(?:{OWN_ID_PREFIX})?([0-9]{{1,18}})", own_id.strip())
        found = self._select("id = ?", int(number[1])) if number else []
        if not found:
            raise AutomatonError(
                f"There is no memory {excerpt(own_id, 60)!r}. A search shows each one's id."
            )
        return found[0]

    def by_key(self, kind: MemoryKind, key: str) -> Memory | None:
        return next(iter(self._select("kind = ? AND key = ?", kind, key)), None)

    def by_ids(self, ids: list[int]) -> list[Memory]:
        return self._select("id IN (SELECT value FROM json_each(?))", json.dumps(ids))

    def latest(
        self,
        most: int,
        kinds: Sequence[MemoryKind] = EVERY_KIND,
        *,
        archived: bool = False,
        before: int = NEWEST,
    ) -> list[Memory]:
        """Archive what is due, and list the newest first."""
        found: list[Memory] = []
        for kind in MemoryKind:
            self._enforce_limit(kind)
        for kind in kinds:
            condition = "archived = ? AND kind = ? AND id < ? ORDER BY id DESC LIMIT ?"
            found += self._select(condition, archived, kind, before, most)
        return sorted(found, key=lambda memory: -memory.id)[:most]

    def working(self) -> list[Memory]:
        """List the goals, plans and notes, the most pressing first."""
        current = self.latest(MEMORY.of(self._core.settings).working_entries, [MemoryKind.WORKING])
        return sorted(current, key=lambda memory: (-memory.weight, memory.id))

    def search(
        self,
        query: str,
        most: int,
        kinds: Sequence[MemoryKind] = EVERY_KIND,
        *,
        varied: bool = False,
        parts: bool = False,
    ) -> list[Match]:
        """Find the best matches first, in the archive too."""
        scores = dict(self._search.best(query, most, kinds, varied=varied, parts=parts))
        by_id = {memory.id: memory for memory in self.by_ids(list(scores))}
        return [Match(by_id[id_], score) for id_, score in scores.items() if id_ in by_id]

    def copies_of(self, memory: Memory) -> list[Memory]:
        """Find the others that hold most of its words, or of whose words it holds most."""
        own = set(terms(memory.text))

        def is_copy(other: Memory) -> bool:
            theirs = set(terms(other.text))
            # A single shared word is a copy only if it is all that the memory says, as a code is.
            smaller = min(len(own), max(len(theirs), 2))
            return other.id != memory.id and len(own & theirs) >= _SHARE_OF_A_COPY * smaller > 0

        return [each for each, _ in self.search(memory.text, _MOST_COPIES) if is_copy(each)]

    def mark_used(self, memories: Iterable[Memory]) -> None:
        """Make the facts among these the last to be archived, and bring them back if they are."""
        if facts := [memory for memory in memories if memory.kind is MemoryKind.SEMANTIC]:
            now = self._core.clock.now()
            with self._database.transaction():
                for fact in facts:
                    self._database.update("memories", fact.id, used_at=now, archived=False)
                self._enforce_limit(MemoryKind.SEMANTIC)

    def _write(self, memory: Memory) -> tuple[Memory, IndexEntry]:
        dated = memory.day_in(self._core.zone) if memory.kind is MemoryKind.EPISODIC else ""
        words = " ".join(terms(f"{memory.content} {dated}"))
        columns = vars(memory) | {
            "id": None,
            "details": json.dumps(memory.details),
            "terms": words,
            "used_at": self._core.clock.now(),
        }
        earlier = self.by_key(memory.kind, memory.key) if memory.key else None
        if earlier is None or earlier.session != memory.session:
            sql = "SELECT max(position) FROM memories WHERE session = ?"
            columns["position"] = (self._database.value(sql, memory.session) or 0) + 1
        if earlier:
            _check_authority(earlier, memory.origin)
            self._unindex(earlier)
            id_ = columns["id"] = earlier.id
            self._database.update("memories", id_, **columns)
        else:
            id_ = self._database.insert("memories", **columns)
        return replace(memory, id=id_), IndexEntry(id_, memory.kind, words)

    def _unindex(self, memory: Memory) -> None:
        words = self._database.value("SELECT terms FROM memories WHERE id = ?", memory.id)
        if words is not None:
            self._index.remove(IndexEntry(memory.id, memory.kind, words))

    def _enforce_limit(self, kind: MemoryKind) -> None:
        limits, now = MEMORY.of(self._core.settings), self._core.clock.now()
        beyond = "DESC, id DESC LIMIT -1 OFFSET ?"
        match kind:
            case MemoryKind.WORKING:
                self._archive(kind, "AND expires_at <= ?", now)
                self._archive(kind, f"ORDER BY weight {beyond}", limits.working_entries)
            case MemoryKind.EPISODIC:
                before = safe_now(self._core.database, self._core.clock) - limits.episode_days * DAY
                self._archive(kind, "AND used_at < ?", before)
            case MemoryKind.SEMANTIC:
                self._archive(kind, f"ORDER BY used_at {beyond}", limits.facts)

    def _archive(self, kind: MemoryKind, choice: str, value: float) -> None:
        self._database.run(
            "UPDATE memories SET archived = 1 WHERE id IN (SELECT id FROM memories "
            f"INDEXED BY memories_evictable WHERE {_EVICTABLE} AND kind = ? {choice})",
            kind,
            value,
        )

    def _select(self, condition: str, *values: object) -> list[Memory]:
        rows = self._database.rows(f"SELECT * FROM memories WHERE {condition}", *values)
        return [_memory(row) for row in rows]


def _check_authority(memory: Memory, by: Origin) -> None:
    if memory.origin is Origin.OWNER and by is not Origin.OWNER:
        raise AutomatonError(
            "That memory is your owner's, and only they can change or forget it. "
            "Tell them if it is wrong."
        )


def _memory(row: Row) -> Memory:
    columns = {name: row[name] for name in Memory.__dataclass_fields__}
    columns.update(
        kind=MemoryKind(row["kind"]),
        origin=Origin(row["origin"]),
        tainted=bool(row["tainted"]),
        archived=bool(row["archived"]),
        details=json.loads(row["details"]),
    )
    return Memory(**columns)


def _forget_old(core: Core, before: float) -> int:
    """Forget what the runtime filed by itself, and notes that were archived long ago.

    Facts, procedures and all that came from the owner are never forgotten.
    """
    database, memories = core.database, Memories(core)
    filed = "key LIKE 'turn:%' AND origin != 'owner'"
    archive = "archived = 1 AND kind = 'episodic'"
    old = old_ids(database, "memories", before, among=archive, finished=filed, dated="used_at")
    for stale in _STALE:
        sql = f"SELECT id FROM memories WHERE {stale} AND origin != 'owner' AND used_at < ? LIMIT ?"
        old += [row["id"] for row in database.rows(sql, before, BATCH)]
    for memory in memories.by_ids(old):
        memories.forget(memory, by=Origin.SELF)
    return len(old)


RETENTION = [RetentionRule(_forget_old, lambda settings: settings.retention.archive_days)]
