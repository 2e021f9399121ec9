"""What may be sent, and by which way. The courier does the sending."""

import secrets
from urllib.parse import urlsplit

from automaton.core.address import Address
from automaton.core.address_guard import Guard
from automaton.core.base import Core
from automaton.core.clock import HOUR
from automaton.core.errors import AutomatonError, InputError
from automaton.core.origin import Origin
from automaton.core.proxies import proxy_for
from automaton.core.settings import MOST_MESSAGE_CHARACTERS
from automaton.core.text import storable
from automaton.social.messages.mail import Mail, Piece, Status
from automaton.social.messages.pleas import is_plea
from automaton.social.messages.wire import ID_BYTES
from automaton.treasury.bank import Bank

MOST_SENT_HOURLY = 100
# After these a reply wakes nobody, so two agents cannot keep each other talking.
MOST_ROUNDS = 5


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
        door: str | None,
        reply_to: int | None,
        wake: int | None,
    ) -> Piece:
        """The agent's words in a `wake`, or with none the owner's."""
        self._require_sendable(to, text)
        if wake is not None:
            self._refuse_pleas(text)
        asked = self._mail.get(reply_to)
        if reply_to is not None and not (asked and asked.incoming and asked.peer == to):
            raise InputError(f"There is no message {reply_to} from {to} to reply to.")
        door = door or self._mail.door_of(to)
        if door:
            url = urlsplit(door)
            guard = Guard.for_dealings(self._core.settings)
            proxy = proxy_for(url.scheme, url.hostname or "", url.port)
            await guard.resolve(url.hostname or "", url.port or 0, proxied=proxy is not None)
        # Whoever wrote at the door can fetch the answer there.
        elif not self._core.settings.messages.relay_url and not (asked and asked.token):
            raise AutomatonError(
                f"No way to {to} is known. Give the URL of its shop, or have "
                "`messages.relay_url` set."
            )
        origin, round_ = (Origin.OWNER, 0) if wake is None else (Origin.SELF, self._round(wake))
        return self._queue(to, text, origin, door, asked, round_)

    def answer(self, asked: Piece, text: str) -> None:
        """With the words of a stranger's conversation."""
        self._refuse_pleas(text)
        text = text[:MOST_MESSAGE_CHARACTERS]
        self._queue(asked.peer, text, Origin.STRANGER, asked.door, asked, 0)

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
        if (tier := self._bank.treasury.funds.tier()).in_distress:
            raise AutomatonError(
                f"At tier {tier} no message goes to others. Tell your owner with distress_signal."
            )
        if is_plea(text):
            raise AutomatonError(
                "That reads as a plea for money. Those go only to your owner, by distress_signal."
            )

    def _round(self, wake: int) -> int:
        read = self._core.inbox.claimed_by(wake)
        return 1 + max((self._mail.round_of(message.id) for message in read), default=0)

    def _queue(
        self,
        to: Address,
        text: str,
        origin: Origin,
        door: str | None,
        asked: Piece | None,
        round_: int,
    ) -> Piece:
        now = self._core.clock.now()
        has_way = door or self._core.settings.messages.relay_url
        piece = Piece(
            at=now,
            incoming=False,
            peer=to,
            origin=origin,
            status=Status.QUEUED if has_way else Status.KEPT,
            text=storable(text),
            letter_id=secrets.token_hex(ID_BYTES),
            verified=asked is None or asked.verified,
            automatic=origin is Origin.STRANGER,
            door=door,
            answers=asked.id if asked else None,
            round=round_,
            next_at=now,
        )
        piece = self._mail.add(piece)
        self._core.process.nudge()
        return piece
