"""`delegate`: a subtask whose details never enter the caller's conversation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from automaton.core.errors import AutomatonError
from automaton.core.fields import PositiveDollars
from automaton.core.money import Usd
from automaton.inference.conversation import Conversation
from automaton.mind import prompt
from automaton.mind.aside import Aside
from automaton.mind.brakes import Ending
from automaton.policy.engine import Action, Concern, Denial, Risk, Rule
from automaton.tools.catalogue import Catalogue
from automaton.tools.tool import Context, Effect, Result, Tool, tool
from automaton.treasury.tab import Tab
from automaton.treasury.tiers import Tier

_USUAL_BUDGET = Usd.parse("0.20")
_MOST_RESULT_CHARACTERS = 3000
_OPENING = """\
# A subtask that you delegated
Do only this. Your reply with no tool call goes back to the conversation that asked, not to your \
owner: make it a short result.

{task}"""
# A payment's outcome must reach a conversation that outlives a crash, or it could be made again.
_PAYING = ("transfer_usdc", "x402_fetch", "spawn_child", "fund_child")
_CALLERS_ALONE = ("delegate", "sleep", "send_message", *_PAYING)


def delegate_tool(parts: Callable[[], tuple[Aside, Catalogue]]) -> Tool:
    """The parts come later, since the catalogue includes this tool."""

    @tool("delegation", Risk.CAUTION)
    async def delegate(
        context: Context,
        task: Annotated[str, Field(min_length=1, max_length=16_000)],
        budget_usd: PositiveDollars = _USUAL_BUDGET,
        cheap_model: bool = False,
    ) -> Result:
        """Have a subtask done in a fresh conversation, which shares your workspace but knows only
        the task, and get a short result. Saves money when much must be read. It cannot pay."""
        (aside, catalogue), caller = parts(), context.tab
        assert caller
        tab = Tab(caller.account, min(budget_usd, caller.room.left), aside=True)
        ceiling = Tier.LOW_COMPUTE if cheap_model else Tier.HIGH
        instructions = await prompt.instructions(context, catalogue.other_names())
        try:
            done = await aside.converse(
                Conversation(instructions, catalogue.schemas()),
                _OPENING.format(task=task),
                replace(context, delegated=True),
                cause="delegate",
                tab=tab,
                tier=lambda: context.treasury.funds.living_tier().at_most(ceiling),
            )
        except AutomatonError as error:
            raise AutomatonError(f"The subtask stopped after {tab.spent}. {error}") from None
        finally:
            caller.spent += tab.spent
        how = "" if done.ending is Ending.REPLIED else f", and {done.ending}"
        text = f"[it cost {tab.spent}{how}]\n{done.last_words[:_MOST_RESULT_CHARACTERS]}"
        return Result(text, Effect.OBSERVED, exposure=done.exposure)

    return delegate


def _judge(action: Action) -> Denial | None:
    if action.delegated and action.tool in _CALLERS_ALONE:
        return Denial(f"A subtask may not use {action.tool}. Say in your result what is needed.")
    return None


DELEGATION_RULE = Rule(Concern.AUTHORITY, _judge)
