"""Removes, once a day, what has outlived the owner's `retention` settings."""

import asyncio

from automaton.agent import retention as agent_retention
from automaton.agent.heartbeat import Task
from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.clock_jumps import safe_now
from automaton.core.home import remove_abandoned_folders
from automaton.core.schedules import Schedule
from automaton.money.payments import forget_purchases
from automaton.runtime.hooks import RETENTION, Forget, RetentionRule, old_rows

# What is left over waits for the next tick.
_MOST_BATCHES = 25
_HISTORY = (
    agent_retention.forget_turns,
    agent_retention.forget_wakes,
    agent_retention.forget_messages,
    agent_retention.forget_notices,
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
