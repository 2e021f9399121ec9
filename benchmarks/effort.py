"""The work that something takes, in two measures that a busy machine hardly disturbs.

`python -m benchmarks.effort FILE WORDS` runs a command, and leaves its steps in the file.
"""

import resource
import sqlite3
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_steps = 0


@dataclass
class Effort:
    seconds: float = 0
    """Of processor time, with that of the commands that it ran."""
    steps: int = 0
    """Of SQLite's virtual machine. They are the same on every machine."""


@contextmanager
def counting_steps(at_a_time=100):
    """In the connections that are opened meanwhile, but not the practice chain's."""
    connect = sqlite3.connect

    def count():
        global _steps
        _steps += at_a_time

    def counted(path, *more, **named):
        connection = connect(path, *more, **named)
        if "state.db" in str(path):
            connection.set_progress_handler(count, at_a_time)
        return connection

    sqlite3.connect = counted
    try:
        yield
    finally:
        sqlite3.connect = connect


@contextmanager
def measured():
    """Of this thread, which leaves out the scripted model and the practice chain."""

    def seconds():
        return time.thread_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    effort, before = Effort(), Effort(seconds(), _steps)
    yield effort
    effort.seconds, effort.steps = seconds() - before.seconds, _steps - before.steps


if __name__ == "__main__":
    result = Path(sys.argv.pop(1))
    with counting_steps():
        from automaton.cli.main import main

        try:
            main()
        finally:
            result.write_text(str(_steps))
