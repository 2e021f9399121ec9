"""Runs the one loop: think, act, and again, until the model is done or a brake holds.

The owner's jobs, the agent's own wakes, subtasks and strangers' work all run here, and differ only
in their `Work`. An answer is saved before its calls run, and each result as it comes, so a crash
repeats no call and loses no message.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from automaton.agent import brakes, outputs
from automaton.agent.brakes import Ending
from automaton.agent.conversation import Conversation, Prompt
from automaton.agent.executor import Executor, ToolOutcome
from automaton.agent.journal import Call, Journal, Turn, Wake
from automaton.agent.log_format import call_facts, describe_call, describe_turn, turn_facts
from automaton.agent.shortening import Shortener
from automaton.agent.tool import Context, Effect
from automaton.core.base import Core
from automaton.core.switch import Control
from automaton.core.text import Exposure
from automaton.models.messages import Stop
from automaton.models.metered import HistoryRejectedError, Inference
from automaton.models.records import Reply
from automaton.money.funds import Tier
from automaton.money.gate import NotActiveError
from automaton.money.limits import OverLimitError

log = logging.getLogger(__name__)

_CUT = ToolOutcome(
    "Error: your reply reached its limit of length inside this call, so it did not run. "
    "Send less at a time, such as a long file in parts.",
    Effect.REFUSED,
    "cut",
    failed=True,
)


class Work(Protocol):
    """Says what one wake is for: what the model reads, what it may use, and who hears from it."""

    wake: Wake
    conversation: Conversation

    async def begin_turn(self) -> tuple[str, Tier]:
        """Choose what the next turn reads. Returns its cause and tier, or raises to end here."""

    def prompt(self) -> Prompt:
        """Give what is new since the last turn, beside the results of its calls."""

    def context(self) -> Context:
        """Give the rights of this wake's tools, and the budget for its thinking."""

    def interruption(self) -> str | None:
        """Say why calls that have not started must be dropped, if they must."""

    def show(self, text: str) -> None:
        """Pass on the reply as far as it is written."""

    def on_answer(self) -> None:
        """Note the model's answer, in the transaction that saves it."""

    def on_results(self) -> None:
        """Note a complete turn, in the transaction that saves its last result."""


class Loop:
    def __init__(
        self, core: Core, journal: Journal, inference: Inference, executor: Executor
    ) -> None:
        self._core = core
        self._journal = journal
        self._inference = inference
        self._executor = executor

    async def run(self, work: Work) -> Ending:
        """Take the wake from wherever it stands to its ending. An error leaves it resumable."""
        while True:
            # Acting comes first, so that a resumed wake finishes its calls. A reply is a turn with
            # no calls, and the brakes end the wake at it.
            if work.wake.turns:
                await self._act(work)
                if ending := brakes.ending(work.wake, self._core.settings.pace):
                    return ending
            await self._think(work)

    def drop_calls(self, work: Work, why: str) -> None:
        """Give each call that has no result one that says why."""
        for turn in work.wake.turns[-1:]:
            for position, call in enumerate(turn.calls):
                if call.result is None:
                    self._save_result(work, call, _dropped(work, turn, position, why))

    async def _think(self, work: Work) -> None:
        """Ask the model, and save its answer together with the messages that it read."""
        cause, tier = await work.begin_turn()
        with self._spending(work) as context:
            prompt, reply = await self._ask(work, context, tier)
        turn = Turn.of(reply, work.wake, self._core.clock.now(), cause, tier)
        with self._core.database.transaction():
            self._journal.add_turn(work.wake, turn)
            work.conversation.add(turn, prompt, reply.response)
            work.on_answer()
            if not turn.calls:
                work.on_results()
        log.info("%s", describe_turn(turn), extra={"facts": turn_facts(turn)})

    async def _ask(self, work: Work, context: Context, tier: Tier) -> tuple[Prompt, Reply]:
        """Send the conversation, shorter each time that the window or the money demands it."""
        conversation = work.conversation
        shorten = Shortener(
            self._core, self._journal, self._inference, work.wake, conversation, context, tier
        )
        await shorten.as_it_ages()
        can_shrink = bool(conversation.exchanges)
        while True:
            request = conversation.request(prompt := work.prompt(), can_shrink=can_shrink)
            if await shorten.to_fit(request):
                continue
            try:
                return prompt, await self._inference.think(request, tier, context.budget, work.show)
            except HistoryRejectedError as error:
                if not can_shrink:
                    raise
                can_shrink = await shorten.after_rejection(request, too_long=error.too_long)
            except OverLimitError:
                # Work that is under way ends at its limit, and keeps its results for a "go on".
                if work.wake.counted_turns or not shorten.to_save_money():
                    raise

    async def _act(self, work: Work) -> None:
        """Run the last turn's calls in order. Each is marked as started before it starts."""
        turn = work.wake.turns[-1]
        for position, call in enumerate(turn.calls):
            if call.result is not None:
                continue
            if (control := self._core.switch.position) is not Control.ACTIVE:
                raise NotActiveError(control)
            if why := work.interruption():
                return self.drop_calls(work, why)
            if call.started:
                return self.drop_calls(work, "your process ended in the middle of this turn")
            if turn.stop is Stop.CUT and call is turn.calls[-1]:
                return self._save_result(work, call, _CUT)
            call.started = True
            self._journal.save_call(call)
            with self._spending(work) as context:
                current = replace(context, turn=turn.id, exposure=work.conversation.exposure)
                outcome = await self._executor.run(current, call.name, call.arguments, position)
            with self._core.database.transaction():
                self._save_result(work, call, outcome)
                # The calls that follow may rely on the one that the pause cut short.
                if outcome.failed and self._core.switch.position is not Control.ACTIVE:
                    self.drop_calls(work, "your owner paused you during an earlier call")

    def _save_result(self, work: Work, call: Call, outcome: ToolOutcome) -> None:
        turn = work.wake.turns[-1]
        call.result, call.effect = outcome.text, outcome.effect
        call.fingerprint, call.pictures = outcome.fingerprint, outcome.pictures
        call.failed, call.flagged = outcome.failed, outcome.exposure is Exposure.SUSPECT
        with self._core.database.transaction():
            mark = brakes.progress_mark(call)
            call.progress = mark is not None and self._journal.is_news(mark)
            self._journal.save_call(call)
            work.conversation.expose(outcome.exposure)
            work.conversation.save()
            outcome.once_saved()
            if call is turn.calls[-1]:
                work.on_results()
        log.info("%s", describe_call(call), extra={"facts": call_facts(turn, call)})

    @contextmanager
    def _spending(self, work: Work) -> Iterator[Context]:
        """Add what a model call or a tool spends on thinking to the wake, even if it fails."""
        context = work.context()
        try:
            yield context
        finally:
            if context.budget.spent != work.wake.spent:
                work.wake.spent = context.budget.spent
                with self._core.database.unhurried():
                    self._journal.save_wake(work.wake)


def _dropped(work: Work, turn: Turn, position: int, why: str) -> ToolOutcome:
    if turn.calls[position].started:
        text = (
            f"Error: this call was interrupted, and may or may not have taken effect: {why}. "
            "Check before you repeat it."
        )
        return ToolOutcome(text, Effect.REFUSED, "interrupted", failed=True)
    # Writing a long text a second time is the dearest way to get it back.
    files = " and ".join(outputs.keep_arguments(work.context().workspace, turn, position))
    hint = f" Its long text is in {files}, to copy from if it is still wanted." if files else ""
    return ToolOutcome(f"Not run: {why}.{hint}", Effect.NONE, "dropped")
