"""Starts one confined command, and ends it at a limit or when the owner's switch says so."""

import asyncio
import math
import os
import shutil
import signal
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import PIPE, STDOUT

from automaton.core.address_guard import Guard
from automaton.core.home import scratch_folder
from automaton.sandbox.confinement import (
    LEFT_RUNNING_MARK,
    MOST_OUTPUT_BYTES,
    MOST_PROCESSES,
    SEARCH_PATH,
    Backend,
    CommandHalt,
    Completed,
    Confinement,
    HostCommand,
    Link,
    SandboxError,
    ServerWatcher,
    StdioPeer,
)
from automaton.sandbox.environment import (
    prepare_environment,
    prologue,
    space_held_back,
    spare_bytes,
)
from automaton.sandbox.loopback import SharedLoopback
from automaton.sandbox.proxy import Proxy

_DISK_RESERVE_BYTES = 256 * 2**20
_FULL = "the disk is nearly full, so delete what you do not need"
_WATCH_SECONDS = 0.2
_SERVER_WATCH_SECONDS = 1

# The kernel takes no longer single argument.
_MOST_COMMAND_BYTES = 120_000
# Only once it is set up does a sandbox die with the runtime. So it says when it is, and waits for
# a line in answer: one that lost its runtime meanwhile runs nothing.
_HANDSHAKE = r"printf '\0'; read -r _ || exit"
_SHELL = shutil.which("bash", path=SEARCH_PATH) or "/bin/sh"


def signal_group(process: asyncio.subprocess.Process, number: int) -> None:
    if process.stdin:
        process.stdin.close()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


