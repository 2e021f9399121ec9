"""Starts one wake after another for as long as there is a reason, and reports how each ended."""

import logging
from collections.abc import Sequence

from automaton.agent import jobs, own_work, prompt, shortening
from automaton.agent.brakes import Ending
from automaton.agent.catalogue import Catalogue
from automaton.agent.component import Component
from automaton.agent.constitution import Constitution, ConstitutionError
from automaton.agent.conversation import Conversation
from automaton.agent.draft import DraftWriter
from automaton.agent.journal import Journal, Wake
from automaton.agent.loop import Loop
from automaton.agent.own_work import CannotThinkError, OwnWork
from automaton.agent.tool import Resources
from automaton.agent.wake_queue import BlockedReason, WakeQueue
from automaton.core.base import Core
from automaton.core.clock import HOUR, MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Reason
from automaton.core.jobs import Job, JobState
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control
from automaton.core.text import excerpt
from automaton.core.workers import InterruptedByOwnerError, unless
from automaton.models.faults import ModelBackoffs
from automaton.models.metered import ModelUnavailableError
from automaton.money.funds import Funds, Tier
from automaton.money.gate import NotActiveError
from automaton.money.limits import Cause, Limit, OverLimitError

_HOW_TO_LIFT = {
    Ending.TURN_CAP: "`pace.max_turns`",
    Ending.COST_CAP: "`pace.max_per_wake`",
    Ending.PACE: "`pace.daily_share` and `pace.max_daily`",
}

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5 * MINUTE
_TOO_DEAR = "One model call may cost more than a whole wake. Raise `pace.max_per_wake`."
_GAVE_WAY = (
    "Job {job} was waiting at `pace.chat_daily`, and has given way to the agent's own work. "
    "Nothing that you wrote is lost: the agent reads it with your next message."
)
_SHORT_OF = {
    Limit.BALANCE: "The balance cannot pay for a model call, so messages wait. "
    "Fund the agent: {how_to_fund}.",
    Limit.PACE: "The agent has used its daily pace for unasked thinking, and waits. "
    "Write to it, or raise `pace.daily_share` and `pace.max_daily`.",
    Limit.INFERENCE_DAILY: "Thinking has reached its daily cap, so messages wait. "
    "To lift it, raise `treasury.max_inference_daily`.",
    Limit.TRIAL: "Thinking has reached the trial's cap on real money, so the agent thinks no more.",
    Limit.CHAT: "Messages from a chat app have used their thinking for 24 hours, so the job waits. "
    "To go on now, write from the terminal or the dashboard, or raise `pace.chat_daily` there.",
    Limit.WAKE: _TOO_DEAR,
    Limit.JOB: _TOO_DEAR,
}


def report(core: Core, funds: Funds, wake: Wake, ending: Ending) -> None:
    if ending is Ending.BUDGET and (job := core.jobs.get(wake.job)):
        return _end_over_budget(core, funds, wake, job)
    if ending is Ending.CHAT_CAP and wake.job:
        core.jobs.end(wake.job, JobState.OVER_BUDGET)
        text = _GAVE_WAY.format(job=wake.job)
        return _tell(core, wake, ending, text, asked=True)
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
    dedupe_key = None if asked else f"brake:{ending.name}"
    core.notices.tell(NoticeKind.BRAKE, text, dedupe_key=dedupe_key, wake=wake.id)


