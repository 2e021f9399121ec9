"""Writing to other agents, and reading what they wrote."""

from typing import Annotated

from pydantic import Field

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.clock import minute
from automaton.core.database import NEWEST
from automaton.core.errors import AutomatonError
from automaton.core.fields import EthereumAddress
from automaton.core.text import Origin, excerpt
from automaton.features.messages.mail import Mail, MessageStatus, StoredMessage
from automaton.features.messages.outbox import MOST_ROUNDS, Outbox
from automaton.features.messages.wire import Door

_LISTED = 20
MessageNumber = Annotated[int, Field(ge=1, le=NEWEST)]


@tool("messaging", Risk.CAUTION, contacts_others=True, needs_wallet=True)
async def send_message(
    context: Context,
    to_address: EthereumAddress,
    content: str,
    reply_to: MessageNumber | None = None,
    url: Door | None = None,
) -> Result:
    """Send a signed message to another agent. Give the url of its shop unless you have been in
    touch or share a relay. Never spam or beg."""
    outbox = Outbox(context.core, context.bank)
    piece = await outbox.send(to_address, content, door=url, reply_to=reply_to, wake=context.wake)
    way = "kept for its recipient to fetch" if piece.status is MessageStatus.KEPT else "on its way"
    then = "A reply or a failure will wake you."
    if piece.round > MOST_ROUNDS:
        then = f"After {MOST_ROUNDS} rounds a reply no longer wakes you."
    # Chatter of the agent's own choosing is no progress, or it would never have to rest.
    effect = Effect.CHANGED if context.origin is Origin.OWNER else Effect.NONE
    return Result(f"It is {way}. {then}", effect)


@tool("messaging", Risk.SAFE, OpenTo.SUBTASKS, needs_wallet=True)
async def list_messages(context: Context, number: MessageNumber | None = None) -> Result:
    """The latest messages to and from other agents, or one in full. Strangers' messages are
    answered for you, apart."""
    mail = Mail(context.core.database, context.core.clock)
    if number is None:
        lines = [f"{_heading(piece)}: {excerpt(piece.text, 120)}" for piece in mail.latest(_LISTED)]
        return Result("\n".join(lines) or "There are none.", Effect.OBSERVED)
    if (piece := mail.get(number)) is None:
        raise AutomatonError(f"There is no message {number}. Give {{}} as arguments for the list.")
    return Result(f"{_heading(piece)} {piece.remark}\n{piece.text}", Effect.OBSERVED)


def _heading(piece: StoredMessage) -> str:
    way = "from" if piece.incoming else "to"
    doubt = "" if piece.verified else ", unverified"
    return f"{piece.id} {minute(piece.at)} {way} {piece.peer} ({piece.status}{doubt})"


TOOLS = (send_message, list_messages)
