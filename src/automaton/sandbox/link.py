"""The one way out of a sandbox: a socket on which the runtime listens for a single command."""

import secrets
import socket
from typing import Protocol


class Link(Protocol):
    @property
    def port(self) -> int:
        """Where on 127.0.0.1 the command finds its proxy."""

    @property
    def password(self) -> str | None:
        """For the proxy, if others than the command can connect to it."""

    @property
    def descriptors(self) -> tuple[int, ...]:
        """For the back end's program to inherit."""

    @property
    def own_loopback(self) -> bool:
        """Whether the command's 127.0.0.1 is another than the host's."""

    async def listen(self) -> socket.socket:
        """Call it once the back end's program has started."""

    async def connect_inside(self, port: int) -> socket.socket:
        """To the command's own server, and never to one of the host's."""

    def close(self) -> None: ...


class HostLink:
    """For back ends that share the host's network, and allow a command one port of it."""

    descriptors = ()
    own_loopback = False

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self.password = secrets.token_hex(16)

    async def listen(self) -> socket.socket:
        return self._listener

    async def connect_inside(self, port: int) -> socket.socket:
        raise ConnectionRefusedError("The command has no loopback of its own.")

    def close(self) -> None:
        self._listener.close()
