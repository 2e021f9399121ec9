"""Tells the owner that a brake ended a wake, and arranges how the work goes on."""

from automaton.core.base import Core
from automaton.core.clock import HOUR
from automaton.core.inbox import Reason
from automaton.core.jobs import Job, JobState
from automaton.core.notices import NoticeKind
from automaton.core.text import excerpt
from automaton.mind.brakes import Ending
from automaton.mind.journal import Wake
from automaton.treasury.funds import Funds
from automaton.treasury.limits import Cause

_HOW_TO_LIFT = {
    Ending.TURN_CAP: "`pace.max_turns`",
    Ending.COST_CAP: "`pace.max_per_wake`",
    Ending.PACE: "`pace.daily_share` and `pace.max_daily`",
}


def report(core: Core, funds: Funds, wake: Wake, ending: Ending) -> None:
    if ending is Ending.BUDGET and (job := core.jobs.get(wake.job)):
        return _end_over_budget(core, funds, wake, job)
    asked, limit = wake.cause is Cause.OWNER, _HOW_TO_LIFT.get(ending)
    text = f"A wake ended because the agent {ending}, at a cost of {wake.spent}."
    if ending is Ending.DECLINED:
        said = f' It said: "{excerpt(wake.turns[-1].text, 500)}"' if wake.turns[-1].text else ""
        text = (
            f"The model refused to go on.{said} What it refused is left out of the conversation. "
            "Put it another way, start afresh with `say --new`, or set `models.fallback`."
        )
    elif ending is Ending.REJECTED:
        text += ' Try `automaton say "go on"`, with `--new` if that fails too.'
    else:
        text += _go_on(core, ending, limit, asked=asked, job=wake.job)
    _tell(core, wake, ending, text, asked=asked)


def _end_over_budget(core: Core, funds: Funds, wake: Wake, job: Job) -> None:
    timers = [message for message in core.inbox.of_job(job.id) if message.reason is Reason.TIMER]
    core.jobs.end(job.id, JobState.OVER_BUDGET)
    if not job.from_owner and not wake.turns:
        return  # What it was to read starts a wake of the agent's own.
    cost, budget = funds.job_cost(job.id), job.budget(core.settings.pace)
    text = f"Job {job.id} has cost {cost}, and its budget of {budget} covers no more."
    if timers and job.from_owner:
        text += f' Its timer is dropped ("{excerpt(timers[0].text, 200)}").'
    limit = "`pace.max_per_wake`" if job.cap is None else "`--budget`"
    text += _go_on(core, Ending.BUDGET, limit, asked=job.from_owner, job=None)
    _tell(core, wake, Ending.BUDGET, text, asked=job.from_owner)


def _go_on(core: Core, ending: Ending, limit: str | None, *, asked: bool, job: int | None) -> str:
    """Say how the work goes on. Unasked work that only met a limit gets a timer for that."""
    or_raise = f", or raise {limit}." if limit else "."
    if asked:
        return f' Shall it go on? Answer with `automaton say "go on"`{or_raise}'
    if not limit:
        return " Write to it to get it going again."
    core.inbox.set_timer(HOUR, f"You {ending}. Go on if the work is unfinished.", job)
    return f" It goes on later by itself. Write to it to go on now{or_raise}"


def _tell(core: Core, wake: Wake, ending: Ending, text: str, *, asked: bool) -> None:
    standing = None if asked else f"brake:{ending.name}"
    core.notices.tell(NoticeKind.BRAKE, text, standing=standing, wake=wake.id)
