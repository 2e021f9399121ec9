"""Runs subconversations (subtasks, orders, strangers' messages): on a budget, never resumed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from automaton.agent import brakes, jobs
from automaton.agent.brakes import Ending
from automaton.agent.conversation import Conversation, Prompt
from automaton.agent.journal import Journal, Wake
from automaton.agent.loop import Loop
from automaton.agent.tool import Context, Resources
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.text import Exposure, Origin, excerpt
from automaton.models.request import InferenceRequest
from automaton.money.funds import Tier
from automaton.money.limits import Budget
from automaton.sandbox.files import Folder

DECLINE = "DECLINE:"


@dataclass(frozen=True)
class Brief:
    """Holds all that a subconversation starts from."""

    cause: str
    instructions: str
    tools: Sequence[dict[str, Any]]
    opening: str
    best_tier: Tier = Tier.HIGH

    @property
    def first_request(self) -> InferenceRequest:
        return InferenceRequest.asking(self.instructions, self.opening, self.tools)


@dataclass(frozen=True)
class Conclusion:
    ending: Ending
    last_words: str
    exposure: Exposure

    @property
    def declined(self) -> str | None:
        """Give the model's reason, if it would not do what a stranger asked."""
        if not self.last_words.startswith(DECLINE):
            return None
        return excerpt(self.last_words.removeprefix(DECLINE), 300)


def for_a_stranger(
    own: Resources, budget: Budget, folder: Path, exposure: Exposure, *, offline: bool = False
) -> Context:
    """Give a shell and files in `folder`. The policy denies its origin every other tool."""
    apart = replace(own, shell=own.shell.apart(folder, offline=offline), workspace=Folder(folder))
    return Context(**vars(apart), origin=Origin.STRANGER, budget=budget, exposure=exposure)


@dataclass(frozen=True)
class Subconversations:
    core: Core
    journal: Journal
    loop: Loop

    async def converse(
        self, brief: Brief, context: Context, began: Callable[[int], None] = lambda _: None
    ) -> Conclusion:
        """Run the brief to its end. Its tools get `context`, and so no more rights than that."""
        wake, ending = self.journal.begin_subconversation(context.job), None
        began(wake.id)
        conversation = Conversation(self.core, self.journal, wake, brief.tools)
        conversation.instruct(brief.instructions)
        conversation.expose(context.exposure)

        def interruption() -> str | None:
            return jobs.interruption(self.core, self.journal) if context.delegated else None

        work = _BriefWork(wake, conversation, brief, replace(context, wake=wake.id), interruption)
        try:
            ending = await self.loop.run(work)
        finally:
            self.loop.drop_calls(work, "the work was given up")
            self.journal.end_wake(wake, ending or "could not go on")
        # A model that has nothing to add has left its result beside its last call.
        texts = (turn.text for turn in reversed(wake.turns) if context.delegated)
        last_words = wake.reply_so_far().strip() or next(filter(None, texts), "")
        if ending is Ending.REPLIED and not last_words:
            ending = Ending.SILENT
        return Conclusion(ending, last_words, conversation.exposure)


@dataclass
class _BriefWork:
    wake: Wake
    conversation: Conversation
    brief: Brief
    rights: Context
    why_interrupted: Callable[[], str | None]

    async def begin_turn(self) -> tuple[str, Tier]:
        if self.interruption():
            raise AutomatonError("Your owner interrupted it.")
        tier = self.rights.gate.funds.living_tier()
        return self.brief.cause, tier.at_most(self.brief.best_tier)

    def prompt(self) -> Prompt:
        if not self.wake.turns:
            return Prompt(said=self.brief.opening)
        advice = brakes.advice(self.wake, self.rights.core.settings.pace)
        left = f"{self.rights.budget.room.left} left for this"
        return Prompt(status=f"[{left}; {advice}]" if advice else f"[{left}]")

    def context(self) -> Context:
        return self.rights

    def interruption(self) -> str | None:
        return self.why_interrupted()

    def show(self, text: str) -> None:
        """Do nothing: nobody follows it."""

    def on_answer(self) -> None:
        """Do nothing: it reads no inbox."""

    def on_results(self) -> None:
        """Do nothing: it leaves no memories."""
