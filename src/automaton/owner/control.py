"""Pause, stop and resume, for an agent and all below it. None passes through the model."""

from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.control import Control
from automaton.core.home import Home
from automaton.owner import descendants
from automaton.owner.switching import halt_one, resume_one


def halt(home: Home, control: Control, clock: Clock | None = None) -> Control:
    """Needs neither the settings nor the database. Returns the position now in force."""
    try:
        position = halt_one(home, control, clock, by_name=True)
    finally:
        unreached = descendants.halt(home, control, clock)
    descendants.require_reached(f"The agent is {position}", unreached)
    return position


def resume(core: Core) -> None:
    descendants.require_free_to_resume(core)
    resume_one(core)
    descendants.require_reached("The agent is resumed", descendants.resume(core))
