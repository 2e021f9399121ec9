"""Provides `delegate`: a subtask whose details never enter the caller's conversation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from automaton.agent import prompt
from automaton.agent.brakes import Ending
from automaton.agent.catalogue import Catalogue
from automaton.agent.component import Component
from automaton.agent.policy import Risk
from automaton.agent.subconversations import Brief, Subconversations
from automaton.agent.tool import Context, Effect, Result, Tool, tool
from automaton.core.errors import AutomatonError
from automaton.core.fields import PositiveDollars
from automaton.core.usd import Usd
from automaton.money.funds import Tier

_USUAL_BUDGET = Usd.parse("0.20")
_MOST_RESULT_CHARACTERS = 3000
_OPENING = """\
# A subtask that you delegated
Do only this. Your reply with no tool call goes back to the conversation that asked, not to your \
owner: make it a short result.

{task}"""


def delegate_tool(
    subconversations: Subconversations, catalogue: Catalogue, components: Sequence[Component]
) -> Tool:
    @tool("delegation", Risk.CAUTION, cues="delegate|subtask")
    async def delegate(
        context: Context,
        task: Annotated[str, Field(min_length=1, max_length=16_000)],
        budget_usd: PositiveDollars = _USUAL_BUDGET,
        cheap_model: bool = False,
    ) -> Result:
        """Have a subtask done in a fresh conversation, which shares your workspace but knows only
        the task, and get a short result. Saves money when much must be read. It cannot pay."""
        brief = Brief(
            cause="delegate",
            instructions=await prompt.instructions(context, components, catalogue.other_names()),
            tools=catalogue.schemas(),
            opening=_OPENING.format(task=task),
            best_tier=Tier.LOW_COMPUTE if cheap_model else Tier.HIGH,
        )
        with context.budget.share(budget_usd) as budget:
            try:
                done = await subconversations.converse(
                    brief, replace(context, budget=budget, delegated=True)
                )
            except AutomatonError as error:
                raise AutomatonError(f"The subtask stopped after {budget.spent}. {error}") from None
        how = "" if done.ending is Ending.REPLIED else f", and {done.ending}"
        text = f"[it cost {budget.spent}{how}]\n{done.last_words[:_MOST_RESULT_CHARACTERS]}"
        return Result(text, Effect.OBSERVED, exposure=done.exposure)

    return delegate
