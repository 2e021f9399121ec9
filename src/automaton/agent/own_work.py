"""Gives the loop the work of the agent's own wakes and its owner's jobs, with every tool."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from automaton.agent import brakes, jobs, shortening
from automaton.agent.briefing import Briefing
from automaton.agent.component import Component
from automaton.agent.conversation import Conversation, Exchange, Prompt
from automaton.agent.draft import DraftWriter
from automaton.agent.journal import Journal, Wake
from automaton.agent.readers import NO_PICTURES, FileView, handed_in_pictures
from automaton.agent.tool import Context, Effect, Resources
from automaton.agent.wake_queue import WakeQueue
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Message, Reason
from automaton.core.jobs import Job
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control
from automaton.core.text import Exposure, Origin
from automaton.core.usd import ZERO
from automaton.models.messages import Stop
from automaton.money.funds import Tier
from automaton.money.gate import NotActiveError
from automaton.money.limits import Budget, Cause

_LONGEST_REMARK_CHARACTERS = 80

# An answer to the owner's question may need a look at something first.
_TURNS_TO_ANSWER_IN = 3


def pass_on_reply(core: Core, wake: Wake, conversation: Conversation) -> None:
    """Tell the owner the newest turn's text if it is or ends a reply, or may answer them."""
    turn, text = wake.turns[-1], wake.reply_so_far().strip()
    ends_cut_reply = text != turn.text
    if turn.is_reply or (turn.calls and (wake.interrupted or ends_cut_reply)):
        _tell(core, conversation, conversation.exchanges[-1], text)


def pass_on_unfinished(core: Core, wake: Wake, conversation: Conversation) -> None:
    """Tell the owner the parts of a cut reply that is not going to be finished."""
    if unfinished := wake.reply_so_far(only_cut=True).strip():
        text = f"{unfinished}\n[The reply was cut off here.]"
        _tell(core, conversation, conversation.exchanges[-1], text)


def pass_on_last_words(core: Core, wake: Wake, conversation: Conversation) -> None:
    """Tell the owner what stood beside the calls of a wake that ended with no reply."""
    pass_on_unfinished(core, wake, conversation)
    counted = {turn.id for turn in wake.counted_turns}
    own = [each for each in conversation.exchanges if each.turn.id in counted]
    if any(each.turn.text and not each.turn.calls for each in own):
        return
    chosen = []
    for each in takewhile(lambda each: not each.replies, reversed(own)):
        if each.turn.text:
            chosen.append(each)
            # Words beside a sleep are often only a good night, with the answer before them.
            if any(call.effect != Effect.SLEEP for call in each.turn.calls):
                break
    # So may all later words be. What outweighs them is likely the answer.
    heard = sum(len(each.replies) for each in own) + sum(len(each.turn.text) for each in chosen)
    earlier = (each for each in own if not each.told and each not in chosen)
    longest = max(earlier, key=lambda each: len(each.turn.text), default=None)
    if longest and len(longest.turn.text) > max(heard, _LONGEST_REMARK_CHARACTERS):
        chosen.append(longest)
    for each in reversed(chosen):
        _tell(core, conversation, each, each.turn.text)


def _tell(core: Core, conversation: Conversation, exchange: Exchange, text: str) -> None:
    if text:
        core.notices.tell(NoticeKind.MESSAGE, text, wake=exchange.turn.wake)
        exchange.told = True
        conversation.save(exchange)


class CannotThinkError(AutomatonError):
    """Ends a turn before it begins: the agent is dead, or the owner has cancelled."""


@dataclass
class OwnWork:
    resources: Resources
    components: Sequence[Component]
    journal: Journal
    wake_queue: WakeQueue
    wake: Wake
    conversation: Conversation
    draft: DraftWriter
    messages: list[Message] = field(default_factory=list)
    """Those that the turn under way reads. They count as read once its answer is saved."""
    _newest_from_owner: int = 0
    _began_afresh: bool = False
    _handed_in: FileView = NO_PICTURES

    @property
    def _core(self) -> Core:
        return self.resources.core

    async def begin_turn(self) -> tuple[str, Tier]:
        core, wake, tier = self._core, self.wake, self.resources.gate.survival.review()
        if (control := core.switch.position) is not Control.ACTIVE:
            raise NotActiveError(control)
        if tier is Tier.DEAD or jobs.is_cancelled(core, self.journal):
            raise CannotThinkError
        self.messages, self._began_afresh = self.wake_queue.due(wake), False
        if (job := core.jobs.current()) and any(m.belongs_to(job.id) for m in self.messages):
            self._take_up(job)
        self._handed_in = await handed_in_pictures(self.resources, self.messages)
        read = [*core.inbox.claimed_by(wake.id), *self.messages]
        self._newest_from_owner = max((m.id for m in read if m.origin is Origin.OWNER), default=0)
        # After a fruitless wake, a self-chosen one must show progress to get its usual model.
        if self.wake_queue.rest and not wake.fruitful and all(m.reason.self_chosen for m in read):
            tier = tier.at_most(Tier.LOW_COMPUTE)
        if wake.cause is Cause.OWNER:
            return wake.cause, tier
        return wake.turns[0].cause if wake.turns else read[0].reason, tier

    def prompt(self) -> Prompt:
        unseen = [] if self.conversation.exchanges else self._core.inbox.claimed_by(self.wake.id)
        briefing = Briefing(
            self.resources, self.journal, self.wake, self.conversation, [*unseen, *self.messages]
        )
        return briefing.prompt(self.components, self._advice(), self._handed_in)

    def context(self) -> Context:
        wake, funds = self.wake, self.resources.gate.funds
        allowed = self._core.settings.pace.max_per_wake
        if wake.cause is Cause.OWNER and (left := funds.job_room(wake.job)) is not None:
            allowed = wake.spent + left
        account = wake.cause.account_in(self._core.jobs.get(wake.job))
        budget = Budget(account, allowed, wake.spent, hurried=self._hurried, job=wake.job)
        origin = Origin.OWNER if wake.cause is Cause.OWNER else Origin.SELF
        return Context(**vars(self.resources), origin=origin, budget=budget, wake=wake.id)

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
            for component in self.components:
                component.on_messages_read(wake, self.messages)
        if wake.job is not None:
            core.jobs.note_turn(wake.job)
            if self._began_afresh:
                core.jobs.set_fresh(wake.job, False)
        earlier = wake.counted_turns[:-1]
        if len(earlier) >= _TURNS_TO_ANSWER_IN or any(each.is_reply for each in earlier):
            wake.interrupted = False
            self.journal.save_wake(wake)
        pass_on_reply(core, wake, self.conversation)
        self.wake_queue.set_blocked(None)
        core.notices.clear("obstacle")

    def on_results(self) -> None:
        tainted = self.conversation.exposure is not Exposure.NONE
        for component in self.components:
            component.on_turn_done(self.wake, tainted=tainted)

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
        conversation, workspace = self.conversation, self.resources.workspace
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
        pass_on_unfinished(self._core, wake, self.conversation)
        wake.interrupted = bool(wake.turns)
        wake.spent, wake.counted_from = ZERO, len(wake.turns)
        self.wake_queue.end_rest()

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
            left = budget - self.resources.gate.funds.job_cost(job.id)
            if job.cap is not None or left.scaled(3) < budget:
                return f"this job has {left} left of its {budget}"
        if wake.cause is Cause.SELF and wake.spent.scaled(3) > pace.max_per_wake.scaled(2):
            return f"this wake has cost {wake.spent} of its {pace.max_per_wake}"
        return ""
