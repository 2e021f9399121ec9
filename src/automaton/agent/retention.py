"""Removes old turns, and with them the wakes and messages that they belonged to."""

from automaton.core.base import Core
from automaton.core.retention import BATCH, old_ids, remove

# Every briefing shows the last of these, however long ago they were.
_EXCHANGES_KEPT = 100
# The owner's conversation keeps its turns at any age, and needs neither their wakes nor messages.
_LEFT_THE_CONVERSATION = "id NOT IN (SELECT turn FROM exchanges)"
_OLDEST_WAKE = (
    f"coalesce((SELECT wake FROM turns WHERE {_LEFT_THE_CONVERSATION} ORDER BY wake LIMIT 1), "
    "(SELECT min(wake) FROM turns))"
)


def forget_turns(core: Core, before: float) -> int:
    database, ended = core.database, "wake NOT IN (SELECT id FROM wakes WHERE ending IS NULL)"
    turns = old_ids(database, "turns", before, finished=f"{ended} AND {_LEFT_THE_CONVERSATION}")
    remove(database, "calls", turns, by="turn")
    return remove(database, "turns", turns)


def forget_wakes(core: Core, _: float) -> int:
    """Remove the wakes whose turns are gone. They carry no date of their own."""
    rows = core.database.rows(
        f"SELECT id FROM wakes WHERE id < {_OLDEST_WAKE} AND ending IS NOT NULL "
        "ORDER BY id LIMIT ?",
        BATCH,
    )
    return remove(core.database, "wakes", [row["id"] for row in rows])


def forget_messages(core: Core, before: float) -> int:
    last = _latest("inbox", "origin = 'owner'")
    gone = f"wake < {_OLDEST_WAKE} AND id NOT IN {last}"
    read = "+wake IS NOT NULL"
    old = old_ids(core.database, "inbox", before, among=read, finished=gone, dated="due_at")
    return remove(core.database, "inbox", old)


def forget_notices(core: Core, before: float) -> int:
    last = _latest("notices", "kind = 'message'")
    passed = f"standing IS NULL AND id NOT IN {last}"
    old = old_ids(core.database, "notices", before, finished=passed)
    return remove(core.database, "notices", old)


def _latest(table: str, condition: str) -> str:
    return f"(SELECT id FROM {table} WHERE {condition} ORDER BY id DESC LIMIT {_EXCHANGES_KEPT})"
