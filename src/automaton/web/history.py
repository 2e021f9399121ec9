"""The agent's past, in pieces whose cost does not grow with its age."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Protocol, TypeVar

from automaton.agent.journal import Journal, Turn
from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE, utc
from automaton.core.database import NEWEST
from automaton.core.errors import AutomatonError
from automaton.core.notices import Notice, NoticeKind
from automaton.core.usd import Usd
from automaton.money.funds import Funds

PAGE_SIZE = 25
_SAMPLES = 96
# A job that reaches a brake asks whether to go on.
_ANSWERS = (NoticeKind.MESSAGE, NoticeKind.BRAKE)


class _Numbered(Protocol):
    @property
    def id(self) -> int: ...


T = TypeVar("T", bound=_Numbered)


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: list[T]
    """Newest first."""
    older: int | None
    """The `before` of the next page, if there is one."""


@dataclass(frozen=True)
class Sample:
    at: datetime
    balance: Usd


@dataclass(frozen=True)
class Line:
    id: int
    """Of the owner's message, or of the agent's notice."""
    at: datetime
    kind: NoticeKind | None
    """None for the owner's."""
    text: str
    unread: bool = False


@dataclass(frozen=True)
class ChatHistory:
    lines: list[Line]
    """Oldest first."""
    older: tuple[int, int] | None
    """The `said` and `heard` of the page before, if there is one."""


def page_of(latest: Callable[[int], Sequence[T]]) -> Page[T]:
    """`latest` gives at most so many rows, oldest first."""
    found = latest(PAGE_SIZE + 1)[::-1]
    return Page(list(found[:PAGE_SIZE]), found[PAGE_SIZE - 1].id if found[PAGE_SIZE:] else None)


def turn(core: Core, number: int) -> Turn:
    found = Journal(core.database, core.clock).latest_turns(1, before=number + 1)
    if not found or found[0].id != number:
        raise AutomatonError(f"There is no turn {number}.")
    return found[0]


def unanswered_brake(core: Core) -> Notice | None:
    """Of a job of the owner's that was cut short, until they write again."""
    for brake in core.notices.latest(1, NoticeKind.BRAKE):
        for message in core.inbox.from_owner(1, before=NEWEST):
            if brake.wake and brake.wake == core.inbox.wake_of(message.id):
                return brake
    return None


def balances(core: Core, days: float | None) -> list[Sample]:
    """At even steps up to now, from so many days ago or else from the first entry."""
    funds, now = Funds(core), core.clock.now()
    opened_at = funds.books.opened_at() or now
    start = opened_at if days is None else max(opened_at, now - days * DAY)
    seconds = max(now - start, MINUTE)
    moments = (now - seconds * step / _SAMPLES for step in range(_SAMPLES, 0, -1))
    # The first entry counts from the start, so that a newborn's line does not rise from nothing.
    past = [Sample(utc(at), funds.balance(max(at, opened_at + 0.001))) for at in moments]
    return [*past, Sample(utc(now), funds.balance())]


def conversation(core: Core, *, said: int, heard: int) -> ChatHistory:
    """The owner's messages before the one numbered `said`, and the agent's before `heard`."""
    messages = core.inbox.from_owner(PAGE_SIZE + 1, before=said)
    replies = [
        n for kind in _ANSWERS for n in core.notices.latest(PAGE_SIZE + 1, kind, before=heard)
    ]
    own = [Line(m.id, utc(m.due_at), None, m.text, not core.inbox.wake_of(m.id)) for m in messages]
    its = [Line(n.id, n.at, n.kind, n.text) for n in sorted(replies, key=lambda n: n.id)]
    lines: list[Line] = []
    # Each side stays in its own order, even where the clock was set back.
    while (own or its) and len(lines) < PAGE_SIZE:
        if own and (not its or own[-1].at > its[-1].at):
            lines.append(own.pop())
            said = lines[-1].id
        else:
            lines.append(its.pop())
            heard = lines[-1].id
    return ChatHistory(lines[::-1], (said, heard) if own or its else None)
