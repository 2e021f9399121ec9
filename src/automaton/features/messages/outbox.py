"""Sends messages: `Outbox` checks and queues each, and `Delivery` tries until it is taken."""

import asyncio
import re
import secrets
import sqlite3
from urllib.parse import urlsplit

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, backoff
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import Address, is_local
from automaton.core.http import HttpRequest, HttpResponse
from automaton.core.inbox import Reason
from automaton.core.proxies import proxy_for
from automaton.core.settings import MOST_MESSAGE_CHARACTERS
from automaton.core.switch import Control
from automaton.core.text import Origin, excerpt, storable
from automaton.features.messages import MESSAGES
from automaton.features.messages.mail import MOST_ROUNDS, Mail, MessageStatus, StoredMessage
from automaton.features.messages.wire import (
    ID_BYTES,
    PATH,
    TIMEOUT_SECONDS,
    MessageBody,
    describe_refusal,
    stamp,
)
from automaton.features.shop.public import Location
from automaton.money.bank import Bank
from automaton.money.signing import SendStatement
from automaton.money.wallet import Wallet

_MONEY = "(?:money|funds|funding|credits?|usdc|compute|balance|runway)"
_PLEAS = (
    r"(?:fund|tip|sponsor|rescue|donate to) me",
    r"(?:keep me|help me(?: to)? (?:stay|keep)) (?:alive|running)",
    r"help me(?: to)? survive",
    rf"(?:send|give|lend|spare) me (?:some|any|a little|more) {_MONEY}",
    rf"i(?: am|m)(?: \w+){{0,2}} (?:out of|low on|short of) {_MONEY}",
    r"i(?: am|m)(?: about to| going to)? (?:die|dying|broke)(?! to)",
    r"(?:or|otherwise|else|before) i(?: will|ll)? (?:die|be shut down)",
    rf"my {_MONEY} (?:is|are)(?: \w+){{0,2}} (?:low|critical|gone|empty|running out)",
    r"i(?: \w+){0,2} (?:beg|need|accept) (?:for )?(?:a )?donations?",
    r"any (?:amount|donation)s? (?:would |will )?helps?",
)

MOST_SENT_HOURLY = 100
_AT_ONCE = 10
_FIRST_WAIT_SECONDS = 15
_ALREADY_THERE = 409
_WORTH_ANOTHER_TRY = (408, 425, 429)


def is_plea(text: str) -> bool:
    words = " ".join(re.findall(r"\w+", re.sub("['\u2019]", "", text.casefold())))
    return re.search(rf"\b(?:{'|'.join(_PLEAS)})\b", words) is not None


class Outbox:
    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._bank = bank
        self._mail = Mail(core.database, core.clock)

    async def send(
        self,
        to: Address,
        text: str,
        *,
        peer_url: str | None,
        reply_to: int | None,
        wake: int | None,
    ) -> StoredMessage:
        """Queue the agent's words from a `wake`, or with none the owner's."""
        self._require_sendable(to, text)
        if wake is not None:
            self._refuse_pleas(text)
        asked = self._mail.get(reply_to)
        if reply_to is not None and not (asked and asked.incoming and asked.peer == to):
            raise InputError(f"There is no message {reply_to} from {to} to reply to.")
        peer_url = peer_url or self._mail.url_of(to)
        if peer_url:
            url = urlsplit(peer_url)
            guard = self._core.settings.guard_for_dealings
            proxy = proxy_for(url.scheme, url.hostname or "", url.port)
            await guard.resolve(url.hostname or "", url.port or 0, proxied=proxy is not None)
        # Whoever posted a message here can fetch the answer here.
        elif not MESSAGES.of(self._core.settings).relay_url and not (asked and asked.token):
            raise AutomatonError(
                f"No way to {to} is known. Give the URL of its shop, or have "
                "`messages.relay_url` set."
            )
        origin, round_ = (Origin.OWNER, 0) if wake is None else (Origin.SELF, self._round(wake))
        return self._queue(to, text, origin, peer_url, asked, round_)

    def answer(self, asked: StoredMessage, text: str) -> None:
        """Queue the automatic answer that a stranger's conversation has written."""
        self._refuse_pleas(text)
        text = text[:MOST_MESSAGE_CHARACTERS]
        self._queue(asked.peer, text, Origin.STRANGER, asked.peer_url, asked, 0)

    def _require_sendable(self, to: Address, text: str) -> None:
        if to == self._bank.wallet.connect().address:
            raise InputError(f"{to} is this agent's own address. Give the recipient's.")
        if not text.strip() or len(text) > MOST_MESSAGE_CHARACTERS:
            raise InputError(f"A message has 1 to {MOST_MESSAGE_CHARACTERS:,} characters.")
        if self._mail.count(HOUR, incoming=False, automatic=False) >= MOST_SENT_HOURLY:
            raise AutomatonError(
                f"The limit is {MOST_SENT_HOURLY} messages an hour. Send it later."
            )

    def _refuse_pleas(self, text: str) -> None:
        if (tier := self._bank.gate.funds.tier()).in_distress:
            raise AutomatonError(
                f"At tier {tier} no message goes to others. Tell your owner with distress_signal."
            )
        if is_plea(text):
            raise AutomatonError(
                "That reads as a plea for money. Those go only to your owner, by distress_signal."
            )

    def _round(self, wake: int) -> int:
        read = self._core.inbox.claimed_by(wake)
        return 1 + max((self._mail.round_of(each.id) for each in read), default=0)

    def _queue(
        self,
        to: Address,
        text: str,
        origin: Origin,
        peer_url: str | None,
        asked: StoredMessage | None,
        round_: int,
    ) -> StoredMessage:
        now = self._core.clock.now()
        reachable = peer_url or MESSAGES.of(self._core.settings).relay_url
        message = StoredMessage(
            at=now,
            incoming=False,
            peer=to,
            origin=origin,
            status=MessageStatus.QUEUED if reachable else MessageStatus.KEPT,
            text=storable(text),
            wire_id=secrets.token_hex(ID_BYTES),
            verified=asked is None or asked.verified,
            automatic=origin is Origin.STRANGER,
            peer_url=peer_url,
            answers=asked.id if asked else None,
            round=round_,
            next_at=now,
        )
        message = self._mail.add(message)
        self._core.process.nudge()
        return message


