"""What the benchmark asks of each runtime, and the surroundings that each gets."""

import os
import pty
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from benchmarks.processes import footprint
from tests.support.owner import Terminal, wait_until
from tests.support.provider import Provider

_PLAIN = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "TERM": "xterm"}


class Runtime(ExitStack):
    """A new installation, with a home folder, an environment and a scripted model of its own.

    Each kind adds a `workspace`, `start_seconds`, `fall_asleep`, and the commands `job_command`
    and `asking`.
    """

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.provider = self.enter_context(closing(Provider()))
        self.environment = {"HOME": str(self.folder), **_PLAIN}
        self.process = None
        self.callback(self.stop)

    def launch(self, *words, **options):
        """Starts a process, whose output is kept in case it fails."""
        with (self.folder / "log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options
            self.process = psutil.Popen(
                words, env=self.environment, cwd=self.workspace, text=True, **streams
            )

    def printed(self):
        return (self.folder / "log").read_text()

    def run(self, *words, watched=False):
        """Runs a command to its end, on a terminal if it is watched."""
        if watched:
            ours, theirs = pty.openpty()
            self.launch(*words, stdin=theirs, stdout=theirs, stderr=theirs)
            os.close(theirs)
            Terminal(ours).read_to_the_end()
        else:
            self.launch(*words)
        self.wait_for_the_end()

    def wait_for_the_end(self):
        assert self.process.wait(120) == 0, self.printed()

    def in_own_words(self, answer):
        """A step of the job, with this runtime's tools."""
        return answer

    def wait_for(self, condition):
        try:
            return wait_until(condition)
        except AssertionError as error:
            error.add_note(self.printed()[-3000:])
            raise

    def seconds_to_request(self, action):
        arrivals = self.provider.arrivals
        earlier, start = len(arrivals), time.perf_counter()
        action()
        return self.wait_for(lambda: arrivals[earlier:])[0] - start

    def tree(self):
        if not self.process or self.process.poll() is not None:
            return []
        return [self.process, *self.process.children(recursive=True)]

    def megabytes(self):
        assert self.tree(), self.printed()
        return footprint(self.process.pid).resident_mb

    def stop(self):
        tree = self.tree()
        if tree:
            self.process.terminate()
            with suppress(psutil.TimeoutExpired):
                self.process.wait(10)
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                process.kill()
