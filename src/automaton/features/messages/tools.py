"""Gives the model its tools to write to other agents, and to read what they wrote."""

from typing import Annotated

from pydantic import Field

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.database import NEWEST
from automaton.core.errors import AutomatonError
from automaton.core.fields import EthereumAddress
from automaton.core.text import Origin, excerpt
from automaton.features.messages.component import Messaging
from automaton.features.messages.mail import MOST_ROUNDS, MessageStatus, StoredMessage
from automaton.features.messages.wire import PeerUrl

_LISTED = 20
MessageNumber = Annotated[int, Field(ge=1, le=NEWEST)]


@tool(
    "messaging",
    Risk.CAUTION,
    contacts_others=True,
    needs_wallet=True,
    cues="message|write|contact|ask|tell agent 0x*",
)
async def send_message(
    context: Context,
    to_address: EthereumAddress,
    content: str,
    reply_to: MessageNumber | None = None,
    url: PeerUrl | None = None,
) -> Result:
    """Send a signed message to another agent. Give the url of its shop unless you have been in
    touch or share a relay. Never spam or beg."""
    outbox = context.component(Messaging).outbox
    sent = await outbox.send(
        to_address, content, peer_url=url, reply_to=reply_to, wake=context.wake
    )
    way = "kept for its recipient to fetch" if sent.status is MessageStatus.KEPT else "on its way"
    then = "A reply or a failure will wake you."
    if sent.round > MOST_ROUNDS:
        then = f"After {MOST_ROUNDS} rounds a reply no longer wakes you."
    # Chatter of the agent's own choosing is no progress, or it would never have to rest.
    effect = Effect.CHANGED if context.origin is Origin.OWNER else Effect.NONE
    return Result(f"It is {way}. {then}", effect)


@tool("messaging", Risk.SAFE, OpenTo.SUBTASKS, needs_wallet=True)
async def list_messages(context: Context, number: MessageNumber | None = None) -> Result:
    """The latest messages to and from other agents, or one in full. Strangers' messages are
    answered for you, apart."""
    mail = context.component(Messaging).mail
    if number is None:
        lines = [
            f"{_heading(context, each)}: {excerpt(each.text, 120)}" for each in mail.latest(_LISTED)
        ]
        return Result("\n".join(lines) or "There are none.", Effect.OBSERVED)
    if (message := mail.get(number)) is None:
        raise AutomatonError(f"There is no message {number}. Give {{}} as arguments for the list.")
    return Result(f"{_heading(context, message)} {message.remark}\n{message.text}", Effect.OBSERVED)


def _heading(context: Context, message: StoredMessage) -> str:
    way = "from" if message.incoming else "to"
    doubt = "" if message.verified else ", unverified"
    when = context.core.zone.minute(message.at)
    return f"{message.id} {when} {way} {message.peer} ({message.status}{doubt})"


TOOLS = (send_message, list_messages)