@dataclass
class CommandSupervisor:
    """Collects a running command's output, and watches its time, memory and disk."""

    _process: asyncio.subprocess.Process
    _confinement: Confinement
    _scratch: Path
    _proxy: Proxy | None
    _watcher: ServerWatcher | None
    _peer: StdioPeer | None
    _halt: CommandHalt
    _join_loopback: Callable[[], Awaitable[None]] | None
    _memory_in_use: dict[int, int]
    """Bytes by process id, of this command and of those that share one limit with it."""

    def __post_init__(self) -> None:
        folders = (self._confinement.workspace, self._scratch)
        self._free_at_start = {folder: shutil.disk_usage(folder).free for folder in folders}
        self._output, self._errors = bytearray(), bytearray()
        self._cut_short: str | None = None
        self._halted = False

    async def supervise(self, given: bytes, timeout_seconds: float) -> Completed:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout_seconds
        lasting = self._watcher or timeout_seconds == math.inf
        pause = _SERVER_WATCH_SECONDS if lasting else _WATCH_SECONDS
        finished = asyncio.create_task(self._collect(given))
        try:
            while not self._cut_short:
                await asyncio.wait([finished], timeout=pause)
                if finished.done() or self._check_halt():
                    break
                if loop.time() >= deadline:
                    self._cut_short = f"it ran for its {timeout_seconds:g} seconds"
                else:
                    self._cut_short = self._cut_short or self._exceeded_limit()
        finally:
            # Also on cancellation: a stop must not return while the command lives.
            if not finished.done():
                signal_group(self._process, signal.SIGTERM)
                await asyncio.wait([finished], timeout=5)
            signal_group(self._process, signal.SIGKILL)
            finished.cancel()
            self._memory_in_use.pop(self._process.pid, None)
        status = self._process.returncode
        if status and not self._cut_short and not spare_bytes(self._confinement.workspace):
            self._cut_short = _FULL
        output, errors = bytes(self._output), bytes(self._errors)
        self._output.clear()
        refusals = tuple(self._proxy.refusals) if self._proxy else ()
        status = -1 if status is None else status
        left = not self._cut_short and os.path.lexists(self._scratch / LEFT_RUNNING_MARK)
        return Completed(status, output, errors, self._cut_short, refusals, self._halted, left)

    def _check_halt(self) -> bool:
        """Mark the command as cut short if the owner's switch says so."""
        if reason := self._halt.reason:
            self._cut_short, self._halted = reason, True
        return self._halted

    async def _collect(self, given: bytes) -> None:
        process = self._process
        if self._proxy:
            await self._proxy.start()
        if self._join_loopback:
            await self._join_loopback()
        await self._handshake(given)
        await asyncio.gather(
            self._drain(process.stdout, self._output), self._drain(process.stderr, self._errors)
        )
        await process.wait()

    async def _handshake(self, given: bytes) -> None:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        try:
            said = (await stdout.readuntil(b"\0"))[:-1]
            # A pause may have come while the sandbox was set up. Without its line it runs nothing.
            if self._check_halt():
                stdin.close()
            elif not stdin.is_closing():
                stdin.write(b"\n" + given)
        except asyncio.IncompleteReadError as failure:
            said = failure.partial
        if self._peer:
            self._peer.connected(stdin)
        else:
            stdin.close()
        if self._watcher:
            await self._watcher.printed(said)
        else:
            self._output += said

    async def _drain(self, stream: asyncio.StreamReader | None, kept: bytearray) -> None:
        while stream and (chunk := await stream.read(2**16)):
            if self._watcher:
                await self._watcher.printed(chunk)
                continue
            if self._peer and stream is self._process.stdout:
                try:
                    self._peer.heard(chunk)
                except SandboxError as error:
                    self._cut_short = self._cut_short or str(error)
                continue
            room = MOST_OUTPUT_BYTES - len(kept)
            kept += chunk[:room]
            if len(chunk) > room:
                self._cut_short = f"it printed more than {MOST_OUTPUT_BYTES // 2**20} MB"

    def _exceeded_limit(self) -> str | None:
        """Name a limit that the command's processes have passed together, if any."""
        import psutil

        for folder, at_start in self._free_at_start.items():
            if shutil.disk_usage(folder).free < min(_DISK_RESERVE_BYTES, at_start // 2):
                return _FULL
        in_memory = 0
        with suppress(psutil.Error):
            family = psutil.Process(self._process.pid).children(recursive=True)
            if len(family) > MOST_PROCESSES:
                return f"it started more than {MOST_PROCESSES} processes"
            for member in family:
                with suppress(psutil.Error):
                    in_memory += member.memory_info().rss
        self._memory_in_use[self._process.pid] = in_memory
        used, most_mb = self._memory_in_use.values(), self._confinement.memory_mb
        # Of those that share the limit, the largest goes.
        if sum(used) > most_mb * 2**20 and in_memory == max(used):
            who = "it" if len(used) == 1 else "the background commands together"
            return f"{who} used more than {most_mb} MB"
        return None


async def run_confined(
    backend: Backend,
    confinement: Confinement,
    command: str,
    timeout_seconds: float,
    given: bytes | None = None,
    watcher: ServerWatcher | None = None,
    peer: StdioPeer | None = None,
    *,
    halt: CommandHalt,
    loopback: SharedLoopback | None = None,
    shared_memory: dict[int, int] | None = None,
    when: Awaitable[object] | None = None,
) -> Completed:
    """Run a shell command in the sandbox, and return what came of it.

    With `given` or a `peer` at its standard input, its standard error is kept apart. In a
    `loopback` it reaches the shared ports, and with a `watcher` it shares its own. With `when`, the
    sandbox is set up at once, and the command waits for that.
    """
    halt.require_active()
    if "\0" in command or len(command.encode()) > _MOST_COMMAND_BYTES:
        raise SandboxError(
            f"A command is at most {_MOST_COMMAND_BYTES:,} bytes, with no NUL. Use a script file."
        )
    filters = given is not None or peer is not None
    no_input = "" if filters else " </dev/null"
    script = f'{prologue(confinement)}; {_HANDSHAKE}; exec {_SHELL} -c -- "$0"{no_input}'
    program = ["/bin/sh", "-c", script, command]
    async with AsyncExitStack() as opened:
        scratch = opened.enter_context(scratch_folder())
        if confinement.lasting:
            opened.enter_context(space_held_back(confinement.workspace))
        environment = prepare_environment(confinement, scratch)
        link = proxy = join = None
        if confinement.guard or confinement.api or loopback:
            link = backend.link()
            opened.callback(link.close)
            if watcher:
                watcher.linked(link)
        if link and loopback:
            join = partial(loopback.join, link, serves=watcher is not None)
            opened.callback(loopback.leave, link)
        if link and (confinement.guard or confinement.api):
            proxy = Proxy(confinement.guard or Guard.of("none"), link, confinement.api)
            opened.push_async_callback(proxy.stop)
            environment |= proxy.environment
        wrapped = backend.wrap(program, confinement, scratch, link)
        process = await _start(wrapped, confinement, environment, link, filters=filters)
        if when:
            await _keep_waiting(process, when)
        memory = {} if shared_memory is None else shared_memory
        supervisor = CommandSupervisor(
            process, confinement, scratch, proxy, watcher, peer, halt, join, memory
        )
        return await supervisor.supervise(given or b"", timeout_seconds)


async def _start(
    wrapped: HostCommand,
    confinement: Confinement,
    environment: dict[str, str],
    link: Link | None,
    *,
    filters: bool,
) -> asyncio.subprocess.Process:
    starting = asyncio.create_task(
        asyncio.create_subprocess_exec(
            *wrapped.argv,
            cwd=confinement.workspace,
            env=environment,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE if filters else STDOUT,
            pass_fds=(*wrapped.files, *(link.descriptors if link else ())),
            start_new_session=True,
        )
    )
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        # Left to itself, asyncio would end only the first process of the group.
        await _kill(await starting)
        raise
    finally:
        for file in wrapped.files:
            os.close(file)


async def _keep_waiting(process: asyncio.subprocess.Process, when: Awaitable[object]) -> None:
    try:
        await when
    except BaseException:
        await _kill(process)
        raise


async def _kill(process: asyncio.subprocess.Process) -> None:
    signal_group(process, signal.SIGKILL)
    await process.wait()
