"""Collects messages from the relay that the owner named, if any."""

import json
import logging
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.http import Request, Response
from automaton.core.text import excerpt, json_object, storable
from automaton.social.messages.intake import Intake
from automaton.social.messages.wire import PATH, Envelope, stamp
from automaton.wallet.connection import Wallet
from automaton.wallet.statements import Polling

log = logging.getLogger(__name__)

# Every second tick, however early or late that comes. Each poll is a line in the audit log.
_GAP_SECONDS = 1.5 * MINUTE
_PAGE = 50
_MOST_PAGES = 10
_TIMEOUT_SECONDS = 10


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
        core, url = self._core, self._core.settings.messages.relay_url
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
            Request.posting(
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


def _page(reply: Response) -> dict[str, Any]:
    """JavaScript can write half of a surrogate pair, for which a strict parser refuses it all."""
    with suppress(ValueError, RecursionError):
        return json_object(storable(json.dumps(json.loads(reply.body), ensure_ascii=False)))
    return {}


def complaint(reply: Response) -> str:
    return f"HTTP {reply.status} {excerpt(str(reply.json_object().get('error', '')), 200)}".strip()
