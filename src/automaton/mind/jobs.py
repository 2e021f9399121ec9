"""Ends the owner's jobs: when nothing of one runs or waits, or when the owner cancels it."""

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.inbox import Reason
from automaton.core.jobs import Job, JobState
from automaton.core.origin import Exposure
from automaton.mind.journal import Journal
from automaton.policy.approvals import Approvals, Standing


def state_of(core: Core, job: Job) -> JobState:
    """An open job is done as soon as nothing of it runs or waits, even before `review` says so."""
    if job.ending:
        return job.ending
    wake, unread = Journal(core.database, core.clock).open_wake(), core.inbox.of_job(job.id)
    due = any(message.reason is not Reason.TIMER for message in unread)
    if wake and wake.job == job.id and (wake.turns or due):
        return JobState.RUNNING
    if due:
        return JobState.QUEUED
    waits = unread or Approvals(core).of_job(job.id)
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
                if approval.state is not Standing.UNDER_WAY:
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
