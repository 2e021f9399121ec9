"""One turn: think, then act."""

import logging
from dataclasses import replace

from automaton.core.clock import utc
from automaton.core.control import Control
from automaton.core.inbox import Message
from automaton.core.money import ZERO
from automaton.core.origin import Origin
from automaton.inference.billing import Reply, Tab
from automaton.inference.conversation import Conversation, Request, ToolResult
from automaton.inference.metered import Inference
from automaton.mind import brakes, prompt
from automaton.mind.agenda import Agenda
from automaton.mind.briefing import Briefing, render
from automaton.mind.journal import Call, Journal, Turn, Wake
from automaton.mind.narration import describe_call, describe_turn
from automaton.sandbox.confinement import SandboxError
from automaton.tools.catalogue import Catalogue
from automaton.tools.executor import Executor, Outcome
from automaton.tools.tool import Context, Effect, Facilities
from automaton.treasury.limits import Cause
from automaton.treasury.tiers import Tier

log = logging.getLogger(__name__)

_INTERRUPTED = Outcome(
    "Error: the runtime ended during this call, which may or may not have taken effect. "
    "Check before you repeat it.",
    Effect.REFUSED,
    "interrupted",
)


class Turns:
    def __init__(
        self,
        facilities: Facilities,
        journal: Journal,
        agenda: Agenda,
        inference: Inference,
        catalogue: Catalogue,
        executor: Executor,
    ) -> None:
        self._facilities = facilities
        self._core = facilities.core
        self._journal = journal
        self._agenda = agenda
        self._inference = inference
        self._catalogue = catalogue
        self._executor = executor
        self._briefing = Briefing(self._core, facilities.treasury.funds, facilities.facts, journal)

    async def conversation_of(self, wake: Wake) -> Conversation:
        """The wake's stored conversation, byte for byte, or a new one."""
        instructions = wake.instructions or await self._instructions()
        return Conversation(instructions, self._catalogue.schemas(), self._journal.exchanges(wake))

    async def think(self, wake: Wake, conversation: Conversation, tier: Tier) -> None:
        """Ask the model, and save its answer together with the messages that it has now read."""
        messages = self._agenda.due()
        if any(message.origin is Origin.OWNER for message in messages):
            wake.cause, wake.spent, wake.counted_from = Cause.OWNER, ZERO, len(wake.turns)
            self._agenda.end_rest()
        if self._on_probation(wake, messages):
            tier = tier.at_most(Tier.LOW_COMPUTE)
        request = self._request(wake, conversation, messages)
        tab = Tab(wake.cause.account, self._core.settings.pace.max_per_wake, wake.spent)
        try:
            reply = await self._inference.think(request, tier, tab)
        except BaseException:
            wake.spent = tab.spent
            self._journal.save_wake(wake)
            raise
        wake.spent, wake.instructions = tab.spent, conversation.instructions
        turn = self._turn(wake, messages, tier, reply)
        with self._core.database.transaction():
            self._journal.add_turn(wake, turn, conversation.extend(request, reply.response))
            self._core.inbox.claim(messages, wake.id)
            self._agenda.set_obstacle(None)
            self._core.notices.clear("obstacle")
        log.info("%s", describe_turn(turn))

    async def act(self, wake: Wake) -> None:
        """Run the last turn's calls that have no result yet, unless the owner intervenes."""
        turn = wake.turns[-1]
        origin = Origin.OWNER if wake.cause is Cause.OWNER else Origin.SELF
        context = Context(**vars(self._facilities), origin=origin, wake=wake.id, turn=turn.id)
        for position, call in enumerate(turn.calls):
            if call.result is not None or self._core.switch.position is not Control.ACTIVE:
                continue
            if call.started:
                outcome = _INTERRUPTED
            else:
                call.started = True
                self._journal.save_call(call)
                outcome = await self._executor.run(context, call.name, call.arguments, position)
            self._finish(call, outcome)

    def _finish(self, call: Call, outcome: Outcome) -> None:
        call.result, call.effect, call.fingerprint = (
            outcome.text,
            outcome.effect,
            outcome.fingerprint,
        )
        with self._core.database.transaction():
            mark = brakes.progress_mark(call)
            call.progress = mark is not None and self._journal.is_news(mark)
            self._journal.save_call(call)
            outcome.once_saved()
        log.info("%s", describe_call(call))

    async def _instructions(self) -> str:
        shell_problem = None
        try:
            await self._facilities.shell.backend()
        except SandboxError as error:
            shell_problem = str(error)
        return prompt.instructions(self._core, self._catalogue.other_names(), shell_problem)

    def _on_probation(self, wake: Wake, messages: list[Message]) -> bool:
        """After a fruitless wake, a self-chosen one must show progress to get its usual model."""
        if wake.fruitful or self._agenda.rest is None:
            return False
        reasons = [*self._core.inbox.claimed_by(wake.id), *messages]
        return all(message.reason.self_chosen for message in reasons)

    def _request(self, wake: Wake, conversation: Conversation, messages: list[Message]) -> Request:
        status = self._briefing.status(brakes.warning(wake, self._core.settings.pace))
        if wake.instructions is None:
            opening = self._briefing.opening([*self._core.inbox.claimed_by(wake.id), *messages])
            return conversation.ask([], f"{opening}\n\n{status}")
        *results, last = (
            ToolResult(call.call_id, call.name, call.result or "") for call in wake.turns[-1].calls
        )
        # On the last result, not in a user message, which would make providers drop the reasoning.
        results.append(replace(last, text=f"{last.text}\n{status}"))
        return conversation.ask(results, render(messages))

    def _turn(self, wake: Wake, messages: list[Message], tier: Tier, reply: Reply) -> Turn:
        response = reply.response
        if wake.cause is Cause.OWNER:
            cause = str(wake.cause)
        else:
            cause = wake.turns[0].cause if wake.turns else messages[0].reason
        return Turn(
            wake=wake.id,
            at=utc(self._core.clock.now()),
            cause=cause,
            model=reply.model,
            tier=tier,
            input_tokens=response.usage.input_tokens,
            cached_tokens=response.usage.cache_read_tokens,
            output_tokens=response.usage.output_tokens,
            cost=reply.cost,
            text=(response.text or "").strip(),
            calls=[Call(c.tool_call_id, c.tool_name, str(c.args)) for c in response.tool_calls],
        )
