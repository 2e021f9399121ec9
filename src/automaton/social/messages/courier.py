"""Delivers the outbox: again and again, until a message is taken, refused or a day old."""

import asyncio
import sqlite3

from automaton.core.address_guard import Guard
from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, backoff
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.core.fields import is_local
from automaton.core.http import Request, Response
from automaton.core.inbox import Reason
from automaton.core.text import excerpt
from automaton.shop.location import Location
from automaton.social.messages.mail import Mail, Piece, Status
from automaton.social.messages.outbox import MOST_ROUNDS
from automaton.social.messages.relay import complaint
from automaton.social.messages.wire import PATH, Letter, stamp
from automaton.wallet.connection import Wallet
from automaton.wallet.statements import Sending

_AT_ONCE = 10
_TIMEOUT_SECONDS = 10
_FIRST_WAIT_SECONDS = 15
_ALREADY_THERE = 409
_WORTH_ANOTHER_TRY = (408, 425, 429)


class Courier:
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

    async def _try(self, piece: Piece) -> None:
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
            self._mail.change(piece, status=Status.DELIVERED, tries=piece.tries + 1, remark="")
        elif reply.status >= 500 or reply.status in _WORTH_ANOTHER_TRY:
            self._put_off(piece, complaint(reply))
        else:
            self._give_up(piece, complaint(reply))
        return None

    async def _post(self, piece: Piece) -> Response:
        settings, asked = self._core.settings, self._mail.get(piece.answers)
        if (url := piece.door or settings.messages.relay_url) is None:
            raise AutomatonError("`messages.relay_url` is no longer set.")
        asked_id = asked.letter_id if asked else None
        letter = Letter(piece.text, piece.letter_id, asked_id, piece.automatic, self._door(piece))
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
        request = Request.posting(url + PATH, fields, timeout_seconds=_TIMEOUT_SECONDS)
        guard = Guard.for_dealings(settings) if piece.door else None
        return await self._wallet.http.send(request, guard)

    def _door(self, piece: Piece) -> str | None:
        """Our own, if the recipient can reach it."""
        location = Location(self._core)
        return location.url if piece.door and is_local(piece.door) else location.public_url

    def _put_off(self, piece: Piece, why: str) -> None:
        wait = backoff(piece.tries + 1, first=_FIRST_WAIT_SECONDS, longest=HOUR, factor=4)
        self._mail.change(
            piece, tries=piece.tries + 1, next_at=self._core.clock.now() + wait, remark=why
        )

    def _give_up(self, piece: Piece, why: str) -> None:
        core, told = self._core, None
        with core.database.transaction():
            if 1 <= piece.round <= MOST_ROUNDS:
                news = (
                    f"Your message {excerpt(piece.text, 100)!r} did not reach {piece.peer}. {why} "
                    "list_messages shows how any others fared."
                )
                told = core.inbox.post(Reason.NEWS, news, slot="undelivered message")
            self._mail.change(piece, status=Status.FAILED, remark=why, inbox_id=told)
        core.process.nudge()
