"""Starts the SDKs' process. It imports little, so that `run` can call it before all else."""

import atexit
import os
import socket
import subprocess
import sys

_started_early: list["SdkProcess"] = []


def spawn(*words: str, stdin: int, stdout: int | None = None) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "automaton.models.sdk", *words],
        stdin=stdin,
        stdout=stdout,
        # It has no use for the wallet's passphrase.
        env={name: os.environ[name] for name in os.environ if not name.startswith("AUTOMATON_")},
        # Ctrl-C then reaches only the agent, which ends this process itself.
        start_new_session=True,
    )


class SdkProcess:
    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            self._process = spawn(stdin=theirs.fileno())

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def end(self) -> None:
        self._process.kill()
        self._process.wait()


def start_early() -> None:
    """Let the SDKs load on another core while the agent starts."""
    _started_early.append(SdkProcess())
    atexit.register(_started_early[0].end)


def take_started() -> SdkProcess | None:
    return _started_early.pop() if _started_early else None
