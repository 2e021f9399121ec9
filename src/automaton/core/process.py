"""Keeps to one process per home, and lets other processes find, wake and signal it."""

import errno
import fcntl
import os
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from automaton.core.errors import AutomatonError
from automaton.core.home import Home

in_a_childs_home = ContextVar("in_a_childs_home", default=False)
"""What is logged meanwhile is not about this process's agent."""


def own_command(*words: str) -> list[str]:
    """Build the command line that runs automaton itself.

    With -P nothing is imported from the current folder, which an agent may be able to write.
    """
    return [sys.executable, "-P", "-m", "automaton", *words]


@dataclass(frozen=True)
class AgentProcess:
    home: Home
    on_nudge: list[Callable[[], None]] = field(default_factory=list, compare=False)
    """Called when the process nudges itself, before the wake pipe is read."""

    @contextmanager
    def claim(self) -> Iterator[int]:
        """Take the home's lock, and yield a descriptor that becomes readable at each nudge."""
        with self._lock.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise AutomatonError(
                    f"The agent in {self.home.root} is already running. "
                    "Follow it with `automaton logs --follow`."
                ) from None
            lock.truncate(0)
            print(os.getpid(), file=lock, flush=True)
            self._wake_pipe.unlink(missing_ok=True)
            os.mkfifo(self._wake_pipe, 0o600)
            # Open for writing too, or the pipe would read as closed between nudges.
            wake_pipe = os.open(self._wake_pipe, os.O_RDWR | os.O_NONBLOCK)
            try:
                yield wake_pipe
            finally:
                os.close(wake_pipe)

    @property
    def running(self) -> bool:
        return self._write_to_pipe(b"")

    def nudge(self) -> None:
        """Ask the process to look at its state again. A nudge carries no authority."""
        for callback in tuple(self.on_nudge):
            callback()
        self._write_to_pipe(b".")

    @property
    def nudge_unheard(self) -> bool:
        """Tell whether the process is there, but has not read the last nudge."""
        try:
            wake_pipe = os.open(self._wake_pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False
        with os.fdopen(wake_pipe, "wb"):
            return any(fcntl.ioctl(wake_pipe, termios.FIONREAD, bytes(4)))

    def signal(self, number: int) -> None:
        if self.running:
            with suppress(ProcessLookupError):
                os.kill(int(self._lock.read_text()), number)

    def _write_to_pipe(self, data: bytes) -> bool:
        """Write to the wake pipe, and tell whether a process has it open."""
        try:
            wake_pipe = os.open(self._wake_pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENXIO, errno.ENOENT):
                return False
            raise
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(wake_pipe, data)
        os.close(wake_pipe)
        return True

    @property
    def _lock(self) -> Path:
        return self.home.private / "lock"

    @property
    def _wake_pipe(self) -> Path:
        return self.home.private / "doorbell"
