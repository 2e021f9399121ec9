"""The mechanics of a turn, the same in the agent's own conversation and in a stranger's."""

import logging
from collections.abc import Callable
from dataclasses import replace

from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.control import Control
from automaton.inference.billing import Reply
from automaton.inference.conversation import Conversation, Request, ToolResult
from automaton.inference.metered import Inference
from automaton.mind import brakes
from automaton.mind.journal import Call, Journal, Turn, Wake
from automaton.mind.narration import call_facts, describe_call, describe_turn, turn_facts
from automaton.tools.executor import Executor, Outcome
from automaton.tools.tool import Context, Effect
from automaton.treasury.tab import Tab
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
        self, core: Core, journal: Journal, inference: Inference, executor: Executor
    ) -> None:
        self._core = core
        self._journal = journal
        self._inference = inference
        self._executor = executor

    async def think(
        self,
        wake: Wake,
        conversation: Conversation,
        request: Request,
        *,
        cause: str,
        tier: Tier,
        tab: Tab,
        once_saved: Callable[[], None] = lambda: None,
    ) -> Reply:
        """Ask the model, and save its answer in one transaction with `once_saved`."""
        try:
            reply = await self._inference.think(request, tier, tab)
        except BaseException:
            wake.spent = tab.spent
            self._journal.save_wake(wake)
            raise
        wake.spent, wake.instructions = tab.spent, conversation.instructions
        response = reply.response
        turn = Turn(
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
        with self._core.database.transaction():
            self._journal.add_turn(wake, turn, conversation.extend(request, response))
            once_saved()
        log.info("%s", describe_turn(turn), extra={"facts": turn_facts(turn)})
        return reply

    async def act(
        self, wake: Wake, context: Context, once_done: Callable[[], None] = lambda: None
    ) -> None:
        """Run the last turn's calls that have no result yet, unless the owner intervenes.

        `once_done` runs in the transaction that saves the last result.
        """
        for position, call in enumerate(wake.turns[-1].calls):
            if call.result is not None or self._core.switch.position is not Control.ACTIVE:
                continue
            if call.started:
                outcome = _INTERRUPTED
            else:
                call.started = True
                self._journal.save_call(call)
                current = replace(context, turn=wake.turns[-1].id, exposure=wake.exposure)
                outcome = await self._executor.run(current, call.name, call.arguments, position)
            # A tool may have thought too.
            wake.spent = context.tab.spent if context.tab else wake.spent
            with self._core.database.transaction():
                self._finish(wake, call, outcome)
                if call is wake.turns[-1].calls[-1]:
                    once_done()

    def _finish(self, wake: Wake, call: Call, outcome: Outcome) -> None:
        call.result, call.effect, call.fingerprint = (
            outcome.text,
            outcome.effect,
            outcome.fingerprint,
        )
        with self._core.database.transaction():
            mark = brakes.progress_mark(call)
            call.progress = mark is not None and self._journal.is_news(mark)
            self._journal.save_call(call)
            wake.exposure = max(wake.exposure, outcome.exposure)
            self._journal.save_wake(wake)
            outcome.once_saved()
        log.info("%s", describe_call(call), extra={"facts": call_facts(wake.turns[-1], call)})


def with_results(wake: Wake, conversation: Conversation, status: str, text: str = "") -> Request:
    """The request that follows a turn's tool calls."""
    calls = wake.turns[-1].calls
    *results, last = (ToolResult(call.call_id, call.name, call.result or "") for call in calls)
    # On the last result, not in a user message, which would make providers drop the reasoning.
    results.append(replace(last, text=f"{last.text}\n{status}"))
    return conversation.ask(results, text)
