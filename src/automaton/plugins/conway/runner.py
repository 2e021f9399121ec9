"""Runs inside a Conway sandbox: takes in files, runs one command, and reports what changed.

It is uploaded as it is, so it uses only the standard library of the sandbox's Python 3.10.
"""

import base64
import ctypes
import hashlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

MOST_FILES = 2000
MOST_FILE_BYTES = 2 * 2**20
MOST_BYTES_AT_ONCE = 6 * 2**20
MOST_OUTPUT_BYTES = 2 * 2**20
LEFT_OUT = {".git", ".cache", ".local", ".npm", ".venv", "__pycache__", "node_modules"}
_MOST_MIRRORED_BYTES = 64 * 2**20
_SET_CHILD_SUBREAPER = 36
INTERRUPTED = "it was interrupted"
# Set by SIGTERM. An exception could strike while the command starts, and leave it running.
_interrupted = threading.Event()


def mirrored(root: Path) -> Iterator[str]:
    """List the files that both machines keep. No link is followed."""
    files = total = 0
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(set(folders) - LEFT_OUT)
        for path in (Path(folder, name) for name in sorted(names)):
            if _fits(path) and str(path).isprintable():
                files, total = files + 1, total + path.stat().st_size
                if files > MOST_FILES or total > _MOST_MIRRORED_BYTES:
                    return
                yield str(path.relative_to(root))


def _fits(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.stat().st_size <= MOST_FILE_BYTES


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def work(job: dict[str, Any]) -> dict[str, Any]:
    home = Path(job["home"])
    (home / "workspace").mkdir(parents=True, exist_ok=True)
    for name in job["delete"]:
        with suppress(OSError):
            (home / name).unlink()
    for name, content in job["write"].items():
        # One that cannot be written is reported as missing below.
        with suppress(OSError):
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(base64.b64decode(content))
    # Or an emptied sandbox would look as if the command had deleted everything.
    missing = [name for name, known in job["digests"].items() if _needed(home, name, known)]
    if missing or job["command"] is None or _interrupted.is_set():
        return {"missing": missing}
    return _run(job, home / "workspace") | _changes(home, job["digests"])


def _needed(home: Path, name: str, known: str) -> bool:
    """Say whether a file must be sent again. A command may change only the workspace."""
    path = home / name
    return not path.is_file() or (name.startswith("self/") and digest(path.read_bytes()) != known)


def _run(job: dict[str, Any], workspace: Path) -> dict[str, Any]:
    # Orphans become ours, so that none outlives the command.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    search = (
        f"{os.environ.get('PATH', os.defpath)}:{workspace}/.local/bin:{workspace}/node_modules/.bin"
    )
    with tempfile.TemporaryDirectory() as scratch:
        environment = {"HOME": str(workspace), "PATH": search, "TMPDIR": scratch, "LANG": "C.UTF-8"}
        with (
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as output,
            tempfile.TemporaryFile() as errors,
        ):
            given.write(base64.b64decode(job["given"] or ""))
            given.seek(0)
            process = subprocess.Popen(
                ["bash", "-c", "--", job["command"]],
                cwd=workspace,
                env=environment | {"GIT_TERMINAL_PROMPT": "0", "PIP_BREAK_SYSTEM_PACKAGES": "1"},
                stdin=given,
                stdout=output,
                stderr=output if job["given"] is None else errors,
                start_new_session=True,
            )
            try:
                cut_short = _watch(process, job["seconds"], output, errors)
            finally:
                process.kill()
                process.wait()
                _end_descendants()
            printed = {"output": _start_of(output), "errors": _start_of(errors)}
    return {"exit_status": process.returncode, "cut_short": cut_short, **printed}


def _watch(process: "subprocess.Popen[bytes]", seconds: float, *printed: IO[bytes]) -> str | None:
    deadline = time.monotonic() + seconds
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
        if any(os.fstat(file.fileno()).st_size > MOST_OUTPUT_BYTES for file in printed):
            return f"it printed more than {MOST_OUTPUT_BYTES // 2**20} MB"
        if process.returncode is not None:
            return None
        if _interrupted.is_set():
            return INTERRUPTED
        if time.monotonic() > deadline:
            return f"it ran for its {seconds:g} seconds"


def _end_descendants() -> None:
    """Kill descendants a generation at a time, since each one's children then become ours."""
    while children := list(_children()):
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _children() -> Iterator[int]:
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{os.getpid()}\n".encode() in status.read_bytes():
                yield int(status.parent.name)


def _start_of(file: IO[bytes]) -> str:
    file.seek(0)
    return encoded(file.read(MOST_OUTPUT_BYTES))


def _changes(home: Path, digests: dict[str, str]) -> dict[str, Any]:
    """Collect the files that changed. What does not fit comes with a later command."""
    written, room = {}, MOST_BYTES_AT_ONCE
    for name in (f"workspace/{path}" for path in mirrored(home / "workspace")):
        content = (home / name).read_bytes()
        if digest(content) != digests.get(name) and len(content) <= room:
            written[name], room = encoded(content), room - len(content)
    return {"written": written, "deleted": [name for name in digests if not _fits(home / name)]}


def main(job_file: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: _interrupted.set())
    # Before the job is read: an interruption removes the job, and then looks for this.
    pid_file = job_file.with_suffix(".pid")
    pid_file.write_text(str(os.getpid()))
    try:
        job = json.loads(job_file.read_bytes())
        job_file.unlink(missing_ok=True)
        json.dump(work(job), sys.stdout)
    finally:
        pid_file.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
