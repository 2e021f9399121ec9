"""Runs one command under sandlock, as a process of its own, and closes what Landlock leaves open.

Checking a path and then letting the call go on would be a race, since the command can swap the
path in between. So the launcher opens the file itself, checks where that open file is, and makes
the change through the same descriptor.

Sandlock checks where each connection goes. This refuses the sockets that it does not check, and
`listen`, which opens a port to the world without the `bind` that Landlock would refuse.

The real folder holds the shared memory of the owner's other programs, so it stays closed. The
launcher answers for names in it from a scratch folder. Every other call goes on to Landlock.

Being separate lets it give up root's capabilities, and lets it end the command's whole family
when the runtime is killed.
"""

import ctypes
import errno
import json
import os
import re
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import CDLL, c_int, get_errno
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sandlock
from sandlock import NotifAction
from sandlock._sdk import _lib

# Rarely needed, and able to act on the owner's other files and processes.
DENIED_SYSCALLS = ("inotify_add_watch", "setpriority", "ioprio_set", "mq_open", "mq_unlink")
_UNSUPPORTED = (
    *("setxattr", "lsetxattr", "fsetxattr", "setxattrat", "file_setattr"),
    *("removexattr", "lremovexattr", "fremovexattr", "removexattrat"),
    *("getxattr", "lgetxattr", "getxattrat", "utime", "utimes", "futimesat"),
)
_ON_OWN_PROCESS_ONLY = (
    "prlimit64",
    *("sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr"),
)
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_TWO_TIMESPECS = struct.calcsize("4l")
_libc = CDLL(None, use_errno=True)

Syscall = Any  # sandlock's HandlerCtx
SyscallHandler = Callable[[Syscall], Any]
Change = Callable[[str, Syscall, int], None]

# By number, since Pythons that were built for an old C library have no `os.pidfd_open`.
_SYS_PIDFD_OPEN, _SYS_PIDFD_GETFD = 434, 438
_PIDFD_THREAD = os.O_EXCL
_SOCKET_TYPE_MASK = 0xF

_NAME = re.compile(r"/dev/shm/(\w[\w.-]*)", re.ASCII)
_LONGEST_PATH = 300
_PASSED_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC

_PR_SET_PDEATHSIG, _PR_CAPBSET_DROP, _PR_SET_CHILD_SUBREAPER = 1, 24, 36
_CAPABILITY_VERSION_3 = 0x20080522
_COULD_NOT_START = 125


def _change_mode(path: str, call: Syscall, first: int) -> None:
    Path(path).chmod(call.args[first] & 0o1777)


def _change_owner(path: str, call: Syscall, first: int) -> None:
    os.chown(path, c_int(call.args[first]).value, c_int(call.args[first + 1]).value)


def _change_times(path: str, call: Syscall, first: int) -> None:
    times = call.read(call.args[first], _TWO_TIMESPECS) if call.args[first] else None
    if _libc.utimensat(_AT_FDCWD, path.encode(), times, 0) != 0:
        raise OSError(get_errno(), "utimensat")


@dataclass(frozen=True)
class _Signature:
    """Says which argument of a system call is which. The values to set follow the target."""

    change: Change
    descriptor: int | None = None
    path: int | None = None
    flags: int | None = None
    follows: bool = True


_SIGNATURES = {
    "chmod": _Signature(_change_mode, path=0),
    "fchmod": _Signature(_change_mode, descriptor=0),
    "fchmodat": _Signature(_change_mode, descriptor=0, path=1),
    "fchmodat2": _Signature(_change_mode, descriptor=0, path=1, flags=3),
    "chown": _Signature(_change_owner, path=0),
    "lchown": _Signature(_change_owner, path=0, follows=False),
    "fchown": _Signature(_change_owner, descriptor=0),
    "fchownat": _Signature(_change_owner, descriptor=0, path=1, flags=4),
    "utimensat": _Signature(_change_times, descriptor=0, path=1, flags=3),
}


def metadata_handlers(writable: list[str]) -> dict[str, SyscallHandler]:
    def on_behalf(signature: _Signature) -> SyscallHandler:
        return lambda call: _change_on_behalf(call, signature, writable)

    return {
        **{name: on_behalf(signature) for name, signature in _SIGNATURES.items()},
        **dict.fromkeys(_UNSUPPORTED, lambda _: NotifAction.errno(errno.EOPNOTSUPP)),
        **dict.fromkeys(_ON_OWN_PROCESS_ONLY, _own_process_only),
    }


