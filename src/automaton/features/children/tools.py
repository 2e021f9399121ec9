"""Gives the model its tools for its children and its parent."""

from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from automaton.agent.money_tools import transfer_result
from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.clock import HOUR
from automaton.core.errors import AutomatonError
from automaton.core.fields import PositiveDollars
from automaton.core.usd import Usd
from automaton.features.children import LINEAGE
from automaton.features.children.component import Family
from automaton.features.children.family_view import news_slot
from automaton.features.children.protocol import (
    ROOT,
    ChildStage,
    Descendant,
    StageAction,
    StageRequest,
    TextMessage,
)
from automaton.features.children.spawn import Gift
from automaton.money.report import beside_play_money

_CATEGORY = "replication"
_PATIENCE_SECONDS = 30
_MOST_MESSAGES_AN_HOUR = 20
_FUNDABLE = (ChildStage.STARTING, ChildStage.HEALTHY, ChildStage.UNHEALTHY, ChildStage.STOPPED)
ChildName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9 _-]{0,63}$")]
Content = Annotated[str, Field(min_length=1, max_length=4000)]


@tool(
    _CATEGORY,
    Risk.DANGEROUS,
    cues="spawn, start|create|launch|spin_up child|new_agent|another_agent|second_agent",
)
async def spawn_child(
    context: Context, name: ChildName, genesis: Content, amount_usd: PositiveDollars
) -> Result:
    """Start a child: a whole agent with this genesis and only the money that you give it. It
    knows nothing that you do not write. By default this waits for your owner's approval."""
    spawner, name = context.component(Family).spawner, name.strip()
    allowance = spawner.pays_in_allowance(amount_usd)
    if context.approval:
        terms = context.approval.terms
        allowance = terms["purse"] == "allowance"
        if terms["host"] != LINEAGE.of(context.core.settings).host:
            raise AutomatonError("The host has changed since the approval. Nothing was started.")
    gift = _gift(context, amount_usd, allowance=allowance)
    child = await spawner.request_child(name, genesis, gift)
    return await _outcome(context, child, ChildStage.HEALTHY, f"{name} is being born")


@tool(_CATEGORY, Risk.DANGEROUS, cues="child give|fund|top_up")
async def fund_child(
    context: Context,
    name: ChildName,
    amount_usd: PositiveDollars,
    purse: Literal["allowance", "usdc"] | None = None,
) -> Result:
    """Give a child more, from the purse that pays for thinking unless you name one."""
    child, spawner = _child(context, name), context.component(Family).spawner
    if child.stage not in _FUNDABLE:
        raise AutomatonError(f"{child.name} is {child.stage}, so it takes no money now.")
    allowance = purse == "allowance" if purse else spawner.pays_in_allowance(amount_usd)
    if context.approval:
        terms = context.approval.terms
        allowance = terms["network"] == "allowance"
        if terms["payee"] != child.address:
            raise AutomatonError("That is not the child that was approved. Nothing was sent.")
    gift = _gift(context, amount_usd, allowance=allowance)
    idempotency_key = f"fund {child.id} {amount_usd}"
    what = f"{amount_usd} to {child.name}"
    if not allowance:
        return transfer_result(context, await spawner.give_usdc(child, gift, idempotency_key), what)
    new = spawner.give_allowance(child, gift, idempotency_key)
    await context.component(Family).poll()
    text = f"Sent {what}." if new else f"You had already sent {what}. Nothing new was sent."
    return Result(
        text, Effect.CHANGED, once_saved=partial(context.gate.spends.acknowledge, idempotency_key)
    )


@tool(_CATEGORY, Risk.SAFE, OpenTo.SUBTASKS)
async def list_children(context: Context) -> Result:
    """Your descendants, with status, balance, tier, profit and drift from their genesis."""
    await context.component(Family).poll()
    view = context.component(Family).view
    names = {each.id: each.name for each in view.descendants()}
    lines = [
        _described(each) + ("" if each.parent == view.id else f" (a child of {names[each.parent]})")
        for each in view.descendants()
    ]
    return Result("\n".join(lines) or "You have no children.")


@tool(_CATEGORY, Risk.SAFE, OpenTo.SUBTASKS)
async def check_child_status(context: Context, name: ChildName) -> Result:
    """One child. Its health and its constitution are checked every minute, at no cost."""
    await context.component(Family).poll()
    return Result(_described(_child(context, name)))


@tool(_CATEGORY, Risk.CAUTION, contacts_others=True, cues="child tell|ask|write|message")
async def message_child(context: Context, name: ChildName, content: Content) -> Result:
    """Write to a child. It pays to read this, and an answer will wake you."""
    return await _write(context, _child(context, name).id, content)


