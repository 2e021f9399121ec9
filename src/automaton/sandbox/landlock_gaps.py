"""Closes what Landlock leaves open: acting on other processes, and changing the mode, owner or
times of any file of the user's.

Checking a path and then letting the call go on would be a race, since the command can swap the
path in between. So the launcher opens the file itself, checks where that open file is, and makes
the change through the same descriptor.
"""

import errno
import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import CDLL, c_int, get_errno
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sandlock import NotifAction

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
