"""Lets the agent's commands reach the ports of its background commands, and nothing else of them.

Every command keeps a network of its own. Where a background command listens, the runtime listens
too, on the same port in each of the others, and carries the bytes. So any TCP client works, and no
command gets to another's proxy.
"""

import asyncio
import socket
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from automaton.sandbox.bubblewrap import NamespaceLink
from automaton.sandbox.confinement import Link
from automaton.sandbox.proxy import copy_stream, open_streams

MOST_PORTS = 16
MOST_CONNECTIONS = 128
# For what a command sent just before it ended.
_LINGER_SECONDS = 5


@dataclass
class _Member:
    link: NamespaceLink
    serves: bool
    ports: list[int] = field(default_factory=list)
    """Where it listens itself."""
    stand_ins: dict[int, socket.socket] = field(default_factory=dict)
    """Where the runtime listens in its network, for the others."""
    connections: set[asyncio.Task[None]] = field(default_factory=set)
    reached: bool = False


class SharedLoopback:
    def __init__(self) -> None:
        self._members: dict[Link, _Member] = {}
        self._connections: set[asyncio.Task[None]] = set()
        self._one_at_a_time = asyncio.Lock()

    @property
    def in_use(self) -> bool:
        return any(member.serves for member in self._members.values())

    @property
    def ports(self) -> set[int]:
        return {port for member in self._members.values() for port in member.ports}

    def ports_of(self, link: Link | None) -> list[int]:
        return self._members[link].ports if link and link in self._members else []

    def was_reached(self, link: Link | None) -> bool:
        """Tell whether another command has connected to this one."""
        return link is not None and link in self._members and self._members[link].reached

    async def join(self, link: Link, *, serves: bool) -> None:
        """Show a command the shared ports, before it starts. One that `serves` shares its own."""
        assert isinstance(link, NamespaceLink)
        with suppress(OSError):  # The sandbox did not start, and says why itself.
            await link.enter()
            self._members[link] = _Member(link, serves)
            await self.refresh()

    def leave(self, link: Link) -> None:
        if member := self._members.pop(link, None):
            for port in list(member.stand_ins):
                self._close(member, port)
            for connection in member.connections:
                asyncio.get_running_loop().call_later(_LINGER_SECONDS, connection.cancel)

    async def refresh(self) -> None:
        """Follow the ports that have opened and closed since the last look."""
        async with self._one_at_a_time:
            members = list(self._members.values())
            for member in (each for each in members if each.serves):
                own = member.link.listening_ports() - set(member.stand_ins)
                member.ports = sorted(own)[:MOST_PORTS]
            shared = {port for member in members for port in member.ports}
            for member in members:
                for port in set(member.stand_ins) - shared:
                    self._close(member, port)
                for port in shared - {*member.stand_ins, *member.ports}:
                    with suppress(OSError):  # It has ended, or uses that port itself.
                        await self._open(member, port)

    async def aclose(self) -> None:
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _open(self, member: _Member, port: int) -> None:
        listener = await member.link.listen_on(port)
        if member.link not in self._members:
            return listener.close()
        member.stand_ins[port] = listener
        asyncio.get_running_loop().add_reader(listener, self._accept, member, port)

    def _close(self, member: _Member, port: int) -> None:
        self._accept(member, port)
        with member.stand_ins.pop(port) as listener:
            asyncio.get_running_loop().remove_reader(listener)

    def _accept(self, member: _Member, port: int) -> None:
        """Take the connections that wait, as many as there is room for, and close one more."""
        with suppress(OSError):
            while True:
                client, _ = member.stand_ins[port].accept()
                if len(self._connections) >= MOST_CONNECTIONS:
                    return client.close()
                self._start_carrying(member, client, port)

    def _start_carrying(self, member: _Member, client: socket.socket, port: int) -> None:
        connection = asyncio.create_task(self._carry(client, port))
        connection.add_done_callback(lambda _: client.close())
        for group in (self._connections, member.connections):
            group.add(connection)
            connection.add_done_callback(group.discard)

    async def _carry(self, client: socket.socket, port: int) -> None:
        server = next((each for each in self._members.values() if port in each.ports), None)
        if server is None:
            return
        server.reached = True
        with suppress(OSError), ExitStack() as opened:
            inside = opened.enter_context(await server.link.connect_inside(port))
            for end in (client, inside):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            near, far = [await open_streams(opened, sock=end) for end in (client, inside)]
            await asyncio.gather(copy_stream(near[0], far[1]), copy_stream(far[0], near[1]))
