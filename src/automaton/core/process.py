"""One process per home, and how other processes find it."""

import errno
import fcntl
import os
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from automaton.core.errors import AutomatonError
from automaton.core.home import Home


def own_command(*words: str) -> list[str]:
    """With -P nothing is imported from the current folder, which an agent may be able to write."""
    return [sys.executable, "-P", "-m", "automaton", *words]


@dataclass(frozen=True)
class AgentProcess:
    home: Home
    on_nudge: list[Callable[[], None]] = field(default_factory=list, compare=False)
    """Called when the process nudges itself, before the doorbell is heard."""

    @contextmanager
    def claim(self) -> Iterator[int]:
        """Be the process. Yields a descriptor that becomes readable at each nudge."""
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
            self._doorbell.unlink(missing_ok=True)
            os.mkfifo(self._doorbell, 0o600)
            # Open for writing too, or the pipe would read as closed between nudges.
            doorbell = os.open(self._doorbell, os.O_RDWR | os.O_NONBLOCK)
            try:
                yield doorbell
            finally:
                os.close(doorbell)

    @property
    def running(self) -> bool:
        return self._ring(b"")

    def nudge(self) -> None:
        """Ask the process to look at its state again. A nudge carries no authority."""
        for hear in tuple(self.on_nudge):
            hear()
        self._ring(b".")

    @property
    def nudge_unheard(self) -> bool:
        """Whether the process is there, but has not taken the last nudge."""
        try:
            doorbell = os.open(self._doorbell, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False
        with os.fdopen(doorbell, "wb"):
            return any(fcntl.ioctl(doorbell, termios.FIONREAD, bytes(4)))

    def signal(self, number: int) -> None:
        if self.running:
            with suppress(ProcessLookupError):
                os.kill(int(self._lock.read_text()), number)

    def _ring(self, sound: bytes) -> bool:
        try:
            doorbell = os.open(self._doorbell, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENXIO, errno.ENOENT):
                return False
            raise
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(doorbell, sound)
        os.close(doorbell)
        return True

    @property
    def _lock(self) -> Path:
        return self.home.private / "lock"

    @property
    def _doorbell(self) -> Path:
        return self.home.private / "doorbell"
