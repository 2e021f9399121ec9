"""Removes, once a day, what has outlived the owner's `retention` settings."""

import asyncio

from automaton.agent.heartbeat import Task
from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.clock_jumps import safe_now
from automaton.core.database import BATCH, old_ids, remove
from automaton.core.home import remove_abandoned_folders
from automaton.core.schedules import Schedule
from automaton.money.payments import forget_purchases
from automaton.runtime.hooks import RETENTION, Forget, RetentionRule, old_rows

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


# What is left over waits for the next tick.
_MOST_BATCHES = 25
_HISTORY = (
    forget_turns,
    forget_wakes,
    forget_messages,
    forget_notices,
    old_rows("approvals", "state IN ('denied', 'expired', 'done')", dated="expires_at"),
    old_rows("tiers"),
    old_rows("jobs", "ending IS NOT NULL", dated="active_at"),
)
_KERNEL_RULES = (
    *(RetentionRule(forget, lambda s: s.retention.history_days) for forget in _HISTORY),
    RetentionRule(forget_purchases, lambda s: s.retention.order_days),
    RetentionRule(lambda core, before: core.audit.forget(before), lambda s: s.retention.audit_days),
)


def retention(core: Core) -> Task:
    # So that an upgrade or an import loses nothing before the owner could choose otherwise.
    if core.database.recall("retention_since") is None:
        core.database.keep("retention_since", core.clock.now())

    async def run(schedule: Schedule) -> str | None:
        now = safe_now(core.database, core.clock)
        today = f"day {now // DAY:.0f}: {core.settings.retention}"
        if schedule.last_result == today:
            return today
        remove_abandoned_folders()
        since = core.database.recall("retention_since")
        rules = [*_KERNEL_RULES, *(rule for rules in RETENTION for rule in rules)]
        due = [(rule.forget, now - rule.days(core.settings) * DAY) for rule in rules]
        done = [await _sweep(core, forget, before) for forget, before in due if before > since]
        return today if all(done) else None

    return Task("retention", run)


async def _sweep(core: Core, forget: Forget, before: float) -> bool:
    """Remove some batches, and say whether nothing is left."""
    for _ in range(_MOST_BATCHES):
        with core.database.unhurried(), core.database.transaction():
            removed = forget(core, before)
        if not removed:
            return True
        await asyncio.sleep(0)
    return False
