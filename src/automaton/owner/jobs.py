"""Shows the owner's jobs with their costs, and cancels the one that runs."""

import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.errors import AutomatonError, explain
from automaton.core.home import Home, sync_folder
from automaton.core.jobs import Job, JobState
from automaton.core.money import ZERO, Usd
from automaton.core.process import AgentProcess
from automaton.ledger import accounts
from automaton.mind import jobs
from automaton.mind.journal import Journal
from automaton.treasury.funds import Funds

_PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class JobReport:
    id: int
    request: str
    state: JobState
    cost: Usd
    thinking: Usd
    """Its turns, subtasks and summaries, and the calls that brought no answer."""
    purchases: Usd
    budget: Usd
    turns: int
    started_at: datetime


def latest(core: Core, most: int) -> list[JobReport]:
    """Oldest first."""
    return [_report(core, job) for job in core.jobs.latest(most)]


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
            return _cancel(core, _PATIENCE_SECONDS if wait else 0)
    except (AutomatonError, sqlite3.Error) as error:
        _order_cancel(home)
        return f"The cancel holds, but could not be recorded. {explain(error)}"


def _cancel(core: Core, patience_seconds: float) -> str:
    journal, job = Journal(core.database, core.clock), core.jobs.current()
    if job and jobs.state_of(core, job) is JobState.DONE:
        job = None
    if job is None and journal.open_wake() is None:
        return _drop_leftover_timers(core) or "No job is running or waiting."
    _order_cancel(core.home)
    jobs.review(core)
    # So that the figure includes the call that was in flight.
    deadline = time.monotonic() + patience_seconds
    while journal.is_cancelled() and core.process.running:
        if time.monotonic() >= deadline:
            return "It is cancelled, but the process has not confirmed. `automaton stop` ends that."
        time.sleep(0.02)
    if job is None:
        return "The agent's own wake is cancelled. Its schedules and watchers stay."
    funds = Funds(core)
    text = f"Job {job.id} is cancelled. It cost {funds.job_cost(job.id)}."
    held = funds.held_for_job(job.id)
    return f"{text} Up to {held} more is held for what was in flight." if held else text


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
    return JobReport(
        id=job.id,
        request=job.request,
        state=jobs.state_of(core, job),
        cost=cost,
        thinking=cost - purchases,
        purchases=purchases,
        budget=job.budget(core.settings.pace),
        turns=Journal(core.database, core.clock).count_turns_of(job.id),
        started_at=utc(job.at),
    )
