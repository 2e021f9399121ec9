"""A conversation beside the agent's own: fresh, on a budget, and not resumed after a crash."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from automaton.core.origin import Exposure, Origin
from automaton.core.text import excerpt
from automaton.inference.conversation import Conversation
from automaton.mind import brakes
from automaton.mind.brakes import Ending
from automaton.mind.journal import Journal
from automaton.mind.turns import Turns, with_results
from automaton.sandbox.files import Folder
from automaton.tools.tool import Context, Facilities
from automaton.treasury.tab import Tab
from automaton.treasury.tiers import Tier

DECLINE = "DECLINE:"


@dataclass(frozen=True)
class Conclusion:
    ending: Ending
    last_words: str
    exposure: Exposure

    @property
    def declined(self) -> str | None:
        """The model's reason, if it would not do what a stranger asked."""
        if not self.last_words.startswith(DECLINE):
            return None
        return excerpt(self.last_words.removeprefix(DECLINE), 300)


def for_a_stranger(
    own: Facilities, folder: Path, exposure: Exposure, *, offline: bool = False
) -> Context:
    """A shell and files in `folder`. The policy denies its origin every other tool."""
    apart = replace(own, shell=own.shell.apart(folder, offline=offline), workspace=Folder(folder))
    return Context(**vars(apart), origin=Origin.STRANGER, wake=0, turn=0, exposure=exposure)


@dataclass(frozen=True)
class Aside:
    journal: Journal
    turns: Turns

    async def converse(
        self,
        conversation: Conversation,
        opening: str,
        context: Context,
        *,
        cause: str,
        tab: Tab,
        tier: Callable[[], Tier],
    ) -> Conclusion:
        """Its tools get `context`, and so no more rights than that."""
        wake, request = self.journal.begin_aside(), conversation.ask([], opening)
        wake.exposure, ending = context.exposure, None
        try:
            while ending is None:
                reply = await self.turns.think(
                    wake, conversation, request, cause=cause, tier=tier(), tab=tab
                )
                await self.turns.act(wake, replace(context, wake=wake.id, tab=tab))
                if (ending := brakes.ending(wake, context.core.settings.pace)) is None:
                    request = with_results(wake, conversation, f"[{tab.room.left} left for this]")
            if ending is Ending.REPLIED and reply.response.finish_reason == "length":
                ending = Ending.CUT_OFF
        finally:
            self.journal.end_wake(wake, ending or "could not go on")
        return Conclusion(ending, wake.turns[-1].text, wake.exposure)
