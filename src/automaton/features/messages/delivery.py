"""Delivers the outbox until each message is taken, and collects from the owner's relay."""

import asyncio
import json
import logging
import sqlite3
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE, backoff
from automaton.core.errors import AutomatonError
from automaton.core.fields import is_local
from automaton.core.http import HttpRequest, HttpResponse
from automaton.core.inbox import Reason
from automaton.core.switch import Control
from automaton.core.text import excerpt, json_object, storable
from automaton.features.messages import MESSAGES
from automaton.features.messages.intake import Intake
from automaton.features.messages.mail import Mail, MessageStatus, StoredMessage
from automaton.features.messages.outbox import MOST_ROUNDS
from automaton.features.messages.wire import PATH, Envelope, MessageBody, stamp
from automaton.features.shop.public import Location
from automaton.money.signing import Polling, Sending
from automaton.money.wallet import Wallet

log = logging.getLogger(__name__)

# Every second tick, however early or late that comes. Each poll is a line in the audit log.
_GAP_SECONDS = 1.5 * MINUTE
_PAGE = 50
_MOST_PAGES = 10
_TIMEOUT_SECONDS = 10

_AT_ONCE = 10
_FIRST_WAIT_SECONDS = 15
_ALREADY_THERE = 409
_WORTH_ANOTHER_TRY = (408, 425, 429)


@dataclass(frozen=True)
class _Place:
    """How far the agent has read at one relay, under one address."""

    mailbox: str
    cursor: str | None = None
    polled_at: float = 0


class Relay:
    def __init__(self, core: Core, wallet: Wallet, intake: Intake) -> None:
        self._core = core
        self._wallet = wallet
        self._intake = intake

    async def collect(self) -> None:
        core, url = self._core, MESSAGES.of(self._core.settings).relay_url
        if url is None or core.settings.network == "none":
            return
        place = self._place(f"{self._wallet.connect().address} {url}")
        if abs(core.clock.now() - place.polled_at) < _GAP_SECONDS:
            return
        for _ in range(_MOST_PAGES):
            messages, cursor = await self._poll(url, place.cursor)
            moved = cursor not in (None, place.cursor)
            place = _Place(place.mailbox, cursor or place.cursor, core.clock.now())
            with core.database.transaction():
                for fields in messages:
                    self._take(fields)
                core.database.keep("relay", asdict(place))
            if not (messages and moved):
                break

    def _place(self, mailbox: str) -> _Place:
        stored = self._core.database.recall("relay")
        return _Place(**stored) if stored and stored["mailbox"] == mailbox else _Place(mailbox)

    async def _poll(self, url: str, cursor: str | None) -> tuple[list[object], str | None]:
        statement = Polling(self._wallet.connect().address, stamp(self._core.clock.now()))
        headers = {
            "x-wallet-address": statement.address.lower(),
            "x-signature": self._wallet.sign(statement),
            "x-timestamp": statement.signed_at,
        }
        wanted = {"limit": _PAGE} | ({"cursor": cursor} if cursor else {})
        reply = await self._wallet.http.send(
            HttpRequest.posting(
                f"{url}{PATH}/poll", wanted, headers=headers, timeout_seconds=_TIMEOUT_SECONDS
            )
        )
        page = _page(reply)
        if not reply.ok or not isinstance(messages := page.get("messages"), list):
            raise AutomatonError(f"`messages.relay_url` gives no messages. {complaint(reply)}")
        if len(messages) > _PAGE * _MOST_PAGES:
            raise AutomatonError(f"The relay gave {len(messages):,} messages, not {_PAGE}.")
        return messages, page.get("next_cursor")

    def _take(self, fields: object) -> None:
        """One bad message must not keep those behind it at the relay."""
        try:
            envelope = Envelope.read(fields)
            assert isinstance(fields, dict)
            self._intake.from_relay(envelope, str(fields.get("id", ""))[:100])
        except AutomatonError as error:
            log.info("dropped a message from the relay: %s", error)


