"""Keeps the owner's switch: active, paused, stopped or retired.

It is the name of an empty file, not a row, so that it still works when the disk is full or the
settings or the database are damaged.
"""

import os
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from automaton.core.clock import Clock
from automaton.core.home import Home, sync_folder


class Control(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    STOPPED = "stopped"
    RETIRED = "retired"

    @property
    def ends_process(self) -> bool:
        return self in (Control.STOPPED, Control.RETIRED)

    def strictest(self, other: "Control") -> "Control":
        return max(self, other, key=list(Control).index)


_STRICTEST_FIRST = (Control.RETIRED, Control.STOPPED, Control.PAUSED)


@dataclass(frozen=True)
class Switch:
    home: Home
    clock: Clock

    @property
    def position(self) -> Control:
        engaged = (control for control, marker in self._markers.items() if marker.exists())
        return next(engaged, Control.ACTIVE)

    @property
    def inactive_since(self) -> float | None:
        markers = self._markers.values()
        return min((marker.stat().st_mtime for marker in markers if marker.exists()), default=None)

    def was_paused_from(self, chat: str) -> bool:
        """Say whether that chat app paused the agent, and nobody has halted it elsewhere since."""
        return self.position is Control.PAUSED and self._note_of(chat).exists()

    def engage(self, control: Control, *, chat: str | None = None) -> None:
        """Pause, stop or retire the agent. A milder position never lifts a stricter one."""
        assert control is not Control.ACTIVE
        marker = self._markers[control]
        if not (chat and self.was_paused_from(chat)):
            self._forget_chat()
        if chat and control is Control.PAUSED and not marker.exists():
            self._note_of(chat).touch()
        if not marker.exists():
            marker.touch()
            os.utime(marker, (self.clock.now(),) * 2)
            sync_folder(self.home.private)

    def backdate(self) -> None:
        """Date a marker that a wrong clock put in the future to now."""
        for marker in self._markers.values():
            if marker.exists() and marker.stat().st_mtime > self.clock.now():
                os.utime(marker, (self.clock.now(),) * 2)

    def release(self) -> None:
        """Lift a pause or a stop. Retirement stays."""
        for control in (Control.STOPPED, Control.PAUSED):
            self._markers[control].unlink(missing_ok=True)
        self._forget_chat()
        self.home.resumed.write_bytes(b"")

    def _note_of(self, chat: str) -> Path:
        return self.home.private / f"paused-from-{chat}"

    def _forget_chat(self) -> None:
        for note in self.home.private.glob(self._note_of("*").name):
            note.unlink(missing_ok=True)

    @cached_property
    def _markers(self) -> dict[Control, Path]:
        return {control: self.home.private / control for control in _STRICTEST_FIRST}
