"""Starts one confined command, with its scratch folder and its proxy."""

import asyncio
import os
import shutil
import signal
from contextlib import AsyncExitStack
from subprocess import PIPE, STDOUT

from automaton.core.scratch import scratch_folder
from automaton.sandbox.command import Completed, Peer, Resident
from automaton.sandbox.confinement import (
    SEARCH_PATH,
    Backend,
    Confinement,
    SandboxError,
    Wrapped,
)
from automaton.sandbox.disk import space_held_back
from automaton.sandbox.environment import prepare_environment, prologue
from automaton.sandbox.halting import CommandHalt
from automaton.sandbox.link import Link
from automaton.sandbox.proxy import Proxy
from automaton.sandbox.supervisor import Supervisor, signal_group

# The kernel takes no longer single argument.
_MOST_COMMAND_BYTES = 120_000
# Only once it is set up does a sandbox die with the runtime. So it says when it is, and waits for
# a line in answer: one that lost its runtime meanwhile runs nothing.
_HANDSHAKE = r"printf '\0'; read -r _ || exit"
_SHELL = shutil.which("bash", path=SEARCH_PATH) or "/bin/sh"


async def run_confined(
    backend: Backend,
    confinement: Confinement,
    command: str,
    timeout_seconds: float,
    given: bytes | None = None,
    resident: Resident | None = None,
    peer: Peer | None = None,
    *,
    halt: CommandHalt,
) -> Completed:
    """With `given` or a `peer` at its standard input, it is a filter, whose errors are apart."""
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
        opened.enter_context(space_held_back(confinement.workspace))
        environment = prepare_environment(confinement, scratch)
        link = proxy = None
        if confinement.guard:
            link = backend.link()
            opened.callback(link.close)
            proxy = Proxy(confinement.guard, link)
            opened.push_async_callback(proxy.stop)
            environment |= proxy.environment
            if resident:
                resident.linked(link)
        wrapped = backend.wrap(program, confinement, scratch, link)
        process = await _start(wrapped, confinement, environment, link, filters=filters)
        supervisor = Supervisor(process, confinement, scratch, proxy, resident, peer, halt)
        return await supervisor.see_out(given or b"", timeout_seconds)


async def _start(
    wrapped: Wrapped,
    confinement: Confinement,
    environment: dict[str, str],
    link: Link | None,
    *,
    filters: bool,
) -> asyncio.subprocess.Process:
    starting = asyncio.create_task(
        asyncio.create_subprocess_exec(
            *wrapped.words,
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
        process = await starting
        signal_group(process, signal.SIGKILL)
        await process.wait()
        raise
    finally:
        for file in wrapped.files:
            os.close(file)
