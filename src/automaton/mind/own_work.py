"""The work of the agent's own wakes and of its owner's jobs: with its memories and every tool."""

from dataclasses import dataclass, field

from automaton.core.base import Core
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Message, Reason
from automaton.core.jobs import Job
from automaton.core.money import ZERO
from automaton.core.origin import Exposure, Origin
from automaton.inference.billing import Stop
from automaton.mind import brakes, jobs, replies, shortening
from automaton.mind.agenda import Agenda
from automaton.mind.briefing import Briefing
from automaton.mind.conversation import Conversation, Prompt
from automaton.mind.draft import DraftWriter
from automaton.mind.filing import file_messages, file_turn
from automaton.mind.journal import Journal, Wake
from automaton.tools.tool import Context, Facilities
from automaton.treasury.gate import NotActiveError
from automaton.treasury.limits import Cause
from automaton.treasury.tab import Tab
from automaton.treasury.tiers import Tier

# An answer to the owner's question may need a look at something first.
_TURNS_TO_ANSWER_IN = 3


class CannotThinkError(AutomatonError):
    """The agent is dead, or the owner has cancelled this wake."""


@dataclass
class OwnWork:
    facilities: Facilities
    journal: Journal
    agenda: Agenda
    wake: Wake
    conversation: Conversation
    draft: DraftWriter
    messages: list[Message] = field(default_factory=list)
    """Those that the turn under way reads. They count as read once its answer is saved."""
    _newest_from_owner: int = 0
    _began_afresh: bool = False

    @property
    def _core(self) -> Core:
        return self.facilities.core

    def begin_turn(self) -> tuple[str, Tier]:
        core, wake, tier = self._core, self.wake, self.facilities.treasury.survival.review()
        if (control := core.switch.position) is not Control.ACTIVE:
            raise NotActiveError(control)
        if tier is Tier.DEAD or jobs.is_cancelled(core, self.journal):
            raise CannotThinkError
        self.messages, self._began_afresh = self.agenda.due(wake), False
        if (job := core.jobs.current()) and any(m.belongs_to(job.id) for m in self.messages):
            self._take_up(job)
        read = [*core.inbox.claimed_by(wake.id), *self.messages]
        self._newest_from_owner = max((m.id for m in read if m.origin is Origin.OWNER), default=0)
        # After a fruitless wake, a self-chosen one must show progress to get its usual model.
        if self.agenda.rest and not wake.fruitful and all(m.reason.self_chosen for m in read):
            tier = tier.at_most(Tier.LOW_COMPUTE)
        if wake.cause is Cause.OWNER:
            return wake.cause, tier
        return wake.turns[0].cause if wake.turns else read[0].reason, tier

    def prompt(self) -> Prompt:
        facilities, wake, conversation = self.facilities, self.wake, self.conversation
        briefing = Briefing(facilities, self.journal, wake, conversation)
        unseen = [] if conversation.exchanges else self._core.inbox.claimed_by(wake.id)
        return briefing.prompt([*unseen, *self.messages], self._advice())

    def context(self) -> Context:
        wake, funds = self.wake, self.facilities.treasury.funds
        allowed = self._core.settings.pace.max_per_wake
        if wake.cause is Cause.OWNER and (left := funds.job_room(wake.job)) is not None:
            allowed = wake.spent + left
        tab = Tab(wake.cause.account, allowed, wake.spent, hurried=self._hurried, job=wake.job)
        origin = Origin.OWNER if wake.cause is Cause.OWNER else Origin.SELF
        return Context(**vars(self.facilities), origin=origin, tab=tab, wake=wake.id)

    def interruption(self) -> str | None:
        return jobs.interruption(self._core, self.journal)

    def show(self, text: str) -> None:
        if text:
            whole = self.wake.reply_so_far(only_cut=True) + text
            self.draft.update(whole.strip(), self._newest_from_owner)
        else:
            self.draft.finish(None)

    def on_answer(self) -> None:
        core, wake, turn = self._core, self.wake, self.wake.turns[-1]
        if not turn.is_cut_reply:
            self.draft.finish(wake.reply_so_far().strip())
        core.inbox.claim(self.messages, wake.id)
        if turn.stop is not Stop.REFUSED:  # Or recall would bring back what was refused.
            file_messages(self.facilities.memories, wake, self.messages)
        if wake.job is not None:
            core.jobs.note_turn(wake.job)
            if self._began_afresh:
                core.jobs.set_fresh(wake.job, False)
        earlier = wake.counted_turns[:-1]
        if len(earlier) >= _TURNS_TO_ANSWER_IN or any(each.is_reply for each in earlier):
            wake.interrupted = False
            self.journal.save_wake(wake)
        replies.pass_on_reply(core, wake, self.conversation)
        self.agenda.set_obstacle(None)
        core.notices.clear("obstacle")

    def on_results(self) -> None:
        tainted = self.conversation.exposure is not Exposure.NONE
        file_turn(self.facilities.memories, self.wake, tainted=tainted)

    def _take_up(self, job: Job) -> None:
        """Make this wake the job's, since it is about to read one of the job's messages."""
        wake = self.wake
        if wake.job is None:
            self.conversation.join_job(job.id)
        self._began_afresh = job.fresh
        self._leave_earlier_jobs(job)
        if asked := [m for m in self.messages if m.belongs_to(job.id) and not m.reason.self_chosen]:
            wake.answering = True
            if job.from_owner and any(m.reason is not Reason.GENESIS for m in asked):
                wake.cause = Cause.OWNER
        with self._core.database.transaction():
            if any(message.origin is Origin.OWNER for message in self.messages):
                self._start_over_for_owner()
            self.journal.save_wake(wake)

    def _leave_earlier_jobs(self, job: Job) -> None:
        """Put their exchanges aside if the owner asked for that, or else their flagged text."""
        conversation, workspace = self.conversation, self.facilities.workspace
        earlier = [
            e
            for e in conversation.exchanges
            if job.id != e.turn.job and e.turn.wake != self.wake.id
        ]
        nothing_else = len(earlier) == len(conversation.exchanges)
        if job.fresh:
            conversation.summary = ""
            if nothing_else:
                conversation.exposure = Exposure.NONE
            shortening.put_aside(conversation, earlier, self._core.home, workspace)
        elif nothing_else:
            shortening.lift_flag(conversation, workspace)

    def _start_over_for_owner(self) -> None:
        """Count the brakes from here, since the owner's message asks for new work."""
        wake = self.wake
        replies.pass_on_unfinished(self._core, wake, self.conversation)
        wake.interrupted = bool(wake.turns)
        wake.spent, wake.counted_from = ZERO, len(wake.turns)
        self.agenda.end_rest()

    def _hurried(self) -> bool:
        job = self._core.jobs.current()
        answering = job and self.wake.answering and self.wake.job == job.id
        return bool(job and job.hurried and (answering or self._core.inbox.owner_waits()))

    def _advice(self) -> str:
        core, wake, pace = self._core, self.wake, self._core.settings.pace
        if advice := brakes.advice(wake, pace):
            return advice
        if job := core.jobs.get(wake.job):
            budget = job.budget(pace)
            left = budget - self.facilities.treasury.funds.job_cost(job.id)
            if job.cap is not None or left.scaled(3) < budget:
                return f"this job has {left} left of its {budget}"
        nearly_spent = wake.cause is Cause.SELF and wake.spent.scaled(3) > pace.max_per_wake.scaled(
            2
        )
        return f"this wake has cost {wake.spent} of its {pace.max_per_wake}" if nearly_spent else ""