def _own_process_only(call: Syscall) -> Any:
    own = c_int(call.args[0]).value in (0, call.pid)
    return NotifAction.continue_() if own else NotifAction.errno(errno.EPERM)


def _change_on_behalf(call: Syscall, signature: _Signature, writable: list[str]) -> Any:
    try:
        with _target(call, signature) as opened:
            if not any(opened.readlink().is_relative_to(folder) for folder in writable):
                return NotifAction.errno(errno.EPERM)
            signature.change(str(opened), call, (signature.path or 0) + 1)
    except OSError as error:
        return NotifAction.errno(error.errno or errno.EPERM)
    return NotifAction.returns(0)


@contextmanager
def _target(call: Syscall, signature: _Signature) -> Iterator[Path]:
    """Open the file that the call names, and yield it as a link under /proc."""
    number = (
        _AT_FDCWD if signature.descriptor is None else c_int(call.args[signature.descriptor]).value
    )
    start = f"/proc/{call.pid}/{'cwd' if number == _AT_FDCWD else f'fd/{number}'}"
    name = ""
    if signature.path is not None and call.args[signature.path]:
        name = call.read_cstr(call.args[signature.path], 4096)
        if name is None:
            raise OSError(errno.EFAULT, "unreadable path")
    name = re.sub(r"^/proc/self/", f"/proc/{call.pid}/", name)
    flags = 0 if signature.flags is None else call.args[signature.flags]
    follows = not name or (signature.follows and not flags & _AT_SYMLINK_NOFOLLOW)
    descriptor = os.open(Path(start, name), os.O_PATH | (0 if follows else os.O_NOFOLLOW))
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def network_handlers(*, proxied: bool) -> dict[str, SyscallHandler]:
    if not proxied:
        return {"socket": _unix_only}
    return {"socket": _unix_or_tcp, "listen": _listen_on_behalf}


def _unix_only(call: Syscall) -> Any:
    """Refuse all but Unix sockets. Landlock checks `connect`, but TCP Fast Open skips it."""
    unix = c_int(call.args[0]).value == socket.AF_UNIX
    return NotifAction.continue_() if unix else NotifAction.errno(errno.EACCES)


def _unix_or_tcp(call: Syscall) -> Any:
    family, kind, protocol = (c_int(value).value for value in call.args[:3])
    stream = (family, kind & _SOCKET_TYPE_MASK) == (socket.AF_INET, socket.SOCK_STREAM)
    if stream and protocol in (0, socket.IPPROTO_TCP):
        return NotifAction.continue_()
    return _unix_only(call)


def _listen_on_behalf(call: Syscall) -> Any:
    """Listen for the command, on a copy of its socket: it could swap its own after a check."""
    try:
        with socket.socket(fileno=_copy_descriptor(call.pid, c_int(call.args[0]).value)) as copy:
            if copy.family != socket.AF_UNIX:
                return NotifAction.errno(errno.EACCES)
            copy.listen(c_int(call.args[1]).value)
    except OSError as error:
        return NotifAction.errno(error.errno or errno.EACCES)
    return NotifAction.returns(0)


def _copy_descriptor(thread: int, number: int) -> int:
    handle = _syscall(_SYS_PIDFD_OPEN, thread, _PIDFD_THREAD)
    try:
        return _syscall(_SYS_PIDFD_GETFD, handle, number, 0)
    finally:
        os.close(handle)


def _syscall(number: int, *arguments: int) -> int:
    if (result := int(_libc.syscall(number, *arguments))) < 0:
        raise OSError(get_errno(), os.strerror(get_errno()))
    return result


