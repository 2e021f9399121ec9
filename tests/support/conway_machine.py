"""One of the fake Conway's sandboxes: a folder as the root of a bubblewrap mount namespace."""

import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc")
_MARK = "FAKE_CONWAY_MACHINE"


class Machine:
    """As on a real one, what a command leaves running lives until the machine is destroyed."""

    def __init__(self, root, facts):
        self.root, self.facts, self.ports = root, facts, set()
        self.mounts = [("--ro-bind", path, path) for path in _SYSTEM if Path(path).exists()]
        self.environment = {"HOME": "/root", "PATH": "/usr/bin:/bin", _MARK: str(root)}
        for folder in ("tmp", "root"):
            (root / folder).mkdir(parents=True)

    def file(self, path):
        return self.root / path.lstrip("/")

    def run(self, command, seconds):
        words = [
            *(shutil.which("bwrap"), "--bind", self.root, "/", "--chdir", "/"),
            *(word for mount in self.mounts for word in mount),
            *("--bind", "/proc", "/proc", "--dev", "/dev", "bash", "-c", command),
        ]
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            status = subprocess.run(
                words, env=self.environment, timeout=seconds, **streams
            ).returncode
            return status, *((file.seek(0), file.read().decode())[1] for file in (out, err))

    def processes(self):
        """Those that its commands started."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(_MARK) == str(self.root):
                    found += [process, *process.children(recursive=True)]
        return found

    def destroy(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        shutil.rmtree(self.root, ignore_errors=True)
