"""What may be sent, and by which way. The courier does the sending."""

import re
import secrets
from urllib.parse import urlsplit

from automaton.core.base import Core
from automaton.core.clock import HOUR
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import Address
from automaton.core.proxies import proxy_for
from automaton.core.settings import MOST_MESSAGE_CHARACTERS
from automaton.core.text import Origin, storable
from automaton.features.messages import MESSAGES
from automaton.features.messages.mail import Mail, MessageStatus, StoredMessage
from automaton.features.messages.wire import ID_BYTES
from automaton.money.bank import Bank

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
# After these a reply wakes nobody, so two agents cannot keep each other talking.
MOST_ROUNDS = 5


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
        door: str | None,
        reply_to: int | None,
        wake: int | None,
    ) -> StoredMessage:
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
            guard = self._core.settings.guard_for_dealings
            proxy = proxy_for(url.scheme, url.hostname or "", url.port)
            await guard.resolve(url.hostname or "", url.port or 0, proxied=proxy is not None)
        # Whoever wrote at the door can fetch the answer there.
        elif not MESSAGES.of(self._core.settings).relay_url and not (asked and asked.token):
            raise AutomatonError(
                f"No way to {to} is known. Give the URL of its shop, or have "
                "`messages.relay_url` set."
            )
        origin, round_ = (Origin.OWNER, 0) if wake is None else (Origin.SELF, self._round(wake))
        return self._queue(to, text, origin, door, asked, round_)

    def answer(self, asked: StoredMessage, text: str) -> None:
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
        return 1 + max((self._mail.round_of(message.id) for message in read), default=0)

    def _queue(
        self,
        to: Address,
        text: str,
        origin: Origin,
        door: str | None,
        asked: StoredMessage | None,
        round_: int,
    ) -> StoredMessage:
        now = self._core.clock.now()
        has_way = door or MESSAGES.of(self._core.settings).relay_url
        piece = StoredMessage(
            at=now,
            incoming=False,
            peer=to,
            origin=origin,
            status=MessageStatus.QUEUED if has_way else MessageStatus.KEPT,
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
