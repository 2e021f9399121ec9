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

Call = Any  # sandlock's HandlerCtx
Answer = Callable[[Call], Any]
Change = Callable[[str, Call, int], None]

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


def _change_mode(path: str, call: Call, first: int) -> None:
    Path(path).chmod(call.args[first] & 0o1777)


def _change_owner(path: str, call: Call, first: int) -> None:
    os.chown(path, c_int(call.args[first]).value, c_int(call.args[first + 1]).value)


def _change_times(path: str, call: Call, first: int) -> None:
    times = call.read(call.args[first], _TWO_TIMESPECS) if call.args[first] else None
    if _libc.utimensat(_AT_FDCWD, path.encode(), times, 0) != 0:
        raise OSError(get_errno(), "utimensat")


@dataclass(frozen=True)
class _Shape:
    """Which argument of a system call is which. The values to set follow the target."""

    change: Change
    descriptor: int | None = None
    path: int | None = None
    flags: int | None = None
    follows: bool = True


_SHAPES = {
    "chmod": _Shape(_change_mode, path=0),
    "fchmod": _Shape(_change_mode, descriptor=0),
    "fchmodat": _Shape(_change_mode, descriptor=0, path=1),
    "fchmodat2": _Shape(_change_mode, descriptor=0, path=1, flags=3),
    "chown": _Shape(_change_owner, path=0),
    "lchown": _Shape(_change_owner, path=0, follows=False),
    "fchown": _Shape(_change_owner, descriptor=0),
    "fchownat": _Shape(_change_owner, descriptor=0, path=1, flags=4),
    "utimensat": _Shape(_change_times, descriptor=0, path=1, flags=3),
}


def gap_answers(writable: list[str]) -> dict[str, Answer]:
    def on_behalf(shape: _Shape) -> Answer:
        return lambda call: _change_on_behalf(call, shape, writable)

    return {
        **{name: on_behalf(shape) for name, shape in _SHAPES.items()},
        **dict.fromkeys(_UNSUPPORTED, lambda _: NotifAction.errno(errno.EOPNOTSUPP)),
        **dict.fromkeys(_ON_OWN_PROCESS_ONLY, _own_process_only),
    }


def _own_process_only(call: Call) -> Any:
    own = c_int(call.args[0]).value in (0, call.pid)
    return NotifAction.continue_() if own else NotifAction.errno(errno.EPERM)


def _change_on_behalf(call: Call, shape: _Shape, writable: list[str]) -> Any:
    try:
        with _target(call, shape) as opened:
            if not any(opened.readlink().is_relative_to(folder) for folder in writable):
                return NotifAction.errno(errno.EPERM)
            shape.change(str(opened), call, (shape.path or 0) + 1)
    except OSError as error:
        return NotifAction.errno(error.errno or errno.EPERM)
    return NotifAction.returns(0)


@contextmanager
def _target(call: Call, shape: _Shape) -> Iterator[Path]:
    """The file that the call names, held open, as a link under /proc."""
    number = _AT_FDCWD if shape.descriptor is None else c_int(call.args[shape.descriptor]).value
    start = f"/proc/{call.pid}/{'cwd' if number == _AT_FDCWD else f'fd/{number}'}"
    name = ""
    if shape.path is not None and call.args[shape.path]:
        name = call.read_cstr(call.args[shape.path], 4096)
        if name is None:
            raise OSError(errno.EFAULT, "unreadable path")
    name = re.sub(r"^/proc/self/", f"/proc/{call.pid}/", name)
    flags = 0 if shape.flags is None else call.args[shape.flags]
    follows = not name or (shape.follows and not flags & _AT_SYMLINK_NOFOLLOW)
    descriptor = os.open(Path(start, name), os.O_PATH | (0 if follows else os.O_NOFOLLOW))
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def network_answers(*, proxied: bool) -> dict[str, Answer]:
    if not proxied:
        return {"socket": _unix_only}
    return {"socket": _unix_or_tcp, "listen": _listen_on_behalf}


def _unix_only(call: Call) -> Any:
    """Landlock checks `connect`, but TCP Fast Open connects without it."""
    unix = c_int(call.args[0]).value == socket.AF_UNIX
    return NotifAction.continue_() if unix else NotifAction.errno(errno.EACCES)


def _unix_or_tcp(call: Call) -> Any:
    family, kind, protocol = (c_int(value).value for value in call.args[:3])
    stream = (family, kind & _SOCKET_TYPE_MASK) == (socket.AF_INET, socket.SOCK_STREAM)
    if stream and protocol in (0, socket.IPPROTO_TCP):
        return NotifAction.continue_()
    return _unix_only(call)


def _listen_on_behalf(call: Call) -> Any:
    """On a copy of the socket, since the command could swap its own after a check."""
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


def shared_memory_answers(scratch: str) -> dict[str, Answer]:
    path = Path(scratch, ".shm")
    path.mkdir()
    # Held open, and no link in it is followed: the command can rearrange its scratch folder.
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)

    def open_(call: Call, name: str) -> Any:
        wanted = c_int(call.args[2]).value
        flags = wanted & _PASSED_FLAGS | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(name, flags, 0o600, dir_fd=folder)
        return NotifAction.inject_fd_send(descriptor, wanted & os.O_CLOEXEC)

    def link(_: Call, old: str, new: str) -> Any:
        os.link(old, new, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
        return NotifAction.returns(0)

    def unlink(_: Call, name: str) -> Any:
        os.unlink(name, dir_fd=folder)
        return NotifAction.returns(0)

    return {
        "openat": _when_shared(open_, 1),
        "link": _when_shared(link, 0, 1),
        "linkat": _when_shared(link, 1, 3),
        "unlink": _when_shared(unlink, 0),
        "unlinkat": _when_shared(unlink, 1),
    }


def _when_shared(act: Callable[..., Any], *path_arguments: int) -> Answer:
    def answer(call: Call) -> Any:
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
