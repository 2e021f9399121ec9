"""What relatives write to each other. A letter is delivered at least once, and opened once."""

import secrets
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.clock_jumps import safe_now

ROOT = "root"
"""Its id. A descendant's is its name and a random ending."""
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


class Wire(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Words(Wire):
    kind: Literal["words"] = "words"
    text: str


class News(Wire):
    """From the runtime, about a child."""

    kind: Literal["news"] = "news"
    child: str
    text: str


class Allowance(Wire):
    """Already debited from its sender."""

    kind: Literal["allowance"] = "allowance"
    micros: int = Field(ge=0)
    returned: bool = False
    debt_micros: int = Field(0, ge=0)
    """What the sender owed the owner, out of the USDC that it is about to return."""


class Spawn(Wire):
    kind: Literal["spawn"] = "spawn"
    child: str
    name: str
    genesis: str


class SwitchRequest(Wire):
    """A parent's word about its child."""

    kind: Literal["order"] = "order"
    child: str
    what: Literal["funded", "stop", "start", "clean_up"]
    reason: str = ""


class Permit(Wire):
    """To the root a request, and from it the answer."""

    kind: Literal["permit"] = "permit"
    micros: int = Field(gt=0)
    asked_at: float
    answers: str | None = None
    """The id of the letter that asked."""
    refusal: str | None = None


Body = Words | News | Allowance | Spawn | SwitchRequest | Permit


class FamilyMessage(Wire):
    id: str
    sender: str
    recipient: str
    body: Annotated[Body, Field(discriminator="kind")]


class FamilyOutbox:
    """A descendant's holds what it wrote. The root's holds all that is on its way."""

    def __init__(self, core: Core) -> None:
        core.database.migrate("letters", _MIGRATIONS)
        self._database = core.database
        self._clock = core.clock

    def post(self, sender: str, recipient: str, body: Body) -> str:
        letter = FamilyMessage(
            id=secrets.token_hex(16), sender=sender, recipient=recipient, body=body
        )
        self.put(letter)
        return letter.id

    def put(self, letter: FamilyMessage) -> None:
        self._database.insert(
            "letters", id=letter.id, recipient=letter.recipient, letter=letter.model_dump_json()
        )

    def waiting(self, recipient: str | None = None) -> list[FamilyMessage]:
        condition, values = ("recipient = ?", [recipient]) if recipient else ("true", [])
        sql = f"SELECT letter FROM letters WHERE {condition} ORDER BY rowid LIMIT {_MOST_AT_ONCE}"
        return [
            FamilyMessage.model_validate_json(row[0]) for row in self._database.rows(sql, *values)
        ]

    def full(self, recipient: str) -> bool:
        return len(self.waiting(recipient)) >= _MOST_AT_ONCE

    def remove(self, *letter_ids: str) -> None:
        for letter_id in letter_ids:
            self._database.run("DELETE FROM letters WHERE id = ?", letter_id)

    def first_sight(self, letter: FamilyMessage) -> bool:
        """Call it in the transaction that acts on the letter."""
        now = self._clock.now()
        before = safe_now(self._database, self._clock) - _REMEMBERED_SECONDS
        self._database.run("DELETE FROM letters_seen WHERE at < ?", before)
        sql = "INSERT OR IGNORE INTO letters_seen VALUES (?, ?)"
        return bool(self._database.run(sql, letter.id, now).rowcount)