@tool(_CATEGORY, Risk.CAUTION, contacts_others=True)
async def message_parent(context: Context, content: Content) -> Result:
    """Write to your parent, if you have one. An answer will wake you."""
    if (descent := context.component(Family).view.descent) is None:
        raise AutomatonError("You have no parent. Use message_owner.")
    return await _write(context, descent.parent, content)


@tool(_CATEGORY, Risk.CAUTION, cues="child stop|halt|pause|shut")
async def stop_child(context: Context, name: ChildName) -> Result:
    """Stop a child and all below it. It keeps its money, and counts until it is cleaned up."""
    child = _child(context, name)
    if child.stage.being_born:
        raise AutomatonError(f"{child.name} does not run yet. clean_up_child gives it up.")
    _ask_root(context, child, "stop")
    return await _outcome(context, child.id, ChildStage.STOPPED, f"{child.name} is being stopped")


@tool(_CATEGORY, Risk.CAUTION)
async def start_child(context: Context, name: ChildName) -> Result:
    """Start again a child that you stopped. You cannot undo your owner's stop."""
    child = _child(context, name)
    by_owner = child.figures and child.figures.halted_by_owner
    if by_owner or (child.stage is ChildStage.STOPPED and not child.stopped_by_parent):
        raise AutomatonError(f"{child.name} is halted, and only your owner can start it.")
    _ask_root(context, child, "start")
    return await _outcome(context, child.id, ChildStage.HEALTHY, f"{child.name} is starting")


@tool(_CATEGORY, Risk.DANGEROUS)
async def clean_up_child(context: Context, name: ChildName) -> Result:
    """End a child and all below it for good. Its files are lost, and its money returns to you."""
    child = _child(context, name)
    _ask_root(context, child, "clean_up")
    return await _outcome(
        context, child.id, ChildStage.CLEANED_UP, f"{child.name} is being cleaned up"
    )


def _gift(context: Context, amount: Usd, *, allowance: bool) -> Gift:
    approval = context.approval.id if context.approval else None
    return Gift(amount, allowance, context.paying_turn, approval)


def _child(context: Context, name: str) -> Descendant:
    children = context.component(Family).view.children()
    for child in children:
        if name.strip().lower() in (child.name.lower(), child.id):
            return child
    names = ", ".join(child.name for child in children) or "none"
    raise AutomatonError(f"You have no child called {name}. Your children: {names}.")


def _ask_root(context: Context, child: Descendant, what: StageAction) -> None:
    context.core.inbox.withdraw(news_slot(child.id))  # Or older news would pass for the answer.
    context.component(Family).view.send(ROOT, StageRequest(child=child.id, what=what))


async def _outcome(context: Context, child: str, hoped: ChildStage, meanwhile: str) -> Result:
    """Wait a while for the child to reach a stage, or for news of why it does not."""
    family, inbox, slot = context.component(Family), context.core.inbox, news_slot(child)

    def current() -> Descendant | None:
        return next((each for each in family.view.descendants() if each.id == child), None)

    def arrived() -> bool:
        return (now := current()) is not None and now.stage is hoped

    if not await family.until(lambda: arrived() or inbox.waits(slot), _PATIENCE_SECONDS):
        return Result(f"{meanwhile}; that goes on by itself. Do not repeat it.", Effect.CHANGED)
    news, now = inbox.waits(slot), current()
    text = news.text if news else _described(now) if now else ""
    effect = Effect.CHANGED if arrived() else Effect.REFUSED
    return Result(
        text if arrived() else f"Error: {text}", effect, once_saved=partial(inbox.withdraw, slot)
    )


async def _write(context: Context, recipient: str, content: str) -> Result:
    core, family = context.core, context.component(Family)
    with core.database.transaction():
        now = core.clock.now()
        recent = [at for at in core.database.recall("wrote_to_kin") or [] if now - HOUR < at <= now]
        if len(recent) >= _MOST_MESSAGES_AN_HOUR or family.view.outbox.is_full(recipient):
            raise AutomatonError("You have written to your family too often. Wait for an answer.")
        core.database.keep("wrote_to_kin", [*recent, now])
        family.view.send(recipient, TextMessage(text=content))
    await family.poll()
    return Result("Sent.")


def _described(child: Descendant) -> str:
    text = f"{child.name}: {child.stage}, at {child.address or 'no address yet'}"
    if (figures := child.figures) and child.stage is not ChildStage.CLEANED_UP:
        text += (
            f"; {figures.control}, balance {Usd(figures.balance_micros)}, tier {figures.tier}, "
            f"profit {beside_play_money(figures.profit, figures.play_profit)}, "
            f"drift {figures.drift:.0%}"
        )
    return f"{text}. {child.problem or ''}".strip()


TOOLS = (
    *(spawn_child, fund_child, list_children, check_child_status, message_child, message_parent),
    *(stop_child, start_child, clean_up_child),
)
