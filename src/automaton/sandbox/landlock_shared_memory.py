"""Gives a command its own /dev/shm, which semaphores (and so Python's multiprocessing) need.

The real folder holds the shared memory of the owner's other programs, so it stays closed. The
launcher answers for names in it from a scratch folder. Every other call goes on to Landlock.
"""

import errno
import os
import re
from collections.abc import Callable
from ctypes import c_int
from pathlib import Path
from typing import Any

from sandlock import NotifAction

from automaton.sandbox.landlock_gaps import Answer, Call

_NAME = re.compile(r"/dev/shm/(\w[\w.-]*)", re.ASCII)
_LONGEST_PATH = 300
_PASSED_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC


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