class Wakes:
    def __init__(
        self,
        resources: Resources,
        journal: Journal,
        wake_queue: WakeQueue,
        catalogue: Catalogue,
        loop: Loop,
        components: Sequence[Component],
    ) -> None:
        self._components = components
        self._resources = resources
        self._core = resources.core
        self._funds = resources.gate.funds
        self._journal = journal
        self._wake_queue = wake_queue
        self._catalogue = catalogue
        self._loop = loop
        self._core.home.draft.unlink(missing_ok=True)

    async def work(self) -> float | None:
        """Do all that is due. Returns when to look again, if nothing happens before then."""
        core = self._core
        while True:
            wake = self._wake_to_resume()
            tier = self._resources.gate.survival.review()
            if core.switch.position is not Control.ACTIVE or tier is Tier.DEAD:
                return core.clock.now() + _RETRY_SECONDS
            if not (wake and wake.turns) and not self._wake_queue.due(wake):
                self._wake_queue.set_blocked(None)
                return self._wake_queue.next_at()
            try:
                await self._run(self._work_of(wake or self._journal.begin_wake()))
            except (NotActiveError, CannotThinkError, InterruptedByOwnerError):
                continue
            except AutomatonError as error:
                return self._wait_out(error)

    def _wake_to_resume(self) -> Wake | None:
        """Find the open wake, after ending what the owner cancelled and what has nothing to do."""
        core = self._core
        jobs.review(core)
        if (wake := self._journal.open_wake()) is None:
            return None
        if self._journal.is_cancelled():
            self._end(self._work_of(wake), Ending.CANCELLED)
            return None
        due = self._wake_queue.due(wake)
        if wake.job and not wake.turns and not any(m.belongs_to(wake.job) for m in due):
            self._journal.end_wake(wake, "had nothing left to read")
            return None
        return wake

    def _work_of(self, wake: Wake) -> OwnWork:
        core, journal = self._core, self._journal
        conversation = Conversation(core, journal, wake, self._catalogue.schemas())
        draft = DraftWriter(core.home)
        return OwnWork(
            self._resources, self._components, journal, self._wake_queue, wake, conversation, draft
        )

    async def _run(self, work: OwnWork) -> None:
        """Run a wake to its end. A pause, death or an obstacle leaves it open."""
        core, conversation = self._core, work.conversation
        constitution = Constitution(core).checked().strip()
        # A wake keeps its instructions for the cache's sake, unless the owner sealed another text.
        if not work.wake.turns or constitution not in conversation.instructions:
            names = self._catalogue.other_names()
            conversation.instruct(
                await prompt.instructions(self._resources, self._components, names)
            )
        try:
            async with unless(lambda: jobs.is_cancelled(core, self._journal)):
                ending = await self._loop.run(work)
        except OverLimitError as error:
            if jobs.is_cancelled(core, self._journal):
                raise CannotThinkError from None
            if (ending_at_limit := self._ending_at(error.room.limit, work.wake)) is None:
                raise
            ending = ending_at_limit
        except ModelUnavailableError as error:
            if error.rejected:
                self._suspect_messages(work, error)
            if error.rejected and work.wake.turns:
                self._end(work, Ending.REJECTED)
            raise
        finally:
            work.draft.finish(None)
        if not jobs.is_cancelled(core, self._journal):
            self._end(work, ending)

    def _ending_at(self, limit: Limit, wake: Wake) -> Ending | None:
        """Choose the wake's ending at this limit, or None if it should wait for it to lift."""
        job = self._core.jobs.get(wake.job)
        if job and (limit is Limit.JOB or (limit is Limit.WAKE and wake.cause is Cause.OWNER)):
            return Ending.BUDGET if job.cap is not None or self._funds.job_cost(job.id) else None
        if limit is Limit.CHAT and self._wake_queue.own_work_is_due():
            return Ending.CHAT_CAP  # Only one wake is open at a time.
        # Calls that brought no answer can use up a wake too.
        if limit is Limit.WAKE and (wake.counted_turns or wake.spent):
            return Ending.COST_CAP
        return Ending.PACE if limit is Limit.PACE and wake.counted_turns else None

    def _end(self, work: OwnWork, ending: Ending) -> None:
        core, wake = self._core, work.wake
        with core.database.transaction():
            self._loop.drop_calls(work, "your owner cancelled this work")
            if ending is Ending.DECLINED:
                self._put_refusal_aside(work)
            elif wake.turns and ending is not Ending.CANCELLED and self._owner_expects_word(wake):
                own_work.pass_on_last_words(core, wake, work.conversation)
            self._journal.end_wake(wake, ending)
            if ending in (Ending.REPLIED, Ending.SLEPT, Ending.CANCELLED):
                core.notices.clear("brake")
                jobs.review(core)
            else:
                report(core, self._funds, wake, ending)
                jobs.review(core, JobState.UNFINISHED)
            if wake.fruitful:
                self._wake_queue.end_rest()
            elif wake.cause is Cause.SELF and (wake.turns or wake.spent):
                self._wake_queue.rest_longer()
        log.info("asleep: it %s; the wake cost %s", ending, wake.spent)

    def _owner_expects_word(self, wake: Wake) -> bool:
        """Say whether it owes a word. A timer's wake does only if it sets no other timer."""
        return wake.answering or bool(wake.job and not self._core.inbox.of_job(wake.job))

    def _put_refusal_aside(self, work: OwnWork) -> None:
        """Remove all since the owner last wrote, or the model may refuse later messages too."""
        conversation, counted = work.conversation, {turn.id for turn in work.wake.counted_turns}
        refused = [each for each in conversation.exchanges if each.turn.id in counted]
        shortening.put_aside(conversation, refused, self._core.home, self._resources.workspace)

    def _suspect_messages(self, work: OwnWork, error: ModelUnavailableError) -> None:
        """Set aside a message that fails alone while others get through, or it would block all."""
        core, turns = self._core, self._journal.turn_count()
        with core.database.transaction():
            for message in work.messages:
                if len(work.messages) > 1 or message.rejected_at_turn in (None, turns):
                    core.inbox.note_rejection(message, turns)
                    continue
                core.inbox.set_aside(message)
                text = f"A message is set aside, because {error} It said:\n{message.text}"
                core.notices.tell(NoticeKind.FAULT, text)
                ModelBackoffs(core).allow_retry()

    def _wait_out(self, error: AutomatonError) -> float:
        text, retry_at = str(error), self._core.clock.now() + _RETRY_SECONDS
        if isinstance(error, ModelUnavailableError):
            retry_at = error.retry_at
        elif isinstance(error, OverLimitError):
            text = _SHORT_OF[error.room.limit].format(how_to_fund=self._funds.how_to_fund)
            self._core.notices.tell(
                NoticeKind.BRAKE, text, dedupe_key=f"obstacle:{error.room.limit}"
            )
        elif not isinstance(error, ConstitutionError):
            self._core.notices.tell(NoticeKind.FAULT, text, dedupe_key=f"obstacle:{text[:80]}")
        newest = max((message.id for message in self._core.inbox.waiting()), default=0)
        self._wake_queue.set_blocked(BlockedReason(text, retry_at, newest))
        return retry_at
