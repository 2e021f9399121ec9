"""Keeps what any agent knows of its family, and sends and receives its messages."""

import secrets
import sqlite3
from contextlib import suppress
from functools import cached_property

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.clock_jumps import safe_now
from automaton.core.fields import Address
from automaton.core.inbox import Reason
from automaton.core.text import Origin
from automaton.core.usd import ZERO, Usd
from automaton.features.children.permits import Permits
from automaton.features.children.protocol import (
    ROOT,
    AllowanceTransfer,
    Body,
    ChildNews,
    ChildStage,
    Descendant,
    Descent,
    FamilyMessage,
    Permit,
    TextMessage,
)
from automaton.features.children.registry import ADOPTED, FamilyRegistry
from automaton.money import bookings
from automaton.money.gate import Gate
from automaton.money.guards import Relatives
from automaton.money.insiders import INSIDERS, Insider
from automaton.money.report import ChildProfits
from automaton.runtime.hooks import BEFORE_REPORT

_MOST_AT_ONCE = 100
_REMEMBERED_SECONDS = 365 * DAY
_MIGRATIONS = [
    """
    CREATE TABLE letters (id TEXT PRIMARY KEY, recipient TEXT NOT NULL, letter TEXT NOT NULL);
    CREATE INDEX letters_by_recipient ON letters (recipient);
    CREATE TABLE letters_seen (id TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID;
    CREATE INDEX letters_seen_by_time ON letters_seen (at);
    """
]


def news_slot(child: str) -> str:
    """Name the inbox's slot for a child, in which only its latest news waits."""
    return f"child:{child}"


class FamilyOutbox:
    """Holds messages until a sync confirms them: a descendant's own, or those the root relays."""

    def __init__(self, core: Core) -> None:
        core.database.migrate("letters", _MIGRATIONS)
        self._database = core.database
        self._clock = core.clock

    def put(self, message: FamilyMessage) -> None:
        self._database.insert(
            "letters", id=message.id, recipient=message.recipient, letter=message.model_dump_json()
        )

    def waiting(self, recipient: str | None = None) -> list[FamilyMessage]:
        condition, values = ("recipient = ?", [recipient]) if recipient else ("true", [])
        sql = f"SELECT letter FROM letters WHERE {condition} ORDER BY rowid LIMIT {_MOST_AT_ONCE}"
        rows = self._database.rows(sql, *values)
        return [FamilyMessage.model_validate_json(row[0]) for row in rows]

    def holds(self, message_id: str) -> bool:
        return bool(self._database.row("SELECT 1 FROM letters WHERE id = ?", message_id))

    def is_full(self, recipient: str) -> bool:
        return len(self.waiting(recipient)) >= _MOST_AT_ONCE

    def remove(self, *message_ids: str) -> None:
        for message_id in message_ids:
            self._database.run("DELETE FROM letters WHERE id = ?", message_id)

    def mark_seen(self, message: FamilyMessage) -> bool:
        """Record an arrival, and say whether it is the first. Act on it in the same transaction."""
        before = safe_now(self._database, self._clock) - _REMEMBERED_SECONDS
        self._database.run("DELETE FROM letters_seen WHERE at < ?", before)
        sql = "INSERT OR IGNORE INTO letters_seen VALUES (?, ?)"
        return bool(self._database.run(sql, message.id, self._clock.now()).rowcount)


