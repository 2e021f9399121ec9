"""The agent's own turns: with its messages, memories, workspace and every tool."""

import textwrap
from dataclasses import replace

from automaton.core.inbox import Message, Reason
from automaton.core.money import ZERO
from automaton.core.notices import NoticeKind
from automaton.core.origin import OUTSIDE_MARK, Exposure, Origin
from automaton.inference.conversation import Conversation, Request
from automaton.inference.faults import Setbacks
from automaton.inference.metered import ModelUnavailableError
from automaton.mind import brakes, prompt
from automaton.mind.agenda import Agenda
from automaton.mind.briefing import Briefing
from automaton.mind.compaction import Compaction
from automaton.mind.filing import file_messages, file_turn
from automaton.mind.journal import Journal, Wake
from automaton.mind.turns import Turns, with_results
from automaton.persona.change_log import mark
from automaton.tools.catalogue import Catalogue
from automaton.tools.screening import screened
from automaton.tools.tool import Context, Facilities
from automaton.treasury.limits import Cause
from automaton.treasury.tab import Tab
from automaton.treasury.tiers import Tier


class OwnTurns:
    def __init__(
        self,
        facilities: Facilities,
        journal: Journal,
        agenda: Agenda,
        catalogue: Catalogue,
        turns: Turns,
    ) -> None:
        self._facilities = facilities
        self._core = facilities.core
        self._journal = journal
        self._agenda = agenda
        self._catalogue = catalogue
        self._turns = turns
        self._compaction = Compaction(self._core, journal, turns)
        self._memories = facilities.memories
        self._briefing = Briefing(self._core, facilities.treasury.funds, self._memories, journal)

    async def conversation_of(self, wake: Wake) -> Conversation:
        """The wake's stored conversation, byte for byte, or a new one."""
        instructions = wake.instructions or await prompt.instructions(
            self._facilities, self._catalogue.other_names()
        )
        return Conversation(instructions, self._catalogue.schemas(), self._journal.exchanges(wake))

    async def think(self, wake: Wake, conversation: Conversation, tier: Tier) -> None:
        """The messages count as read only together with the turn that read them."""
        messages = self._agenda.due()
        if any(message.origin is Origin.OWNER for message in messages):
            wake.cause, wake.spent, wake.counted_from = Cause.OWNER, ZERO, len(wake.turns)
            self._agenda.end_rest()
        if self._on_probation(wake, messages):
            tier = tier.at_most(Tier.LOW_COMPUTE)

        def once_saved() -> None:
            self._core.inbox.claim(messages, wake.id)
            file_messages(self._memories, wake, messages)
            if not wake.turns[-1].calls:
                file_turn(self._memories, wake)
            self._agenda.set_obstacle(None)
            self._core.notices.clear("obstacle")

        try:
            await self._turns.think(
                wake,
                conversation,
                self._request(wake, conversation, messages),
                cause=_cause(wake, messages),
                tier=tier,
                tab=self._tab(wake),
                once_saved=once_saved,
            )
        except ModelUnavailableError as error:
            if error.rejected:
                self._suspect(messages, error)
            raise

    def _suspect(self, messages: list[Message], error: ModelUnavailableError) -> None:
        """A message that fails alone, while others got through, must not block all that follow."""
        core, turns = self._core, self._journal.turn_count()
        with core.database.transaction():
            for message in messages:
                if len(messages) > 1 or message.rejected_at_turn in (None, turns):
                    core.inbox.note_rejection(message, turns)
                    continue
                core.inbox.set_aside(message)
                text = f"A message is set aside, because {error} It said:\n{message.text}"
                core.notices.tell(NoticeKind.FAULT, text)
                Setbacks(core).allow_retry()

    async def act(self, wake: Wake) -> None:
        origin = Origin.OWNER if wake.cause is Cause.OWNER else Origin.SELF
        context = Context(
            **vars(self._facilities), origin=origin, wake=wake.id, turn=0, tab=self._tab(wake)
        )
        await self._turns.act(wake, context, once_done=lambda: file_turn(self._memories, wake))

    async def compacted(self, wake: Wake, conversation: Conversation, tier: Tier) -> Conversation:
        if await self._compaction.if_due(wake, conversation, tier):
            return await self.conversation_of(wake)
        return conversation

    def _tab(self, wake: Wake) -> Tab:
        return Tab(wake.cause.account, self._core.settings.pace.max_per_wake, wake.spent)

    def _on_probation(self, wake: Wake, messages: list[Message]) -> bool:
        """After a fruitless wake, a self-chosen one must show progress to get its usual model."""
        if wake.fruitful or self._agenda.rest is None:
            return False
        reasons = [*self._core.inbox.claimed_by(wake.id), *messages]
        return all(message.reason.self_chosen for message in reasons)

    def _request(self, wake: Wake, conversation: Conversation, messages: list[Message]) -> Request:
        status = self._briefing.status(brakes.warning(wake, self._core.settings.pace))
        if wake.instructions is not None:
            addition = self._briefing.addition(wake, self._screened(wake, messages))
            return with_results(wake, conversation, status, addition)
        read = self._screened(wake, [*self._core.inbox.claimed_by(wake.id), *messages])
        opening = self._briefing.opening(wake, read) + self._summary(wake)
        if OUTSIDE_MARK in opening + conversation.instructions:
            wake.exposure = max(wake.exposure, Exposure.OUTSIDE)
        return conversation.ask([], f"{opening}\n\n{status}")

    def _summary(self, wake: Wake) -> str:
        if not wake.summary:
            return ""
        text, exposure = screened(self._core, wake.summary, "a summary", outside=False)
        wake.exposure = max(wake.exposure, exposure)
        heading = f"# Your summary of this wake so far{mark(bool(wake.exposure))}"
        return f"\n\n{heading}\n{textwrap.indent(text, '> ')}"

    def _screened(self, wake: Wake, messages: list[Message]) -> list[Message]:
        """The owner's words pass untouched. Watchers, news and kin can carry anyone's."""
        safe = []
        for message in messages:
            if message.origin is not Origin.OWNER:
                outside = message.reason in (Reason.WATCHER, Reason.NEWS, Reason.MESSAGE)
                text, exposure = screened(self._core, message.text, message.reason, outside=outside)
                message, wake.exposure = replace(message, text=text), max(wake.exposure, exposure)
            safe.append(message)
        return safe


def _cause(wake: Wake, messages: list[Message]) -> str:
    if wake.cause is Cause.OWNER:
        return wake.cause
    return wake.turns[0].cause if wake.turns else messages[0].reason
