"""Starts the SDKs' process. It imports little, so that `run` can call it before all else."""

import atexit
import socket
import subprocess
import sys

_COMMAND = [sys.executable, "-P", "-m", "automaton.models.sdk"]

_started_early: list["SdkProcess"] = []


class SdkProcess:
    def __init__(self) -> None:
        self.calls, their_calls = socket.socketpair()
        self.lookups, their_lookups = socket.socketpair()
        """For code that cannot await."""
        with their_calls, their_lookups:
            theirs = their_calls.fileno(), their_lookups.fileno()
            self._process = subprocess.Popen(
                [*_COMMAND, *map(str, theirs)],
                stdin=subprocess.DEVNULL,
                pass_fds=theirs,
                # Ctrl-C then reaches only the agent, which ends this process itself.
                start_new_session=True,
            )

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self.lookups.close()


def start_early() -> None:
    """Let the SDKs load on another core while the agent starts."""
    _started_early.append(SdkProcess())
    atexit.register(_started_early[0].end)


def take_started() -> SdkProcess | None:
    return _started_early.pop() if _started_early else None
