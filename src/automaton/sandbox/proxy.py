"""One command's HTTP proxy. It connects only to addresses that the guard has checked."""

import asyncio
import hmac
import socket
from asyncio import IncompleteReadError, LimitOverrunError, StreamReader, StreamWriter
from base64 import b64encode
from collections.abc import Callable
from contextlib import ExitStack, suppress

from automaton.core.address_guard import Guard, HostRefusedError
from automaton.core.proxies import OwnersProxy, ProxySettingError, proxy_for
from automaton.sandbox.link import Link
from automaton.sandbox.proxy_messages import (
    REQUEST_LINE,
    ProxyRefusedError,
    ProxyRequest,
    last_on_its_connection,
    parse_request,
)
from automaton.sandbox.upstream import tunnel

MOST_CONNECTIONS = 64
MOST_HEAD_BYTES = 2**16
IDLE_SECONDS = 300
# Of all commands together, so that the runtime keeps descriptors for its own work.
_MOST_CONNECTIONS_IN_ALL = 256
# Look-ups share a few threads with the rest of the runtime.
_MOST_LOOK_UPS = 2
_HEAD_SECONDS = 20
_CONNECT_SECONDS = 10
_MOST_REFUSALS_KEPT = 3
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_USER = "sandbox"
_TLS_HANDSHAKE = b"\x16"

_all_connections: set[asyncio.Task[None]] = set()
Streams = tuple[StreamReader, StreamWriter]


class Proxy:
    def __init__(self, guard: Guard, link: Link) -> None:
        self._guard = guard
        self._link = link
        self._listener: socket.socket | None = None
        self._connections: set[asyncio.Task[None]] = set()
        self._look_ups = asyncio.Semaphore(_MOST_LOOK_UPS)
        self.refusals: list[str] = []
        """Most clients hide why a tunnel was refused, so the reasons are kept for the caller."""

    @property
    def environment(self) -> dict[str, str]:
        link = self._link
        credentials = f"{_USER}:{link.password}@" if link.password else ""
        url = f"http://{credentials}127.0.0.1:{link.port}"
        own = [name for name in _LOOPBACK_NAMES if link.own_loopback and not self._covers(name)]
        lower = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(own)}
        upper = {name.upper(): value for name, value in lower.items()}
        return {**lower, **upper, "NODE_USE_ENV_PROXY": "1"}

    async def start(self) -> None:
        try:
            self._listener = await self._link.listen()
        except OSError as error:
            self._note(f"This command had no network: {str(error) or 'its set-up timed out'}.")
        else:
            asyncio.get_running_loop().add_reader(self._listener, self._accept, self._listener)

    async def stop(self) -> None:
        if self._listener:
            asyncio.get_running_loop().remove_reader(self._listener)
        for connection in self._connections:
            connection.cancel()
        if self._connections:
            await asyncio.wait(self._connections)

    def _covers(self, name: str) -> bool:
        """Whether `name` in no_proxy, where it is a suffix, would hide a listed host."""
        return any(f".{host}".endswith(f".{name}") for host in self._guard.listed)

    def _accept(self, listener: socket.socket) -> None:
        try:
            client, _ = listener.accept()
        except OSError:
            return
        client.setblocking(False)
        if (
            len(self._connections) >= MOST_CONNECTIONS
            or len(_all_connections) >= _MOST_CONNECTIONS_IN_ALL
        ):
            refusal = ProxyRefusedError(503, "Too many connections are open at once.")
            self._note(str(refusal))
            with client, suppress(OSError):
                client.send(refusal.reply)
            return
        connection = asyncio.create_task(self._serve(client))
        connection.add_done_callback(lambda _: client.close())
        for group in (self._connections, _all_connections):
            group.add(connection)
            connection.add_done_callback(group.discard)

    async def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError, IncompleteReadError, LimitOverrunError), ExitStack() as opened:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client = await _streams(opened, sock=connection)
            try:
                request = await self._admit(client[0])
                server = await self._connect(request, opened)
                await _relay(request, client, server)
            except ProxyRefusedError as refusal:
                # Some clients try without the password first.
                if refusal.status != 407:
                    self._note(str(refusal))
                await _refuse(client, refusal)

    async def _admit(self, reader: StreamReader) -> ProxyRequest:
        try:
            async with asyncio.timeout(_HEAD_SECONDS):
                request = parse_request(await reader.readuntil(b"\r\n\r\n"))
        except LimitOverrunError:
            raise ProxyRefusedError(431, f"Headers end at {MOST_HEAD_BYTES:,} bytes.") from None
        if password := self._link.password:
            expected = b64encode(f"{_USER}:{password}".encode())
            if not hmac.compare_digest(request.credentials, expected):
                raise ProxyRefusedError(407, "Give the name and password that are in $http_proxy.")
        return request

    async def _connect(self, request: ProxyRequest, opened: ExitStack) -> Streams:
        host, port = request.host, request.port
        if host in _LOOPBACK_NAMES:
            # A name that the owner listed still leads to the command's own server, if it has one.
            with suppress(OSError):
                return await _streams(opened, sock=await self._link.connect_inside(port))
        try:
            upstream = proxy_for("http" if request.onward else "https", host, port)
            async with self._look_ups:
                addresses = await self._guard.resolve(host, port, proxied=upstream is not None)
        except HostRefusedError as error:
            raise ProxyRefusedError(403, str(error)) from None
        except ProxySettingError as error:
            raise ProxyRefusedError(502, f"The owner's {error}") from None
        if upstream:
            return await _tunnelled(opened, upstream, addresses, port)
        for address in addresses:
            with suppress(OSError):
                async with asyncio.timeout(_CONNECT_SECONDS):
                    return await _streams(opened, host=address, port=port)
        raise ProxyRefusedError(502, f"{host} does not answer on port {port}.")

    def _note(self, reason: str) -> None:
        if reason not in self.refusals and len(self.refusals) < _MOST_REFUSALS_KEPT:
            self.refusals.append(reason)


