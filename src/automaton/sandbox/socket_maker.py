"""Makes TCP sockets inside network namespaces, as a small process of its own.

A socket stays in the namespace where it was made, whoever holds it. To get there takes joining a
user namespace, which a process with threads cannot do and none can undo. So this one forks for
each request, and imports little to keep that cheap.

A request on standard input is one byte, the address family, and two descriptors: the namespace, and
a socket for the reply.
"""

import ctypes
import fcntl
import os
import signal
import socket

_NS_GET_USERNS = 0xB701
_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_setns = ctypes.CDLL(None).setns


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=0)
    # Ends when the runtime closes the other end.
    while (request := socket.recv_fds(requests, 1, 2))[1]:
        (family,), descriptors = request[:2]
        if os.fork() == 0:
            try:
                _answer(family, *descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _answer(family: int, namespace: int, reply: int) -> None:
    owner = fcntl.ioctl(namespace, _NS_GET_USERNS)
    if _setns(owner, _CLONE_NEWUSER) == 0 and _setns(namespace, _CLONE_NEWNET) == 0:
        made = socket.socket(family)
        socket.send_fds(socket.socket(fileno=reply), [b"."], [made.fileno()])


if __name__ == "__main__":
    main()
