"""Pauses, stops and resumes an agent and all below it. None of that passes through the model."""

import signal
import sqlite3
import time
from contextlib import closing, suppress

from automaton.core.approvals import Approvals
from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.process import AgentProcess
from automaton.core.switch import Control, Switch
from automaton.models.faults import ModelBackoffs
from automaton.money.gate import Gate
from automaton.runtime.hooks import FAMILY_CONTROL

_GRACE_SECONDS = 8


def halt(
    home: Home,
    control: Control,
    clock: Clock | None = None,
    *,
    wait: bool = True,
    chat: str | None = None,
) -> Control:
    """Halt the agent and all below it for the owner, and return the position now in force.

    It needs neither the settings nor the database. A caller inside the agent's own process must
    not `wait`, which ends in killing that process. `chat` names the app that the order came from.
    """
    try:
        position = halt_one(home, control, clock, by_owner=True, wait=wait, chat=chat)
    finally:
        unreached = halt_descendants(home, control, clock)
    require_reached(f"The agent is {position}", unreached)
    return position


def halt_one(
    home: Home,
    control: Control,
    clock: Clock | None = None,
    *,
    by_owner: bool = False,
    wait: bool = True,
    chat: str | None = None,
) -> Control:
    """Halt this agent alone, and record that if the books allow it."""
    if not home.private.is_dir():
        home.require_agent()
    switch, process = Switch(home, clock or Clock()), AgentProcess(home)
    switch.engage(control, chat=chat)
    process.nudge()
    if wait and control.ends_process and not _ended(process):
        process.signal(signal.SIGKILL)
        if not _ended(process):
            raise AutomatonError("The agent is marked as stopped, but its process has not ended.")
    with suppress(AutomatonError, sqlite3.Error):
        core = Core(home, clock)
        with closing(core.database):
            for family in FAMILY_CONTROL:
                family.note_halt(core, control, by_owner=by_owner)
            core.audit.record("owner" if by_owner else "lineage", control)
    return switch.position


def halt_descendants(home: Home, control: Control, clock: Clock | None) -> list[str]:
    """Halt all below this agent, and say who could not be reached."""
    return [each for family in FAMILY_CONTROL for each in family.halt(home, control, clock)]


def resume(core: Core) -> None:
    """Resume the agent and all below it for the owner."""
    for family in FAMILY_CONTROL:
        family.require_free_to_resume(core)
    resume_one(core)
    require_reached(
        "The agent is resumed", [each for family in FAMILY_CONTROL for each in family.resume(core)]
    )


def resume_one(core: Core, *, by_owner: bool = True) -> None:
    if core.switch.position is Control.RETIRED:
        raise AutomatonError("The agent is retired for good. Create a new one with --home.")
    survival = Gate(core).survival
    with core.database.transaction():
        # Upkeep is read before and after, so that the pause itself is free.
        survival.review()
        core.audit.record("owner" if by_owner else "lineage", "resumed")
        ModelBackoffs(core).allow_retry()
        if since := core.switch.inactive_since:
            Approvals(core).extend(core.clock.now() - since)
        for family in FAMILY_CONTROL:
            family.note_resume(core)
    core.switch.release()
    survival.review()
    core.process.nudge()


def require_reached(done: str, unreached: list[str]) -> None:
    if problem := unreached_problem(done, unreached):
        raise AutomatonError(problem)


def unreached_problem(done: str, unreached: list[str]) -> str | None:
    """Tell the owner which of the family a command did not reach, if any."""
    if not unreached:
        return None
    lines = "".join(f"\n  {problem}" for problem in unreached)
    return (
        f"{done}, but not all of its family was reached. Run the command again once you have "
        f"mended this:{lines}"
    )


def _ended(process: AgentProcess) -> bool:
    deadline = time.monotonic() + _GRACE_SECONDS
    while process.running and time.monotonic() < deadline:
        time.sleep(0.02)
    return not process.running
