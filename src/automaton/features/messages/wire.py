"""Defines a message as it travels: the envelope of Conway's relay, around a body of our own.

The envelope's signature covers only recipient, content and time, and a relay keeps no other field.
So all else that must be believed is a last line of the content.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from pydantic import (
    AfterValidator,
    AliasChoices,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)

from automaton.core.clock import utc
from automaton.core.errors import InputError
from automaton.core.fields import EthereumAddress, Url, checking_input, first_problem
from automaton.core.text import excerpt
from automaton.money.signing import SendStatement, signed_by, text_digest

if TYPE_CHECKING:
    from automaton.core.http import HttpResponse

PATH = "/v1/messages"
ID_BYTES = 16
TIMEOUT_SECONDS = 10
_MOST_URL_CHARACTERS = 200
_LAST_LINE = re.compile(
    r"-- automaton id=(?P<id>[0-9a-f]{32})(?: re=(?P<re>[0-9a-f]{32}))?"
    r"(?P<auto> auto)?(?: door=(?P<door>\S+))?"
)


def _base_url(url: str) -> str:
    """Refuse a URL with a query, so that whoever names it cannot choose the end of the path."""
    if len(url) > _MOST_URL_CHARACTERS or not re.fullmatch(r"[^\s?]+", url):
        raise InputError(
            f"Give the agent's URL with no query or space, in {_MOST_URL_CHARACTERS} characters."
        )
    return url.removesuffix(PATH)


PeerUrl = Annotated[Url, AfterValidator(_base_url)]
_PEER_URL = TypeAdapter[str](PeerUrl)
_MOMENT = TypeAdapter(AwareDatetime)


def parse_peer_url(typed: str) -> str:
    with checking_input():
        return _PEER_URL.validate_python(typed)


def stamp(moment: float) -> str:
    return utc(moment).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def describe_refusal(reply: "HttpResponse") -> str:
    return f"HTTP {reply.status} {excerpt(str(reply.json_object().get('error', '')), 200)}".strip()


@dataclass(frozen=True)
class MessageBody:
    text: str
    id: str
    """The same at every try, although each is signed afresh."""
    re: str | None = None
    automatic: bool = False
    """Written in a stranger's conversation. It is never answered, and has no authority."""
    sender_url: str | None = None
    """Where its sender takes messages."""

    @property
    def content(self) -> str:
        marks = [
            f" re={self.re}" if self.re else "",
            " auto" if self.automatic else "",
            f" door={self.sender_url}" if self.sender_url else "",
        ]
        return f"{self.text}\n\n-- automaton id={self.id}{''.join(marks)}"


class Envelope(BaseModel):
    """Reads both spellings, since a relay hands out in camel case what it took in snake case."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    sender: EthereumAddress = Field(validation_alias="from")
    to: EthereumAddress
    content: str = Field(min_length=1)
    signed_at: str = Field(max_length=40, validation_alias=AliasChoices("signed_at", "signedAt"))
    signature: str | None = None

    @classmethod
    def read(cls, fields: object) -> "Envelope":
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(f"That is not a message. {first_problem(error)}") from None

    @property
    def moment(self) -> float:
        try:
            return _MOMENT.validate_python(self.signed_at).timestamp()
        except ValidationError:
            raise InputError("Write signed_at as in 2026-01-01T00:00:00.000Z.") from None

    @property
    def is_genuine(self) -> bool:
        return signed_by(self.sender, self._digest, self.signature or "")

    @property
    def body(self) -> MessageBody:
        if self._spells_other_text():
            raise InputError("The content is other text in hexadecimal. Put a word before it.")
        text, _, last_line = self.content.rpartition("\n\n")
        if (marks := _LAST_LINE.fullmatch(last_line)) is None:
            return MessageBody(self.content, self._digest[:ID_BYTES].hex())
        url = marks["door"] and parse_peer_url(marks["door"])
        return MessageBody(text, marks["id"], marks["re"], bool(marks["auto"]), url)

    @property
    def _statement(self) -> SendStatement:
        return SendStatement(self.to, self.content, self.signed_at)

    @property
    def _digest(self) -> bytes:
        return text_digest(self._statement.text)

    def _spells_other_text(self) -> bool:
        """Detect a text in hexadecimal, which fits the same signature and hides the last line."""
        with suppress(UnicodeDecodeError):
            return self._statement.hashed.decode() != self.content
        return False
