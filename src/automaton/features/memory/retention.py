"""Forgets what the runtime filed by itself, and notes that were archived long ago.

Facts, procedures and all that came from the owner are never forgotten.
"""

from automaton.core.base import Core
from automaton.core.retention import BATCH, old_ids
from automaton.core.text import Origin
from automaton.features.memory.contacts import FIRST_TRUST
from automaton.features.memory.store import Memories
from automaton.runtime.hooks import RetentionRule

_STALE = (
    "archived = 1 AND kind = 'working'",
    # Only those with nothing against them, and of whom the agent wrote nothing down.
    f"archived = 0 AND kind = 'relationship' AND weight >= {FIRST_TRUST} "
    "AND json_extract(details, '$.description') IS NULL",
)


def forget_memories(core: Core, before: float) -> int:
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


RETENTION = [RetentionRule(forget_memories, lambda settings: settings.retention.archive_days)]
