"""Once a day, removes what has outlived the owner's `retention` settings."""

import asyncio
from collections.abc import Callable

from automaton.agent import retention as agent_retention
from automaton.agent.heartbeat import Task
from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.clock_jumps import safe_now
from automaton.core.home import remove_abandoned_folders
from automaton.core.retention import old_ids, remove
from automaton.core.schedules import Schedule
from automaton.features.memory.retention import forget_memories
from automaton.features.shop.orders import forget_orders
from automaton.money.payments import forget_purchases

Forget = Callable[[Core, float], int]
"""Removes one batch of what is older than a moment, and says how many."""

# What is left over waits for the next tick.
_MOST_BATCHES = 25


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
        due = [(forget, now - days * DAY) for forget, days in _rules(core)]
        done = [await _sweep(core, forget, before) for forget, before in due if before > since]
        return today if all(done) else None

    return Task("retention", run)


def _rules(core: Core) -> list[tuple[Forget, int]]:
    kept = core.settings.retention
    history = (
        *(
            agent_retention.forget_turns,
            agent_retention.forget_wakes,
            agent_retention.forget_messages,
            agent_retention.forget_notices,
        ),
        _plain("approvals", "state IN ('denied', 'expired', 'done')", dated="expires_at"),
        _plain("tiers"),
        _plain("jobs", "ending IS NOT NULL", dated="active_at"),
    )
    return [
        *((forget, kept.history_days) for forget in history),
        (forget_memories, kept.archive_days),
        (forget_orders, kept.order_days),
        (forget_purchases, kept.order_days),
        (lambda _, before: core.audit.forget(before), kept.audit_days),
    ]


def _plain(table: str, finished: str = "true", dated: str = "at") -> Forget:
    def forget(core: Core, before: float) -> int:
        old = old_ids(core.database, table, before, finished=finished, dated=dated)
        return remove(core.database, table, old)

    return forget


async def _sweep(core: Core, forget: Forget, before: float) -> bool:
    """Says whether nothing is left to remove."""
    for _ in range(_MOST_BATCHES):
        with core.database.unhurried(), core.database.transaction():
            removed = forget(core, before)
        if not removed:
            return True
        await asyncio.sleep(0)
    return False