class FamilyView:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.outbox = FamilyOutbox(core)
        self.descent = Descent.of(core)
        self.id = self.descent.id if self.descent else ROOT

    @cached_property
    def registry(self) -> FamilyRegistry:
        """Open the registry, which is empty below the root."""
        return FamilyRegistry(self.core)

    def descendants(self) -> list[Descendant]:
        """List them depth first. Below the root, they are as of the last sync."""
        if self.descent is None:
            return [member.as_descendant for member in self.registry.listed()]
        stored = self.core.database.recall("descendants") or []
        return [Descendant.model_validate(each) for each in stored]

    def living(self) -> list[Descendant]:
        gone = ChildStage.CLEANED_UP
        return [d for d in self.descendants() if d.stage is not gone and d.host != ADOPTED]

    def children(self) -> list[Descendant]:
        """List those that count against the limit."""
        return [each for each in self.living() if each.parent == self.id]

    def keep_descendants(self, descendants: list[Descendant]) -> None:
        known = [each.model_dump(mode="json") for each in descendants]
        if known != (self.core.database.recall("descendants") or []):
            self.core.database.keep("descendants", known)
        self.update_relatives()

    def keep_wallets(self, addresses: list[Address]) -> None:
        if addresses != (self.core.database.recall("family_wallets") or []):
            self.core.database.keep("family_wallets", addresses)

    def update_relatives(self) -> None:
        """Tell the gate which addresses are relatives', and which of them may be funded."""
        fundable = [c.address for c in self.children() if c.address and not c.leaving]
        everyone = [d.address for d in self.descendants() if d.address and d.host != ADOPTED]
        parent = self.descent.parent_address if self.descent else None
        Relatives(parent, [*fundable], [*everyone]).keep_in(self.core.database)
        self.note_profits()

    def note_profits(self) -> None:
        """Count each child's latest figures, which include its descendants', in this agent's."""
        profits = ChildProfits(self.core.database, self.core.clock)
        for each in self.descendants():
            if each.parent == self.id and (figures := each.figures):
                profits.note(each.id, figures.profit, figures.play_profit or ZERO)

    def send(self, recipient: str, body: Body, *, sender: str | None = None) -> str:
        """Send a message, and return its id. Only the root may name another `sender`."""
        message = FamilyMessage(
            id=secrets.token_hex(16), sender=sender or self.id, recipient=recipient, body=body
        )
        self.route(message)
        return message.id

    def route(self, message: FamilyMessage) -> None:
        """Queue a message for the next sync."""
        self.outbox.put(message)

    def receive(self, message: FamilyMessage) -> None:
        """Act on a message for this agent. Call it in the transaction that marks it seen."""
        core = self.core
        match message.body:
            case TextMessage(text=text):
                text = f"{self._describe_sender(message.sender)} writes:\n{text}"
                core.inbox.post(Reason.MESSAGE, text, origin=Origin.KIN)
            case ChildNews(child=child, text=text):
                core.inbox.post(Reason.NEWS, text, slot=news_slot(child))
            case AllowanceTransfer() as transfer:
                self._credit(message, transfer)
            case Permit() as answer:
                Permits(core.database, core.clock).receive(answer)

    def _credit(self, message: FamilyMessage, transfer: AllowanceTransfer) -> None:
        gate = Gate(self.core)
        with gate.survival.reviewing():
            bookings.receive_allowance(
                gate.funds,
                Usd(transfer.micros),
                Usd(transfer.debt_micros),
                returned=transfer.returned,
                sender=message.sender,
                reference=f"letter:{message.id}",
            )

    def _describe_sender(self, sender: str) -> str:
        if self.descent and sender == self.descent.parent:
            return f"Your parent {self.descent.parent_name}"
        return f"Your child {next((d.name for d in self.descendants() if d.id == sender), sender)}"


@INSIDERS
def family_wallets(core: Core) -> dict[str, Insider]:
    view = FamilyView(core)
    others = core.database.recall("family_wallets") or []
    parent = [view.descent.parent_address] if view.descent else []
    below = {each.address: Insider.DESCENDANT for each in view.descendants() if each.address}
    return dict.fromkeys([*others, *parent], Insider.RELATIVE) | below


@BEFORE_REPORT
def note_profits(core: Core) -> None:
    """Book the children's figures. A family that has not run since an upgrade has not yet."""
    with suppress(sqlite3.OperationalError):
        FamilyView(core).note_profits()
