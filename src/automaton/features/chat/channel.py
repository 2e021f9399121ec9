"""Defines what the agent needs of a chat app, and makes the HTTP calls of every app."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.http import Http, HttpRequest, HttpResponse
from automaton.core.text import excerpt
from automaton.features.chat.formatting import Span

Json = dict[str, Any]

POLL_SECONDS = 30
FILE_SECONDS = 300
_MOST_TRIES = 4
_LONGEST_WAIT_SECONDS = 30


class ChatRefusalError(AutomatonError):
    """Says that the app will never take this request as it is."""


class ChatSetupError(AutomatonError):
    """Says that only the owner can mend the connection. It holds no word of the server's."""


class ChatOutageError(OutageError):
    def __init__(self, text: str, wait_seconds: float = 0) -> None:
        super().__init__(text)
        self.wait_seconds = wait_seconds


@dataclass(frozen=True)
class Bot:
    """Says how to reach the agent's own account in a chat app."""

    url: str
    token: str = field(repr=False)


@dataclass(frozen=True)
class ChatFile:
    reference: str
    """What the app needs to hand it over."""
    name: str
    size: int = 0


@dataclass(frozen=True)
class Press:
    approve: bool
    key: str | None = None
    """That of the `Outgoing` whose button it claims to be, where a button can carry data."""
    message: str | None = None
    """Or else the id of the message that it reacts to."""
    receipt: str = ""
    """What the app needs to be told that it arrived."""


@dataclass(frozen=True)
class Incoming:
    """Holds one message or press from a private chat, whoever sent it."""

    id: str
    """The same each time that the app delivers it."""
    sender: str
    room: str
    text: str = ""
    """Only the sender's own words."""
    quoted: str = ""
    """What they forwarded or quoted."""
    files: tuple[ChatFile, ...] = ()
    album: str | None = None
    """Shared by messages that were sent as one."""
    press: Press | None = None
    unreadable: str | None = None
    """Why it cannot be read, in words for the sender."""


@dataclass(frozen=True)
class Arrivals:
    events: list[Incoming]
    cursor: str | None = None
    """Where to go on after a restart. It is stored together with the events."""
    more: bool = False
    """Whether the app is known to hold others, among which a stop may wait."""


@dataclass(frozen=True)
class Outgoing:
    key: str
    """Random, and the same at each try."""
    spans: list[Span]
    quiet: bool = False
    buttons: tuple[bool, ...] = ()
    """True for one that approves, False for one that denies."""


class ChatChannel(ABC):
    """Speaks to one app, by outgoing connections only. It decides nothing about who is who."""

    title: ClassVar[str]
    token_variable: ClassVar[str]
    prefix: ClassVar[str] = "/"
    """What the owner is told to start a command with. A slash always works too."""
    most_bytes_in: ClassVar[int]
    most_bytes_out: ClassVar[int]
    knows_repeats: ClassVar[bool] = False
    """Whether it shows a message once, however often the same key is sent."""
    slack_seconds: ClassVar[float] = 15
    """How late an answer may be. A poll that has silently died is given up after that."""

    def __init__(self, http: Http, clock: Clock, bot: Bot) -> None:
        self._http = http
        self._clock = clock
        self._bot = bot

    @abstractmethod
    async def identify(self) -> str:
        """Give the name of the token's account."""

    @abstractmethod
    async def receive(self, room: str | None, cursor: str | None, seconds: int) -> Arrivals:
        """Wait so long for events, oldest first. Store them before asking again."""

    @abstractmethod
    async def download(self, attachment: ChatFile) -> bytes: ...

    @abstractmethod
    async def send(self, room: str, message: Outgoing) -> str:
        """Send a text, and give its id."""

    @abstractmethod
    async def send_file(self, room: str, message: Outgoing, name: str, content: bytes) -> None: ...

    @abstractmethod
    async def show_typing(self, room: str, own_name: str, *, typing: bool) -> None:
        """Show for five seconds that the agent works, or end that."""

    def forget_unstored(self) -> None:  # noqa: B027
        """Have the last events delivered again, since they could not be stored."""

    async def acknowledge(self, press: Press) -> None:  # noqa: B027
        """Tell the app that a press has arrived."""

    async def add_buttons(self, room: str, message: Outgoing, message_id: str) -> None:  # noqa: B027
        """Add the buttons of a message that was just sent, if it could not carry them."""

    async def remove_buttons(self, room: str, message_id: str) -> None:  # noqa: B027
        """Take the buttons off a message, where the app can."""

    @abstractmethod
    def _complaint(self, reply: HttpResponse) -> tuple[object, float]:
        """Read from a failed reply its reason, and the seconds that it asks to wait."""

    def _setup_problem(self, status: int) -> str | None:
        """Say what the owner must mend, if this status means that."""
        return f"{self.title} does not take the token." if status == 401 else None

    async def _request(self, request: HttpRequest) -> HttpResponse:
        """Send a request, again after a short rate limit, and raise unless it succeeds."""
        for tries_left in reversed(range(_MOST_TRIES)):
            if (reply := await self._http.send(request)).ok:
                return reply
            with self._reading():
                reason, wait = self._complaint(reply)
            if reply.status != 429 or wait > _LONGEST_WAIT_SECONDS or not tries_left:
                break
            await self._clock.sleep(max(wait, 0.1))
        if problem := self._setup_problem(reply.status):
            raise ChatSetupError(problem)
        said = excerpt(str(reason or "no reason").replace(self._bot.token, "[secret]"), 200)
        text = f"{self.title} answered {reply.status} ({said})."
        # A proxy's error page says nothing about the request.
        if reply.status == 413 or (reason and reply.status in (400, 404)):
            raise ChatRefusalError(text)
        raise ChatOutageError(text, wait)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Treat a reply that has not the documented shape as an outage, such as a hotel's page."""
        try:
            yield
        except (AttributeError, LookupError, TypeError, ValueError):
            raise ChatOutageError(f"The answer is not that of a {self.title} server.") from None


def forwarded_file(attachment: ChatFile) -> tuple[ChatFile, str]:
    """Rename a stranger's file, since a name is text too. Returns a line with the old name."""
    suffix = attachment.name.rpartition(".")[2]
    plain = suffix.isascii() and suffix.isalnum() and len(suffix) <= 5
    name = f"forwarded.{suffix}" if plain else "forwarded"
    return ChatFile(attachment.reference, name, attachment.size), f"File: {attachment.name}"