async def _streams(
    opened: ExitStack,
    host: str | None = None,
    port: int | None = None,
    sock: socket.socket | None = None,
) -> Streams:
    streams = await asyncio.open_connection(host, port, sock=sock, limit=MOST_HEAD_BYTES)
    return _held(opened, streams)


async def _tunnelled(
    opened: ExitStack, upstream: OwnersProxy, addresses: list[str], port: int
) -> Streams:
    *first, last = addresses
    for address in first:
        with suppress(ProxyRefusedError):
            return _held(opened, await tunnel(upstream, address, port, _CONNECT_SECONDS))
    return _held(opened, await tunnel(upstream, last, port, _CONNECT_SECONDS))


def _held(opened: ExitStack, streams: Streams) -> Streams:
    transport = streams[1].transport
    # With no buffer, all that was drained has left, and a peer that never reads holds nothing open.
    # TLS, as to an https:// proxy, takes a limit of 0 to mean that it is always full.
    transport.set_write_buffer_limits(1 if transport.get_extra_info("ssl_object") else 0)
    opened.callback(transport.abort)
    return streams


async def _refuse(client: Streams, refusal: ProxyRefusedError) -> None:
    reader, writer = client
    writer.write(refusal.reply)
    writer.write_eof()
    # To close with a request half read would reset the connection, and lose the reply.
    async with asyncio.timeout(1):
        while await reader.read(2**16):
            pass


async def _relay(request: ProxyRequest, client: Streams, server: Streams) -> None:
    loop = asyncio.get_running_loop()
    async with asyncio.timeout(IDLE_SECONDS) as idle:

        def stirred() -> None:
            if not idle.expired():
                idle.reschedule(loop.time() + IDLE_SECONDS)

        server[1].write(request.onward or await _open_tunnel(client))
        sending = asyncio.create_task(_copy(client[0], server[1], stirred))
        try:
            if request.onward:
                await _pass_reply_head(server[0], client[1])
            await _copy(server[0], client[1], stirred)
        finally:
            sending.cancel()


async def _open_tunnel(client: Streams) -> bytes:
    """The client's first bytes, which must begin TLS or HTTP and not, say, mail or SSH."""
    reader, writer = client
    writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
    opening = await reader.readexactly(1)
    if opening.isupper():
        opening += await reader.readuntil(b"\n")
    if opening != _TLS_HANDSHAKE and not REQUEST_LINE.fullmatch(opening.rstrip()):
        raise ProxyRefusedError(400)
    return opening


async def _pass_reply_head(server: StreamReader, client: StreamWriter) -> None:
    # Interim replies, such as 100 Continue, come before the real one.
    while (head := await server.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 1"):
        client.write(head)
        await client.drain()
    client.write(last_on_its_connection(head))
    await client.drain()


async def _copy(source: StreamReader, target: StreamWriter, stirred: Callable[[], None]) -> None:
    with suppress(OSError):
        while chunk := await source.read(2**16):
            stirred()
            target.write(chunk)
            await target.drain()
    with suppress(OSError):
        if target.can_write_eof():
            target.write_eof()
