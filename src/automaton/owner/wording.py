"""Phrases that the command line and the dashboard share."""

import time

from automaton.core.clock import span
from automaton.core.control import Control
from automaton.owner.views import State, Status


def runway(days: float | None) -> str:
    return "unlimited" if days is None else f"{days:,.1f} days"


def state_remark(control: Control, *, running: bool) -> str:
    if control is not Control.ACTIVE:
        return f" ({control})"
    return "" if running else " (not running)"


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


def purse_label(account: str) -> str:
    side, name, *network = account.split(":")
    owed = {"upkeep": "upkeep owed"}.get(name, f"owed to {name}")
    return " on ".join([name if side == "assets" else owed, *network])
