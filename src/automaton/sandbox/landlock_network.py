"""Keeps a sandlock command's TCP sockets to their one use: connecting to its proxy.

Sandlock checks where each connection goes. This refuses the sockets that it does not check, and
`listen`, which opens a port to the world without the `bind` that Landlock would refuse.
"""

import errno
import os
import socket
from ctypes import CDLL, c_int, get_errno
from typing import Any

from sandlock import NotifAction

from automaton.sandbox.landlock_gaps import Answer, Call

# By number, since Pythons that were built for an old C library have no `os.pidfd_open`.
_SYS_PIDFD_OPEN, _SYS_PIDFD_GETFD = 434, 438
_PIDFD_THREAD = os.O_EXCL
_SOCKET_TYPE_MASK = 0xF
_libc = CDLL(None, use_errno=True)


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
