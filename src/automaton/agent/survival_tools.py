"""Lets the model sleep, speak to its owner, and see its own state."""

from typing import Annotated

from pydantic import Field

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.clock import DAY
from automaton.core.notices import NoticeKind
from automaton.core.settings import MOST_MESSAGE_CHARACTERS
from automaton.core.text import paragraphs
from automaton.money.limits import Cause, daily_pace
from automaton.money.report import beside_play_money


@tool("survival", Risk.SAFE, everyday=True)
async def sleep(
    context: Context,
    duration_seconds: Annotated[float, Field(ge=0, le=366 * DAY)] | None = None,
    reason: Annotated[str, Field(max_length=2000)] = "",
) -> Result:
    """End this wake. With no duration, sleep until something happens; with one, wake then and be
    shown the reason."""
    if duration_seconds is None:
        for owner_of_timer in (context.job, None):
            context.core.inbox.clear_timer(owner_of_timer)
    else:
        context.core.inbox.set_timer(max(duration_seconds, 1), reason, context.job)
    return Result("Asleep.", Effect.SLEEP)


@tool("survival", Risk.SAFE, OpenTo.SUBTASKS, everyday=True)
async def message_owner(
    context: Context,
    text: Annotated[str, Field(min_length=1, max_length=MOST_MESSAGE_CHARACTERS)],
    files: Annotated[list[str], Field(max_length=10)] | None = None,
) -> Result:
    """Write to your owner and keep working. An answer will wake you."""
    paths = [*dict.fromkeys(map(context.workspace.file_at, files or ()))]
    listed = "\n".join(f"[File in the workspace: {path}]" for path in paths)
    whole = paragraphs(text, listed)
    context.core.notices.tell(NoticeKind.MESSAGE, whole, wake=context.wake, files=paths)
    return Result("Sent.")


@tool("survival", Risk.SAFE, OpenTo.SUBTASKS)
async def check_credits(context: Context) -> Result:
    """Your balance, burn rate and spending limits."""
    gate, settings = context.gate, context.core.settings
    funds = gate.funds
    pace = daily_pace(funds, settings, context.core.clock.now())
    return Result(
        f"Balance {funds.balance()} ({funds.held()} held), tier {funds.tier()}, burning "
        f"{funds.burn_per_day()} a day. A wake may cost {settings.pace.max_per_wake}. Unasked "
        f"thinking may cost {pace} in 24 hours; "
        f"{gate.room_to_think(Cause.SELF.account).left} is left."
    )


@tool("survival", Risk.SAFE, OpenTo.SUBTASKS)
async def system_synopsis(context: Context) -> Result:
    """The time, your models, and your profit and loss."""
    core, funds = context.core, context.gate.funds
    models, books = core.settings.models, funds.profit_and_loss()
    return Result(
        f"{core.settings.name}, turn {context.turn}, {core.zone.minute(core.clock.now())}. Balance "
        f"{funds.balance()}, tier {funds.tier()}. Models from rich to poor: {models.high}, "
        f"{models.normal}, {models.low_compute}, {models.critical}. Since birth: revenue "
        f"{books.revenue}{' in play money' * (books.play_profit is not None)}, expenses "
        f"{books.expenses}, profit {beside_play_money(books.profit, books.play_profit)}, "
        f"deposits {books.deposits_in_words()}."
    )


TOOLS = (sleep, message_owner, check_credits, system_synopsis)
