"""Runs one confined command within limits of time, memory, output and disk."""

import asyncio
import os
import shutil
import signal
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from automaton.sandbox.confinement import (
    MOST_PROCESSES,
    SEARCH_PATH,
    Backend,
    Confinement,
    SandboxError,
)

MOST_OUTPUT_BYTES = 16 * 2**20
# The kernel takes no longer single argument.
_MOST_COMMAND_BYTES = 120_000
_DISK_RESERVE_BYTES = 256 * 2**20
_WATCH_SECONDS = 0.2
_SHELL = shutil.which("bash", path=SEARCH_PATH) or "/bin/sh"


@dataclass(frozen=True)
class Completed:
    exit_status: int
    output: bytes
    """Standard output and, unless the command was given input, standard error, as written."""
    errors: bytes
    cut_short: str | None
    """The limit that ended the command, if one did."""

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace")


async def run_confined(
    backend: Backend,
    confinement: Confinement,
    command: str,
    timeout_seconds: float,
    given: bytes | None = None,
) -> Completed:
    """With `given` as its standard input, it is a filter, whose errors are kept apart."""
    if "\0" in command or len(command.encode()) > _MOST_COMMAND_BYTES:
        raise SandboxError(
            f"A command is at most {_MOST_COMMAND_BYTES:,} bytes, with no NUL. Use a script file."
        )
    # Where the limit cannot be set, as on macOS, the supervisor still watches memory.
    limits = f"ulimit -c 0; ulimit -d {confinement.memory_mb * 1024} 2>/dev/null"
    limited = f'{limits}; exec {_SHELL} -c -- "$0"'
    with tempfile.TemporaryDirectory(prefix="automaton-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder).resolve()
        process = await asyncio.create_subprocess_exec(
            *backend.wrap(["/bin/sh", "-c", limited, command], confinement, scratch),
            cwd=confinement.workspace,
            env={
                "PATH": SEARCH_PATH,
                "HOME": str(confinement.workspace),
                "TMPDIR": str(scratch),
                "LANG": "C.UTF-8",
                "TERM": "dumb",
                # Git gives up if /etc/gitconfig exists and cannot be read.
                "GIT_CONFIG_NOSYSTEM": "1",
                "EMAIL": "automaton@localhost",
            },
            stdin=DEVNULL if given is None else PIPE,
            stdout=PIPE,
            stderr=STDOUT if given is None else PIPE,
            start_new_session=True,
        )
        if process.stdin:
            process.stdin.write(given or b"")
            process.stdin.close()
        return await _Supervisor(process, confinement, scratch).see_out(timeout_seconds)


class _Supervisor:
    def __init__(
        self, process: asyncio.subprocess.Process, confinement: Confinement, scratch: Path
    ) -> None:
        self._process = process
        self._memory_mb = confinement.memory_mb
        self._free_at_start = {
            folder: shutil.disk_usage(folder).free for folder in (confinement.workspace, scratch)
        }
        self._output, self._errors = bytearray(), bytearray()
        self._cut_short: str | None = None

    async def see_out(self, timeout_seconds: float) -> Completed:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout_seconds
        finished = asyncio.create_task(self._collect())
        try:
            while not self._cut_short:
                await asyncio.wait([finished], timeout=_WATCH_SECONDS)
                if finished.done():
                    break
                if loop.time() >= deadline:
                    self._cut_short = f"it ran for its {timeout_seconds:g} seconds"
                else:
                    self._cut_short = self._cut_short or self._excess()
        finally:
            # Also on cancellation: a stop must not return while the command lives.
            if not finished.done():
                self._signal(signal.SIGTERM)
                await asyncio.wait([finished], timeout=5)
            self._signal(signal.SIGKILL)
            finished.cancel()
        status = self._process.returncode
        output, errors = bytes(self._output), bytes(self._errors)
        return Completed(-1 if status is None else status, output, errors, self._cut_short)

    async def _collect(self) -> None:
        process = self._process
        await asyncio.gather(
            self._drain(process.stdout, self._output), self._drain(process.stderr, self._errors)
        )
        await process.wait()

    async def _drain(self, stream: asyncio.StreamReader | None, kept: bytearray) -> None:
        while stream and (chunk := await stream.read(2**16)):
            room = MOST_OUTPUT_BYTES - len(kept)
            kept += chunk[:room]
            if len(chunk) > room:
                self._cut_short = f"it printed more than {MOST_OUTPUT_BYTES // 2**20} MB"

    def _excess(self) -> str | None:
        """What a limit on each single process cannot catch."""
        import psutil

        for folder, at_start in self._free_at_start.items():
            if shutil.disk_usage(folder).free < min(_DISK_RESERVE_BYTES, at_start // 2):
                return "it was filling the disk"
        resident = 0
        with suppress(psutil.Error):
            family = psutil.Process(self._process.pid).children(recursive=True)
            if len(family) > MOST_PROCESSES:
                return f"it started more than {MOST_PROCESSES} processes"
            for member in family:
                with suppress(psutil.Error):
                    resident += member.memory_info().rss
        return (
            f"it used more than {self._memory_mb} MB" if resident > self._memory_mb << 20 else None
        )

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)
