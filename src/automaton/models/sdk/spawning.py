"""Starts the SDKs' process. It imports little, so that `run` can call it before all else."""

import atexit
import socket
import subprocess
import sys

COMMAND = [sys.executable, "-P", "-m", "automaton.models.sdk"]

_started_early: list["SdkProcess"] = []


class SdkProcess:
    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, Ctrl-C reaches only the agent, which then ends it.
            self._process = subprocess.Popen(COMMAND, stdin=theirs.fileno(), start_new_session=True)

    def end(self) -> None:
        self._process.kill()
        self._process.wait()


def start_early() -> None:
    """Let the SDKs load on another core while the agent starts."""
    _started_early.append(SdkProcess())
    atexit.register(_started_early[0].end)


def take_started() -> SdkProcess | None:
    return _started_early.pop() if _started_early else None
