"""Reads the agent's past a page at a time, at a cost that does not grow with its age."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Protocol, TypeVar

from automaton.agent.journal import Journal, Turn
from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.database import NEWEST
from automaton.core.errors import AutomatonError
from automaton.core.notices import Notice, NoticeKind

PAGE_SIZE = 25
# A job that reaches a brake asks whether to go on.
_ANSWERS = (NoticeKind.MESSAGE, NoticeKind.BRAKE)


class _Numbered(Protocol):
    @property
    def id(self) -> int: ...


T = TypeVar("T", bound=_Numbered)


@dataclass(frozen=True)
class RowPage(Generic[T]):
    rows: list[T]
    """Newest first."""
    older: int | None
    """The `before` of the next page, if there is one."""


@dataclass(frozen=True)
class ChatLine:
    id: int
    """Of the owner's message, or of the agent's notice."""
    at: datetime
    kind: NoticeKind | None
    """None for the owner's."""
    text: str
    unread: bool = False


@dataclass(frozen=True)
class ChatHistory:
    lines: list[ChatLine]
    """Oldest first."""
    older: tuple[int, int] | None
    """The `said` and `heard` of the page before, if there is one."""


def page_of(latest: Callable[[int], Sequence[T]]) -> RowPage[T]:
    """Read one page with `latest`, which gives at most so many rows, oldest first."""
    found = latest(PAGE_SIZE + 1)[::-1]
    return RowPage(list(found[:PAGE_SIZE]), found[PAGE_SIZE - 1].id if found[PAGE_SIZE:] else None)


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
    messages = core.inbox.from_owner(PAGE_SIZE + 1, before=said)
    replies = [
        n for kind in _ANSWERS for n in core.notices.latest(PAGE_SIZE + 1, kind, before=heard)
    ]
    own = [
        ChatLine(m.id, utc(m.due_at), None, m.text, not core.inbox.wake_of(m.id)) for m in messages
    ]
    its = [ChatLine(n.id, n.at, n.kind, n.text) for n in sorted(replies, key=lambda n: n.id)]
    lines: list[ChatLine] = []
    # Each side stays in its own order, even where the clock was set back.
    while (own or its) and len(lines) < PAGE_SIZE:
        if own and (not its or own[-1].at > its[-1].at):
            lines.append(own.pop())
            said = lines[-1].id
        else:
            lines.append(its.pop())
            heard = lines[-1].id
    return ChatHistory(lines[::-1], (said, heard) if own or its else None)