class Delivery:
    """Signs and posts what is queued. Each message's row holds its tries, and orders the queue."""

    def __init__(self, core: Core, wallet: Wallet) -> None:
        self._core = core
        self._wallet = wallet
        self._mail = Mail(core.database, core.clock)

    async def deliver(self) -> float | None:
        """Try all that is due, and say when the next is."""
        while self._core.switch.position is Control.ACTIVE:
            queued = self._mail.next_to_send(_AT_ONCE)
            due = [message for message in queued if message.next_at <= self._core.clock.now()]
            if not due:
                return queued[0].next_at if queued else None
            await asyncio.gather(*map(self._try, due))
        return None

    async def _try(self, message: StoredMessage) -> None:
        now = self._core.clock.now()
        # Its recipient's memory against replays must outlast the last try.
        if now > message.at + DAY:
            return self._give_up(message, f"It was not taken in a day. {message.remark}".strip())
        try:
            reply = await self._post(message)
        except AutomatonError as error:
            return self._postpone(message, str(error))
        except sqlite3.Error:
            raise
        except Exception as error:
            # A stranger may have chosen the server, which must not be able to end the process.
            return self._postpone(message, f"Sending failed ({type(error).__name__}).")
        if reply.ok or reply.status == _ALREADY_THERE:
            self._mail.change(
                message, status=MessageStatus.DELIVERED, tries=message.tries + 1, remark=""
            )
        elif reply.status >= 500 or reply.status in _WORTH_ANOTHER_TRY:
            self._postpone(message, describe_refusal(reply))
        else:
            self._give_up(message, describe_refusal(reply))
        return None

    async def _post(self, message: StoredMessage) -> HttpResponse:
        settings, asked = self._core.settings, self._mail.get(message.answers)
        if (url := message.peer_url or MESSAGES.of(settings).relay_url) is None:
            raise AutomatonError("`messages.relay_url` is no longer set.")
        asked_id = asked.wire_id if asked else None
        own_url = self._own_url(message)
        body = MessageBody(message.text, message.wire_id, asked_id, message.automatic, own_url)
        statement = SendStatement(message.peer, body.content, stamp(self._core.clock.now()))
        fields = {
            "from": self._wallet.connect().address.lower(),
            "to": message.peer.lower(),
            "content": statement.content,
            "signed_at": statement.signed_at,
            "signature": self._wallet.sign(statement),
        }
        if asked and asked.relay_id:
            fields["reply_to"] = asked.relay_id
        request = HttpRequest.posting(url + PATH, fields, timeout_seconds=TIMEOUT_SECONDS)
        guard = settings.guard_for_dealings if message.peer_url else None
        return await self._wallet.http.send(request, guard)

    def _own_url(self, message: StoredMessage) -> str | None:
        """Give this agent's URL, if the recipient can reach it."""
        location = Location(self._core)
        return (
            location.url if message.peer_url and is_local(message.peer_url) else location.public_url
        )

    def _postpone(self, message: StoredMessage, why: str) -> None:
        wait = backoff(message.tries + 1, first=_FIRST_WAIT_SECONDS, longest=HOUR, factor=4)
        self._mail.change(
            message, tries=message.tries + 1, next_at=self._core.clock.now() + wait, remark=why
        )

    def _give_up(self, message: StoredMessage, why: str) -> None:
        core, inbox_id = self._core, None
        with core.database.transaction():
            if 1 <= message.round <= MOST_ROUNDS:
                news = (
                    f"Your message {excerpt(message.text, 100)!r} did not reach {message.peer}. "
                    f"{why} list_messages shows how any others fared."
                )
                inbox_id = core.inbox.post(Reason.NEWS, news, slot="undelivered message")
            self._mail.change(message, status=MessageStatus.FAILED, remark=why, inbox_id=inbox_id)
        core.process.nudge()
