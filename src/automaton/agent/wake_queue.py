"""Says when the agent next has a reason to think. Asking costs nothing."""

import sqlite3
from contextlib import suppress
from dataclasses import asdict, dataclass

from automaton.agent.journal import Wake
from automaton.core.base import Core
from automaton.core.clock import DAY, backoff, span
from automaton.core.inbox import Message
from automaton.core.notices import NoticeKind
from automaton.core.text import Origin
from automaton.money.funds import Funds

REMINDER = "reminder"
"""The task of a schedule that wakes the agent each time."""
_MOST_MESSAGES = 10
_MOST_CHARACTERS = 48_000


@dataclass(frozen=True)
class Rest:
    fruitless_wakes: int
    since: float
    received_micros: int
    """Deposits and sales so far. New money ends the rest."""


@dataclass(frozen=True)
class BlockedReason:
    """Says why the agent cannot think, although it has a reason to."""

    text: str
    retry_at: float
    newest_message: int


class WakeQueue:
    def __init__(self, core: Core, funds: Funds) -> None:
        self._core = core
        self._funds = funds

    def due(self, wake: Wake | None) -> list[Message]:
        """Choose as many as the wake's next turn should read, the owner's before any other."""
        # In this order, since a message from before the clock was set back is due "now".
        waiting, now = self._waiting(), self._core.clock.now()
        due = self._for(wake, [message for message, at in waiting if at <= now])
        if due and all(message.rejections for message in due):
            # One at a time, to find the one that the provider will not take.
            return [min(due, key=lambda message: message.rejections)]
        due = [message for message in due if not message.rejections]
        taken: list[Message] = []
        for message in sorted(due, key=lambda message: message.origin is not Origin.OWNER):
            size = sum(len(each.text) for each in (*taken, message))
            if taken and (len(taken) == _MOST_MESSAGES or size > _MOST_CHARACTERS):
                break
            taken.append(message)
        return taken

    def own_work_is_due(self) -> bool:
        """Say whether a schedule, a watcher or a timer of no job waits for its wake."""
        waiting, now = self._waiting(), self._core.clock.now()
        return any(at <= now and m.reason.self_chosen and m.job is None for m, at in waiting)

    def next_at(self) -> float | None:
        return min((at for _, at in self._waiting()), default=None)

    def next_reminder_at(self) -> float | None:
        """Say when a schedule will next wake the agent. Only then does it reach the inbox."""
        sql = "SELECT min(due_at) FROM schedules WHERE task = ?"
        due_at: float | None = None
        with suppress(sqlite3.OperationalError):  # The table comes with the first run.
            due_at = self._core.database.value(sql, REMINDER)
        if due_at is None or due_at >= (rested_at := self._rested_at()):
            return due_at
        from automaton.core.schedules import Schedules  # `status` seldom needs to read cron.

        reminders = (each for each in Schedules(self._core).all() if each.task == REMINDER)
        times = (r.due_at if r.has_set_times else max(r.due_at, rested_at) for r in reminders)
        return min(times, default=None)

    @property
    def rest(self) -> Rest | None:
        stored = self._core.database.recall("rest")
        rest = Rest(**stored) if stored else None
        return rest if rest and rest.received_micros == self._funds.received().micros else None

    def end_rest(self) -> None:
        self._core.database.keep("rest", None)
        self._core.notices.clear("rest")

    def rest_longer(self) -> None:
        """Lengthen the rest, after a wake that learned and changed nothing."""
        before, now = self.rest, self._core.clock.now()
        wakes = before.fruitless_wakes + 1 if before else 1
        rest = Rest(wakes, now, self._funds.received().micros)
        self._core.database.keep("rest", asdict(rest))
        if any(at > max(message.due_at, now) for message, at in self._waiting()):
            self._core.notices.tell(
                NoticeKind.BRAKE,
                "A wake achieved nothing, so the agent's own timers and schedules wait "
                f"{span(self._length(rest))}, and longer if that repeats. "
                "Write to it, or lower `pace.rest_seconds`.",
                dedupe_key="rest",
            )

    @property
    def blocked(self) -> BlockedReason | None:
        stored = self._core.database.recall("obstacle")
        return BlockedReason(**stored) if stored else None

    def set_blocked(self, blocked: BlockedReason | None) -> None:
        self._core.database.keep("obstacle", asdict(blocked) if blocked else None)

    def _for(self, wake: Wake | None, due: list[Message]) -> list[Message]:
        """Keep the job's wakes and the agent's own apart, unless the owner writes into one."""
        if (job := self._core.jobs.current()) is None:
            return due
        of_job = [message for message in due if message.belongs_to(job.id)]
        own_is_running = wake and wake.turns and wake.job is None
        if own_is_running and not any(message.origin is Origin.OWNER for message in of_job):
            return [message for message in due if message not in of_job]
        if of_job or (wake and wake.job):
            # News may be about the job. Schedules and watchers never are.
            return [m for m in due if m in of_job or not m.reason.self_chosen]
        return due

    def _waiting(self) -> list[tuple[Message, float]]:
        """List each waiting message, with the moment from which it may wake the agent."""
        rested_at, now = self._rested_at(), self._core.clock.now()

        def due_at(message: Message) -> float:
            if not message.reason.self_chosen:
                return min(message.due_at, now)  # Even if the clock has been set back since.
            return message.due_at if message.punctual else max(message.due_at, rested_at)

        return [(message, due_at(message)) for message in self._core.inbox.waiting()]

    def _rested_at(self) -> float:
        rest = self.rest
        return rest.since + self._length(rest) if rest else 0

    def _length(self, rest: Rest) -> float:
        first = self._core.settings.pace.rest_seconds
        return backoff(rest.fruitless_wakes, first=first, longest=DAY)
