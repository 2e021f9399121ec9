"""Reads the agent's past a page at a time, at a cost that does not grow with its age."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Literal, Protocol, TypeVar

from automaton.agent.journal import Journal, Turn
from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.database import NEWEST
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Message, Reason
from automaton.core.notices import Notice, NoticeKind
from automaton.web.unread import Feed

PAGE_SIZE = 25


class _Numbered(Protocol):
    @property
    def id(self) -> int: ...


T = TypeVar("T")
Numbered = TypeVar("Numbered", bound=_Numbered)


@dataclass(frozen=True)
class RowPage(Generic[T]):
    rows: list[T]
    """Newest first, or best first."""
    older: int | None
    """The value of `cursor` for the next page, if there is one."""
    cursor: Literal["before", "skip"] = "before"


@dataclass(frozen=True)
class ChatLine:
    id: int
    """Of the owner's message, or of the agent's notice."""
    at: datetime
    kind: NoticeKind | None
    """None for the owner's."""
    text: str
    job: int | None
    unread: bool
    """By the other side."""
    files: Sequence[str] = ()
    """Paths in the workspace."""
    forwarded: str = ""
    """Someone else's words, which the owner passed on from a chat app."""


@dataclass(frozen=True)
class ChatHistory:
    lines: list[ChatLine]
    """Oldest first."""
    older: tuple[int, int] | None
    """The `said` and `heard` of the page before, if there is one."""


def page_of(latest: Callable[[int], Sequence[Numbered]]) -> RowPage[Numbered]:
    """Read one page with `latest`, which gives at most so many rows, oldest first."""
    found = latest(PAGE_SIZE + 1)[::-1]
    return RowPage(list(found[:PAGE_SIZE]), found[PAGE_SIZE - 1].id if found[PAGE_SIZE:] else None)


def ranked_page(best: Callable[[int], Sequence[T]], skip: int, size: int = 0) -> RowPage[T]:
    """Read one page of a list that is in no order of ids. `best` gives its first so many rows."""
    end = skip + (size or PAGE_SIZE)
    found = best(end + 1)
    return RowPage(list(found[skip:end]), end if found[end:] else None, "skip")


def turn(core: Core, number: int) -> Turn:
    found = Journal(core.database, core.clock).latest_turns(1, before=number + 1)
    if not found or found[0].id != number:
        raise AutomatonError(f"There is no turn {number}.")
    return found[0]


def unanswered_brake(core: Core) -> Notice | None:
    """Find the notice that cut the owner's job short, unless they have written since."""
    for brake in core.notices.latest(1, NoticeKind.BRAKE):
        for message in core.inbox.from_owner(1, before=NEWEST):
            if brake.wake and brake.wake == core.inbox.wake_of(message.id):
                return brake
    return None


def conversation(core: Core, *, said: int, heard: int) -> ChatHistory:
    """Interleave the owner's messages before number `said` with the agent's before `heard`."""
    own = core.inbox.from_owner(PAGE_SIZE + 1, before=said)
    its = latest_of(core, Feed.CHAT, PAGE_SIZE + 1, before=heard)
    journal, read_up_to = Journal(core.database, core.clock), Feed.CHAT.read_up_to(core)
    lines: list[ChatLine] = []
    # Each side stays in its own order, even where the clock was set back.
    while (own or its) and len(lines) < PAGE_SIZE:
        if own and (not its or utc(own[-1].due_at) > its[-1].at):
            lines.append(_own_line(core, own.pop()))
            said = lines[-1].id
        else:
            told = its.pop()
            job, heard, files = journal.job_of(told.wake), told.id, core.notices.files_of(told)
            text = _before_files(told.text, files)
            lines.append(ChatLine(heard, told.at, told.kind, text, job, heard > read_up_to, files))
    return ChatHistory(lines[::-1], (said, heard) if own or its else None)


def latest_of(core: Core, feed: Feed, most: int, *, before: int = NEWEST) -> list[Notice]:
    """List a feed's latest notices, oldest first."""
    found = (each for kind in feed.kinds for each in core.notices.latest(most, kind, before=before))
    return sorted(found, key=lambda notice: notice.id)[-most:]


def _own_line(core: Core, message: Message) -> ChatLine:
    files, unread = core.inbox.files_of(message), not core.inbox.wake_of(message.id)
    text = _before_files(message.text, files)
    beside = core.inbox.get(message.id + 1)  # The two are posted in one transaction.
    forwarded = beside.text if beside and beside.reason is Reason.FORWARD else ""
    # What `init` was told is due at moment zero, so that it comes first.
    at = message.due_at or core.database.recall("born_at") or core.clock.now()
    return ChatLine(message.id, utc(at), None, text, message.job, unread, files, forwarded)


def _before_files(text: str, files: Sequence[str]) -> str:
    """Leave out the last paragraph, which lists the files that the page shows as buttons."""
    return text.rpartition("\n\n")[0] if files else text