def shared_memory_handlers(scratch: str) -> dict[str, SyscallHandler]:
    path = Path(scratch, ".shm")
    path.mkdir()
    # Held open, and no link in it is followed: the command can rearrange its scratch folder.
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)

    def open_(call: Syscall, name: str) -> Any:
        wanted = c_int(call.args[2]).value
        flags = wanted & _PASSED_FLAGS | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(name, flags, 0o600, dir_fd=folder)
        return NotifAction.inject_fd_send(descriptor, wanted & os.O_CLOEXEC)

    def link(_: Syscall, old: str, new: str) -> Any:
        os.link(old, new, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
        return NotifAction.returns(0)

    def unlink(_: Syscall, name: str) -> Any:
        os.unlink(name, dir_fd=folder)
        return NotifAction.returns(0)

    return {
        "openat": _when_shared(open_, 1),
        "link": _when_shared(link, 0, 1),
        "linkat": _when_shared(link, 1, 3),
        "unlink": _when_shared(unlink, 0),
        "unlinkat": _when_shared(unlink, 1),
    }


def _when_shared(act: Callable[..., Any], *path_arguments: int) -> SyscallHandler:
    def answer(call: Syscall) -> Any:
        names = []
        for index in path_arguments:
            shared = _NAME.fullmatch(call.read_cstr(call.args[index], _LONGEST_PATH) or "")
            if not shared:
                return NotifAction.continue_()
            names.append(shared[1])
        try:
            return act(call, *names)
        except OSError as error:
            return NotifAction.errno(error.errno or errno.EPERM)

    return answer


class _Handler(sandlock.Handler):  # type: ignore[misc]
    def __init__(self, answer: SyscallHandler) -> None:
        self.handle = answer


def main() -> None:
    policy, program = json.loads(sys.argv[1]), sys.argv[2:]
    if sandlock.landlock_abi_version() < sandlock.min_landlock_abi():
        sys.exit("it needs Landlock ABI 6 (Linux 6.12)")
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    if os.getppid() != policy["runtime_pid"]:
        sys.exit(_COULD_NOT_START)
    _drop_capabilities()
    outcome = [128 + signal.SIGTERM]
    ended = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ended.set())

    def run() -> None:
        try:
            outcome[0] = _run(policy, program)
            _mark_what_is_left(policy["left_running_mark"], policy["grace_seconds"])
        finally:
            ended.set()

    threading.Thread(target=run, daemon=True).start()
    # A signal that lands on one of sandlock's threads would not interrupt an endless wait.
    while not ended.wait(0.05):
        pass
    status = outcome[0]
    _end_descendants()
    os._exit(status)


def _run(policy: dict[str, Any], program: list[str]) -> int:
    # The Python API offers handlers only with output buffered whole in memory. This entry point
    # takes the same arguments and passes the standard streams through.
    _lib.sandlock_run_with_handlers = _lib.sandlock_run_interactive_with_handlers
    port = policy["proxy_port"]
    result = sandlock.Sandbox(
        net_allow=[f"tcp://127.0.0.1:{port}"] if port else [],
        fs_readable=policy["readable"],
        fs_writable=[*policy["writable"], *policy["devices"]],
        max_processes=policy["most_processes"],
        extra_deny_syscalls=DENIED_SYSCALLS,
    ).run_with_handlers(program, _handlers(policy))
    if result.error:
        print(result.error, file=sys.stderr)
        return _COULD_NOT_START
    if result.exit_code >= 0:
        return int(result.exit_code)
    return 128 + int(result.signal if result.signal > 0 else signal.SIGKILL)


def _handlers(policy: dict[str, Any]) -> list[tuple[str, _Handler]]:
    handlers = metadata_handlers(policy["writable"]) | shared_memory_handlers(policy["scratch"])
    handlers |= network_handlers(proxied=policy["proxy_port"] is not None)
    # Newer architectures lack the older calls.
    known = (name for name in handlers if _lib.sandlock_syscall_nr(name.encode()) >= 0)
    return [(name, _Handler(handlers[name])) for name in known]


def _drop_capabilities() -> None:
    """Give up root's powers, with which a command could make a device node and read the disk."""
    for capability in range(64):
        _libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0)
    header, nothing = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if _libc.capset(header, nothing) != 0:
        sys.exit("it could not give up its capabilities")


def _mark_what_is_left(mark: str, grace_seconds: float) -> None:
    """Make the mark if an orphan outlasts the grace, or sandlock killed it with the command."""
    deadline = time.monotonic() + grace_seconds
    with suppress(OSError):  # Waiting raises once no orphan is left.
        while time.monotonic() < deadline:
            orphan, status = os.waitpid(-1, os.WNOHANG)
            if not orphan:
                time.sleep(0.005)
            elif os.waitstatus_to_exitcode(status) == -signal.SIGKILL:
                break
        Path(mark).mkdir()  # Unlike opening a file, this follows no link that the command made.


def _end_descendants() -> None:
    """Kill children until none is left. Orphans become this process's children, so all end."""
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            for listing in Path("/proc/self/task").glob("*/children"):
                with suppress(OSError):
                    for pid in listing.read_text().split():
                        os.kill(int(pid), signal.SIGKILL)


if __name__ == "__main__":
    main()
