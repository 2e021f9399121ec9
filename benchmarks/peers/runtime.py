"""What the benchmark asks of each runtime, and the surroundings that each gets."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from tests.support.owner import wait_until
from tests.support.provider import Provider


class Runtime(ExitStack):
    """A new installation, with a home folder, an environment and a scripted model of its own."""

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.provider = self.enter_context(closing(Provider()))
        self.environment = {"HOME": str(self.folder), "PATH": os.defpath, "LANG": "C.UTF-8"}
        self.process = None
        self.callback(self.stop)

    def launch(self, *words, **options):
        """Starts a process, whose output is kept in case it fails."""
        with (self.folder / "log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options
            self.process = psutil.Popen(words, env=self.environment, cwd=self.workspace, **streams)

    def wait_for(self, condition):
        try:
            return wait_until(condition)
        except AssertionError as error:
            error.add_note((self.folder / "log").read_text()[-3000:])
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
        total = 0
        for process in self.tree():
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        assert total, (self.folder / "log").read_text()
        return total / 10**6

    def stop(self):
        tree = self.tree()
        if tree:
            self.process.terminate()
            with suppress(psutil.TimeoutExpired):
                self.process.wait(10)
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                process.kill()
