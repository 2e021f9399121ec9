"""Holds the agent's commands to the owner's switch: none starts or goes on unless it is active."""

from dataclasses import dataclass

from automaton.core.control import Control, Switch
from automaton.sandbox.confinement import SandboxError


class HaltedError(SandboxError):
    """The owner's switch kept a command from its work. That is no failure of the command's."""


@dataclass(frozen=True)
class CommandHalt:
    switch: Switch | None = None
    """The owner's own commands have none, and are never halted."""

    @property
    def reason(self) -> str | None:
        """Says why a command must end now, if it must."""
        position = self.switch.position if self.switch else Control.ACTIVE
        return None if position is Control.ACTIVE else f"the owner {position} the agent"

    def require_active(self) -> None:
        if reason := self.reason:
            raise HaltedError(f"Nothing ran, because {reason}.")
