"""The agent's messages with others, as its owner sees and sends them."""

import asyncio
from dataclasses import dataclass
from datetime import datetime

from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address, parse_address
from automaton.core.text import Origin
from automaton.features.messages.mail import KEPT_DAYS, Mail, MessageStatus, StoredMessage
from automaton.features.messages.outbox import Outbox
from automaton.features.messages.wire import parse_door
from automaton.features.shop.public import Location
from automaton.money.bank import open_bank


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


def latest(core: Core, most: int) -> list[MessageView]:
    return [_view(piece) for piece in Mail(core.database, core.clock).latest(most)]


def one(core: Core, number: int) -> MessageView:
    if (piece := Mail(core.database, core.clock).get(number)) is None:
        raise AutomatonError(
            f"There is no message {number}. `automaton messages` lists the last {KEPT_DAYS} days."
        )
    return _view(piece)


def send(core: Core, address: str, text: str, url: str | None, reply_to: int | None) -> MessageView:
    """In the agent's name. Its process signs and delivers it."""
    to, door = parse_address(address), url and parse_door(url)
    outbox = Outbox(core, open_bank(core))
    return _view(asyncio.run(outbox.send(to, text, door=door, reply_to=reply_to, wake=None)))


def where_to_write(core: Core) -> str:
    address = open_bank(core).wallet.connect().address
    return f"While it runs, the agent takes messages for {address} at {Location(core).url}."


def _view(piece: StoredMessage) -> MessageView:
    return MessageView(
        id=piece.id,
        at=utc(piece.at),
        direction="in" if piece.incoming else "out",
        peer=piece.peer,
        origin=piece.origin,
        verified=piece.verified,
        automatic=piece.automatic,
        status=piece.status,
        reply_to=piece.answers,
        url=piece.door,
        remark=piece.remark,
        text=piece.text,
    )
