"""Finds the next moment at which a sleeping agent has anything to do."""

from automaton.agent.wake_queue import WakeQueue
from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE, backoff
from automaton.core.retries import Retries
from automaton.core.schedules import Schedules, next_occurrence
from automaton.features.shop.public import Services
from automaton.money.gate import Gate

# Upkeep, and so death by it, falls on whole days. Expiries and tidying can wait this long.
_LONGEST_JUMP = DAY / 2


class DueTimes:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._gate = Gate(core)
        self._queue = WakeQueue(core, self._gate.funds)
        self._schedules = Schedules(core)
        self._services = Services(core.database)
        self._retries = Retries(core.database, core.clock)
        self._looks_while_stuck = 0

    def next_at(self) -> float:
        """Call it once each time that the agent has done all that was due."""
        core, now = self._core, self._core.clock.now()
        blocked = self._queue.blocked
        # Money that is short stays short for days, and the agent would look every five minutes.
        is_stuck = blocked or self._gate.payments.open(core.settings.network)
        self._looks_while_stuck = self._looks_while_stuck + 1 if is_stuck else 0
        wait = backoff(self._looks_while_stuck, first=MINUTE, longest=6 * HOUR)
        times = [
            (now // _LONGEST_JUMP + 1) * _LONGEST_JUMP,
            max(now + wait, blocked.retry_at if blocked else 0) if is_stuck else None,
            self._queue.next_at(),
            self._retries.next_at(),
            *(schedule.due_at for schedule in self._schedules.all()),
            *(
                next_occurrence(s.every, now, core.zone)
                for s in self._services.on_sale()
                if s.every
            ),
        ]
        return min(at for at in times if at and at > now)
