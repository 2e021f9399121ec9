"""Shows the owner's jobs with their costs, and ends them when they are done or cancelled."""

import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from automaton.agent.background_list import BackgroundList
from automaton.agent.journal import Journal
from automaton.core.approvals import Approvals, ApprovalState
from automaton.core.base import Core
from automaton.core.clock import DAY, utc
from automaton.core.database import NEWEST
from automaton.core.errors import AutomatonError, explain
from automaton.core.home import Home, sync_folder
from automaton.core.inbox import Reason
from automaton.core.jobs import Job, JobState
from automaton.core.process import AgentProcess
from automaton.core.text import Exposure
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.funds import Funds

_PATIENCE_SECONDS = 5


def state_of(core: Core, job: Job) -> JobState:
    """Give its state. An open job is done once nothing of it runs or waits, reviewed or not."""
    if job.ending:
        return job.ending
    wake, unread = Journal(core.database, core.clock).open_wake(), core.inbox.of_job(job.id)
    due = any(message.reason is not Reason.TIMER for message in unread)
    if wake and wake.job == job.id and (wake.turns or due):
        return JobState.RUNNING
    if due:
        return JobState.QUEUED
    waits = (
        unread or Approvals(core).of_job(job.id) or BackgroundList(core.database).awaited_by(job.id)
    )
    return JobState.WAITING if waits and core.clock.now() < job.active_at + DAY else JobState.DONE


def review(core: Core, ending: JobState = JobState.DONE) -> None:
    """Carry out a cancel that waits, and end the open job if nothing of it is left."""
    if core.home.cancel_marker.exists():
        _cancel(core)
    if core.jobs.current():
        # Looked at again under the lock, since the owner may be writing at this moment.
        with core.database.transaction():
            if (job := core.jobs.current()) and state_of(core, job) is JobState.DONE:
                core.jobs.end(job.id, ending)


def _cancel(core: Core) -> None:
    """Mark the job and the running wake. The process ends that wake, now or when it next starts."""
    journal, approvals, inbox = Journal(core.database, core.clock), Approvals(core), core.inbox
    with core.database.transaction():
        if not core.home.cancel_marker.exists():
            return
        BackgroundList(core.database).cancel_all()
        if (wake := journal.open_wake()) and not journal.is_cancelled():
            journal.cancel(wake)
            core.audit.record("owner", f"cancelled wake {wake.id}")
            if wake.job is None:
                # Or the schedule that it was answering would start it again.
                due = (m for m in inbox.waiting() if m.due_at <= core.clock.now())
                inbox.claim([m for m in due if m.reason.self_chosen], wake.id)
        if job := core.jobs.current():
            core.audit.record("owner", f"cancelled job {job.id}")
            for approval in approvals.of_job(job.id):
                if approval.state is not ApprovalState.UNDER_WAY:
                    approvals.withdraw(approval)
            news = "Your owner cancelled the last job. Take it up again only if they ask you to."
            inbox.post(Reason.NEWS, news, job=job.id, exposure=Exposure.NONE)
            core.jobs.end(job.id, JobState.CANCELLED)
    core.home.cancel_marker.unlink(missing_ok=True)


def interruption(core: Core, journal: Journal) -> str | None:
    """Say why the calls of the agent's own wake, and of its subtasks, must not start."""
    if is_cancelled(core, journal):
        return "your owner cancelled this work"
    return "your owner wrote before it started" if core.inbox.owner_waits() else None


def is_cancelled(core: Core, journal: Journal) -> bool:
    return core.home.cancel_marker.exists() or journal.is_cancelled()


@dataclass(frozen=True)
class JobReport:
    id: int
    request: str
    state: JobState
    cost: Usd
    thinking: Usd
    """Its turns, subtasks and summaries, and the calls that brought no answer."""
    searches: Usd
    """What a search provider bills the owner. A search over x402 is a purchase."""
    purchases: Usd
    budget: Usd
    turns: int
    started_at: datetime

    @property
    def is_open(self) -> bool:
        return self.state in (JobState.QUEUED, JobState.RUNNING, JobState.WAITING)


def latest(core: Core, most: int, *, before: int = NEWEST) -> list[JobReport]:
    """Report on the latest jobs, oldest first."""
    return [_report(core, job) for job in core.jobs.latest(most, before=before)]


def named(core: Core, number: int) -> JobReport:
    if (job := core.jobs.get(number)) is None:
        raise AutomatonError(f"There is no job {number}. See `automaton jobs`.")
    return _report(core, job)


def cancel(home: Home, *, wait: bool = True) -> str:
    """End the open job and the running wake. Returns a sentence for the owner.

    The order is a file, which the process obeys whatever the state of the database.
    """
    if not home.private.is_dir():
        home.require_agent()
    try:
        with closing((core := Core(home)).database):
            return _cancel_and_wait(core, _PATIENCE_SECONDS if wait else 0)
    except (AutomatonError, sqlite3.Error) as error:
        _order_cancel(home)
        return f"The cancel holds, but could not be recorded. {explain(error)}"


def _cancel_and_wait(core: Core, patience_seconds: float) -> str:
    journal, job = Journal(core.database, core.clock), core.jobs.current()
    if job and state_of(core, job) is JobState.DONE:
        job = None
    background = BackgroundList(core.database)
    if job is None and journal.open_wake() is None and not background.all():
        return _drop_leftover_timers(core) or "No job is running or waiting."
    _order_cancel(core.home)
    review(core)
    # So that the figure includes the call that was in flight.
    deadline = time.monotonic() + patience_seconds
    while patience_seconds and _cancel_waits(core, journal, background):
        if time.monotonic() >= deadline:
            return "It is cancelled, but the process has not confirmed. `automaton stop` ends that."
        time.sleep(0.02)
    if job is None:
        return "The agent's own wake is cancelled. Its schedules and watchers stay."
    funds = Funds(core)
    text = f"Job {job.id} is cancelled. It cost {funds.job_cost(job.id)}."
    held = funds.held_for_job(job.id)
    return f"{text} Up to {held} more is held for what was in flight." if held else text


def _cancel_waits(core: Core, journal: Journal, background: BackgroundList) -> bool:
    return (journal.is_cancelled() or background.cancel_waits()) and core.process.running


def _drop_leftover_timers(core: Core) -> str:
    """Drop the timers that outlived their jobs, and say which."""
    timers = core.inbox.timers_of_jobs()
    for timer in timers:
        core.inbox.clear_timer(timer.job)
    return " ".join(f"The timer that job {timer.job} left is dropped." for timer in timers)


def _order_cancel(home: Home) -> None:
    home.cancel_marker.touch()
    sync_folder(home.private)
    AgentProcess(home).nudge()


def _report(core: Core, job: Job) -> JobReport:
    spent = Funds(core).books.spent_on(job.id)
    cost = sum(spent.values(), ZERO)
    bought = (usd for name, usd in spent.items() if accounts.is_under(name, accounts.PURCHASES))
    purchases = sum(bought, ZERO)
    searches = sum((spent.get(name, ZERO) for name in accounts.BILLED_SEARCHES), ZERO)
    return JobReport(
        id=job.id,
        request=job.request,
        state=state_of(core, job),
        cost=cost,
        thinking=cost - searches - purchases,
        searches=searches,
        purchases=purchases,
        budget=job.budget(core.settings.pace),
        turns=Journal(core.database, core.clock).count_turns_of(job.id),
        started_at=utc(job.at),
    )