def _page(reply: HttpResponse) -> dict[str, Any]:
    """JavaScript can write half of a surrogate pair, for which a strict parser refuses it all."""
    with suppress(ValueError, RecursionError):
        return json_object(storable(json.dumps(json.loads(reply.body), ensure_ascii=False)))
    return {}


def complaint(reply: HttpResponse) -> str:
    return f"HTTP {reply.status} {excerpt(str(reply.json_object().get('error', '')), 200)}".strip()


class Delivery:
    def __init__(self, core: Core, wallet: Wallet) -> None:
        self._core = core
        self._wallet = wallet
        self._mail = Mail(core.database, core.clock)

    async def deliver(self) -> float | None:
        """Try all that is due. Returns when the next is."""
        while self._core.switch.position is Control.ACTIVE:
            queued = self._mail.next_to_send(_AT_ONCE)
            due = [piece for piece in queued if piece.next_at <= self._core.clock.now()]
            if not due:
                return queued[0].next_at if queued else None
            await asyncio.gather(*map(self._try, due))
        return None

    async def _try(self, piece: StoredMessage) -> None:
        now = self._core.clock.now()
        # Its recipient's memory against replays must outlast the last try.
        if now > piece.at + DAY:
            return self._give_up(piece, f"It was not taken in a day. {piece.remark}".strip())
        try:
            reply = await self._post(piece)
        except AutomatonError as error:
            return self._put_off(piece, str(error))
        except sqlite3.Error:
            raise
        except Exception as error:
            # A stranger may have chosen the server, which must not be able to end the process.
            return self._put_off(piece, f"Sending failed ({type(error).__name__}).")
        if reply.ok or reply.status == _ALREADY_THERE:
            self._mail.change(
                piece, status=MessageStatus.DELIVERED, tries=piece.tries + 1, remark=""
            )
        elif reply.status >= 500 or reply.status in _WORTH_ANOTHER_TRY:
            self._put_off(piece, complaint(reply))
        else:
            self._give_up(piece, complaint(reply))
        return None

    async def _post(self, piece: StoredMessage) -> HttpResponse:
        settings, asked = self._core.settings, self._mail.get(piece.answers)
        if (url := piece.door or MESSAGES.of(settings).relay_url) is None:
            raise AutomatonError("`messages.relay_url` is no longer set.")
        asked_id = asked.letter_id if asked else None
        letter = MessageBody(
            piece.text, piece.letter_id, asked_id, piece.automatic, self._door(piece)
        )
        statement = Sending(piece.peer, letter.content, stamp(self._core.clock.now()))
        fields = {
            "from": self._wallet.connect().address.lower(),
            "to": piece.peer.lower(),
            "content": statement.content,
            "signed_at": statement.signed_at,
            "signature": self._wallet.sign(statement),
        }
        if asked and asked.relay_id:
            fields["reply_to"] = asked.relay_id
        request = HttpRequest.posting(url + PATH, fields, timeout_seconds=_TIMEOUT_SECONDS)
        guard = settings.guard_for_dealings if piece.door else None
        return await self._wallet.http.send(request, guard)

    def _door(self, piece: StoredMessage) -> str | None:
        """Our own, if the recipient can reach it."""
        location = Location(self._core)
        return location.url if piece.door and is_local(piece.door) else location.public_url

    def _put_off(self, piece: StoredMessage, why: str) -> None:
        wait = backoff(piece.tries + 1, first=_FIRST_WAIT_SECONDS, longest=HOUR, factor=4)
        self._mail.change(
            piece, tries=piece.tries + 1, next_at=self._core.clock.now() + wait, remark=why
        )

    def _give_up(self, piece: StoredMessage, why: str) -> None:
        core, told = self._core, None
        with core.database.transaction():
            if 1 <= piece.round <= MOST_ROUNDS:
                news = (
                    f"Your message {excerpt(piece.text, 100)!r} did not reach {piece.peer}. {why} "
                    "list_messages shows how any others fared."
                )
                told = core.inbox.post(Reason.NEWS, news, slot="undelivered message")
            self._mail.change(piece, status=MessageStatus.FAILED, remark=why, inbox_id=told)
        core.process.nudge()
