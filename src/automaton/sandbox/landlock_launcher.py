"""Runs one command under sandlock, as a process of its own.

Being separate lets it give up root's capabilities, and lets it end the command's whole family
when the runtime is killed.
"""

import ctypes
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import sandlock
from sandlock._sdk import _lib

from automaton.sandbox.landlock_gaps import DENIED_SYSCALLS, Answer, gap_answers
from automaton.sandbox.landlock_network import network_answers
from automaton.sandbox.landlock_shared_memory import shared_memory_answers

_PR_SET_PDEATHSIG, _PR_CAPBSET_DROP, _PR_SET_CHILD_SUBREAPER = 1, 24, 36
_CAPABILITY_VERSION_3 = 0x20080522
_COULD_NOT_START = 125
_libc = ctypes.CDLL(None, use_errno=True)


class _Handler(sandlock.Handler):  # type: ignore[misc]
    def __init__(self, answer: Answer) -> None:
        self.handle = answer


def main() -> None:
    order, program = json.loads(sys.argv[1]), sys.argv[2:]
    if sandlock.landlock_abi_version() < sandlock.min_landlock_abi():
        sys.exit("it needs Landlock ABI 6 (Linux 6.12)")
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    if os.getppid() != order["runtime_pid"]:
        sys.exit(_COULD_NOT_START)
    _drop_capabilities()
    outcome = [128 + signal.SIGTERM]
    ended = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ended.set())

    def run() -> None:
        try:
            outcome[0] = _run(order, program)
        finally:
            ended.set()

    threading.Thread(target=run, daemon=True).start()
    # A signal that lands on one of sandlock's threads would not interrupt an endless wait.
    while not ended.wait(0.05):
        pass
    status = outcome[0]
    _end_descendants()
    os._exit(status)


def _run(order: dict[str, Any], program: list[str]) -> int:
    # The Python API offers handlers only with output buffered whole in memory. This entry point
    # takes the same arguments and passes the standard streams through.
    _lib.sandlock_run_with_handlers = _lib.sandlock_run_interactive_with_handlers
    port = order["proxy_port"]
    result = sandlock.Sandbox(
        net_allow=[f"tcp://127.0.0.1:{port}"] if port else [],
        fs_readable=order["readable"],
        fs_writable=[*order["writable"], *order["devices"]],
        max_processes=order["most_processes"],
        extra_deny_syscalls=DENIED_SYSCALLS,
    ).run_with_handlers(program, _handlers(order))
    if result.error:
        print(result.error, file=sys.stderr)
        return _COULD_NOT_START
    if result.exit_code >= 0:
        return int(result.exit_code)
    return 128 + int(result.signal if result.signal > 0 else signal.SIGKILL)


def _handlers(order: dict[str, Any]) -> list[tuple[str, _Handler]]:
    answers = gap_answers(order["writable"]) | shared_memory_answers(order["scratch"])
    answers |= network_answers(proxied=order["proxy_port"] is not None)
    # Newer architectures lack the older calls.
    known = (name for name in answers if _lib.sandlock_syscall_nr(name.encode()) >= 0)
    return [(name, _Handler(answers[name])) for name in known]


def _drop_capabilities() -> None:
    """Otherwise root could make a device node in the workspace and read the whole disk."""
    for capability in range(64):
        _libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0)
    header, nothing = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if _libc.capset(header, nothing) != 0:
        sys.exit("it could not give up its capabilities")


def _end_descendants() -> None:
    """Orphans become this process's children, so killing children until none is left ends all."""
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            for listing in Path("/proc/self/task").glob("*/children"):
                with suppress(OSError):
                    for pid in listing.read_text().split():
                        os.kill(int(pid), signal.SIGKILL)


if __name__ == "__main__":
    main()
