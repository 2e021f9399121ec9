"""Phrases that several commands show."""

import time

from automaton.core.clock import span
from automaton.core.control import Control
from automaton.core.notices import Notice
from automaton.owner.views import State, Status
from automaton.treasury.tiers import Tier

STYLES = {
    Tier.HIGH: "bold green",
    Tier.NORMAL: "green",
    Tier.LOW_COMPUTE: "yellow",
    Tier.CRITICAL: "red",
    Tier.DEAD: "bold red",
}


def runway(days: float | None) -> str:
    return "unlimited" if days is None else f"{days:,.1f} days"


def next_wake(status: Status) -> str:
    if status.control is not Control.ACTIVE:
        return "never" if status.control is Control.RETIRED else "when resumed"
    if status.state is State.DEAD:
        return "when funded"
    if status.state is State.SETUP:
        return "at `automaton run`"
    if status.state in (State.WAKING, State.RUNNING, State.LOW_COMPUTE):
        return "now"
    if status.next_wake_at is None:
        return "when something happens"
    seconds = status.next_wake_at.timestamp() - time.time()
    return f"in {span(seconds)}" if seconds >= 1 else "now"


def notice_line(notice: Notice) -> str:
    return f"{notice.at:%Y-%m-%d %H:%M:%S} {notice.kind}: " + notice.text.replace("\n", "\n    ")
