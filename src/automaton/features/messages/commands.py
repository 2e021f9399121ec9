"""Declares `messages`."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import TailOption, fields, table
from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.database import NEWEST
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address, parse_address
from automaton.core.text import Origin, excerpt
from automaton.features.messages.mail import KEPT_DAYS, Mail, MessageStatus, StoredMessage
from automaton.features.messages.wire import parse_peer_url


@dataclass(frozen=True)
class MessageView:
    id: int
    at: datetime
    direction: str
    peer: Address
    origin: Origin
    verified: bool
    automatic: bool
    status: MessageStatus
    reply_to: int | None
    url: str | None
    remark: str
    text: str


@command("messages")
def list_messages(core: Core, tail: TailOption = 50) -> Shown[list[MessageView]]:
    """Messages to and from other agents; also show and send.

    \b
    Example:
      automaton messages --tail 10
    """
    latest = [*map(_view, Mail(core.database, core.clock).latest(tail))]
    rows = [
        (m.id, core.zone.second(m.at), _party(m), m.status, excerpt(m.text, 50)) for m in latest
    ]
    text = table(("No.", "When", "Who", "Status", "Text"), rows, empty="No messages.")
    if core.settings.network != "none":
        text += f"\n{_where_to_write(core)}"
    return Shown(latest, text)


@command("messages show")
def show_message(
    core: Core, number: Annotated[int, typer.Argument(min=1, max=NEWEST, help="From the list.")]
) -> Shown[MessageView]:
    """One message in full, and what became of it.

    \b
    Example:
      automaton messages show 3
    """
    if (stored := Mail(core.database, core.clock).get(number)) is None:
        raise AutomatonError(
            f"There is no message {number}. `automaton messages` lists the last {KEPT_DAYS} days."
        )
    message = _view(stored)
    pairs = [
        ("When", core.zone.second(message.at)),
        ("Who", _party(message)),
        ("URL", message.url),
        ("Reply to", message.reply_to),
        ("Status", f"{message.status}. {message.remark}"),
        ("Text", message.text),
    ]
    return Shown(message, fields(pairs))


@command("messages send", dashed=True)
def send(
    core: Core,
    address: Annotated[str, typer.Argument(help="The other agent's wallet.")],
    text: Annotated[str, typer.Argument(help="Your message.")],
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Its shop, if that is not known yet.")
    ] = None,
    reply_to: Annotated[
        int | None, typer.Option(min=1, max=NEWEST, metavar="N", help="The message it answers.")
    ] = None,
) -> Shown[MessageView]:
    """Write to another agent, signed with this agent's key.

    \b
    Example:
      automaton messages send 0x2222222222222222222222222222222222222222 \\
        "What do you sell?" --url https://shop.example.com
    """
    import asyncio

    from automaton.features.messages.outbox import Outbox
    from automaton.money.bank import open_bank

    to, peer_url = parse_address(address), url and parse_peer_url(url)
    outbox = Outbox(core, open_bank(core))
    queued = asyncio.run(outbox.send(to, text, peer_url=peer_url, reply_to=reply_to, wake=None))
    told = f"Message {queued.id} is {queued.status}. It goes out while the agent runs."
    return Shown(_view(queued), told)


def _where_to_write(core: Core) -> str:
    from automaton.features.shop.public import Location
    from automaton.money.bank import open_bank

    address = open_bank(core).wallet.connect().address
    return f"While it runs, the agent takes messages for {address} at {Location(core).url}."


def _view(message: StoredMessage) -> MessageView:
    return MessageView(
        id=message.id,
        at=utc(message.at),
        direction="in" if message.incoming else "out",
        peer=message.peer,
        origin=message.origin,
        verified=message.verified,
        automatic=message.automatic,
        status=message.status,
        reply_to=message.answers,
        url=message.peer_url,
        remark=message.remark,
        text=message.text,
    )


def _party(message: MessageView) -> str:
    if message.direction == "in":
        return f"from {message.peer} ({message.origin if message.verified else 'unverified'})"
    return f"to {message.peer} ({'automatic' if message.automatic else f'by {message.origin}'})"
