"""Serves one command's HTTP proxy, which connects only to addresses that the guard has checked."""

import asyncio
import hmac
import re
import socket
from asyncio import IncompleteReadError, LimitOverrunError, StreamReader, StreamWriter
from base64 import b64encode
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from automaton.core.address_guard import Guard, HostRefusedError, canonical_host
from automaton.core.errors import AutomatonError
from automaton.core.proxies import OwnersProxy, ProxySettingError, proxy_for
from automaton.core.text import excerpt
from automaton.sandbox.confinement import Link, RuntimeApi

REQUEST_LINE = re.compile(rb"([A-Z]{3,20}) ([!-~]+) (HTTP/1\.[01])")
_FIELD = re.compile(rb"[\w!#$%&'*+.^`|~-]+:[^\r\n\0]*")
_FOR_THE_PROXY = (b"connection:", b"keep-alive:", b"proxy-")
_HTTP_ONLY = "Only HTTP and HTTPS go through this proxy."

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


class ProxyRefusedError(AutomatonError):
    def __init__(self, status: int, reason: str = _HTTP_ONLY) -> None:
        super().__init__(reason)
        self.status = status

    @property
    def reply(self) -> bytes:
        """Write the HTTP reply. The reason is also the status text, all that some clients show."""
        reason = re.sub(r"[^ -~]", "?", str(self))
        challenge = 'Proxy-Authenticate: Basic realm="sandbox"\r\n' if self.status == 407 else ""
        return (
            f"HTTP/1.1 {self.status} {reason}\r\n{challenge}Content-Type: text/plain\r\n"
            f"Content-Length: {len(reason) + 1}\r\nConnection: close\r\n\r\n{reason}\n"
        ).encode()


@dataclass(frozen=True)
class ProxyRequest:
    host: str
    port: int
    credentials: bytes
    onward: bytes | None
    """The head to send to the server, or None for a tunnel."""


def parse_request(head: bytes, own_origin: str = "") -> ProxyRequest:
    """Read a request. One that names only a path is for `own_origin`, if there is one."""
    first, *fields = _lines(head)
    line = REQUEST_LINE.fullmatch(first)
    if not line or not all(map(_FIELD.fullmatch, fields)):
        raise ProxyRefusedError(400)
    method, target, version = (part.decode() for part in line.groups())
    tunnel = method == "CONNECT"
    target = own_origin + target if target.startswith("/") else target
    try:
        url = urlsplit(f"http://{target}" if tunnel else target)
        host, port = canonical_host(url.hostname or ""), url.port or (443 if tunnel else 80)
    except ValueError:
        raise ProxyRefusedError(400) from None
    if url.scheme != "http" or not 0 < len(host) <= 253:
        raise ProxyRefusedError(400)
    offered = (field for field in fields if field.lower().startswith(b"proxy-authorization:"))
    credentials = next(offered, b"none").split()[-1]
    if tunnel:
        return ProxyRequest(host, port, credentials, None)
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    # The host that was checked, or a shared server could be asked for another of its sites.
    named = f"Host: {url.netloc.rpartition('@')[2]}".encode()
    others = [field for field in fields if not field.lower().startswith(b"host:")]
    onward = _head_that_closes(f"{method} {path} {version}".encode(), [named, *others])
    return ProxyRequest(host, port, credentials, onward)


def with_connection_close(head: bytes) -> bytes:
    """Rewrite a reply's head to close the connection.

    A client would otherwise send its next request, for any host, to this same server.
    """
    first, *fields = _lines(head)
    return _head_that_closes(first, fields)


def _lines(head: bytes) -> list[bytes]:
    return head.removesuffix(b"\r\n\r\n").split(b"\r\n")


def _head_that_closes(first: bytes, fields: list[bytes]) -> bytes:
    kept = (field for field in fields if not field.lower().startswith(_FOR_THE_PROXY))
    return b"\r\n".join([first, *kept, b"Connection: close", b"", b""])


async def tunnel(
    proxy: OwnersProxy, host: str, port: int, timeout_seconds: float
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Connect to `host` through the owner's proxy, in a tunnel even for plain HTTP.

    A command that spoke to the owner's proxy itself could ask it for hosts that the guard refuses.
    """
    # Here, so that an agent without a proxy does not hold them in memory.
    import httpx2
    from python_socks import ProxyError, ProxyType
    from python_socks.async_.asyncio.v2 import Proxy

    user, password = proxy.login or (None, None)
    client = Proxy(
        ProxyType.SOCKS5 if proxy.kind == "socks5h" else ProxyType.HTTP,
        proxy.host,
        proxy.port,
        user,
        password,
        rdns=True,
        proxy_ssl=httpx2.create_ssl_context() if proxy.kind == "https" else None,
    )
    try:
        stream = await client.connect(host, port, timeout=timeout_seconds)
    except (ProxyError, OSError, ValueError) as error:
        # The library's other errors name the proxy's address, which is not a command's to know.
        cause = excerpt(str(error), 120) if isinstance(error, ProxyError) else "no answer"
        raise ProxyRefusedError(
            502,
            f"Could not connect to {host} on port {port} through the owner's proxy in "
            f"{proxy.variable} ({cause}).",
        ) from None
    return stream.reader, stream.writer


class Proxy:
    def __init__(self, guard: Guard, link: Link, api: RuntimeApi | None = None) -> None:
        """With an `api`, a request for the proxy's own address goes there."""
        self._api = api
        self._api_origin = f"http://127.0.0.1:{link.port}" if api else ""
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
        api = {"AUTOMATON_URL": self._api_origin + self._api.path} if self._api else {}
        return {**lower, **upper, **api, "NODE_USE_ENV_PROXY": "1"}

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
        """Tell whether `name` in no_proxy, where it is a suffix, would hide a listed host."""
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
            client = await open_streams(opened, sock=connection)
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
                request = parse_request(await reader.readuntil(b"\r\n\r\n"), self._api_origin)
        except LimitOverrunError:
            raise ProxyRefusedError(431, f"Headers end at {MOST_HEAD_BYTES:,} bytes.") from None
        if (password := self._link.password) and not self._is_for_api(request):
            expected = b64encode(f"{_USER}:{password}".encode())
            if not hmac.compare_digest(request.credentials, expected):
                raise ProxyRefusedError(407, "Give the name and password that are in $http_proxy.")
        return request

    def _is_for_api(self, request: ProxyRequest) -> bool:
        return f"http://{request.host}:{request.port}" == self._api_origin

    async def _connect(self, request: ProxyRequest, opened: ExitStack) -> Streams:
        host, port = request.host, request.port
        if self._api and self._is_for_api(request):
            return await open_streams(opened, host=host, port=self._api.port)
        if host in _LOOPBACK_NAMES:
            # A name that the owner listed still leads to the command's own server, if it has one.
            with suppress(OSError):
                return await open_streams(opened, sock=await self._link.connect_inside(port))
        try:
            upstream = proxy_for("http" if request.onward else "https", host, port)
            async with self._look_ups:
                addresses = await self._guard.resolve(host, port, proxied=upstream is not None)
        except HostRefusedError as error:
            raise ProxyRefusedError(403, str(error)) from None
        except ProxySettingError as error:
            raise ProxyRefusedError(502, f"The owner's {error}") from None
        if upstream:
            return await _tunnel_to_any(opened, upstream, addresses, port)
        for address in addresses:
            with suppress(OSError):
                async with asyncio.timeout(_CONNECT_SECONDS):
                    return await open_streams(opened, host=address, port=port)
        raise ProxyRefusedError(502, f"{host} does not answer on port {port}.")

    def _note(self, reason: str) -> None:
        if reason not in self.refusals and len(self.refusals) < _MOST_REFUSALS_KEPT:
            self.refusals.append(reason)


async def open_streams(
    opened: ExitStack,
    host: str | None = None,
    port: int | None = None,
    sock: socket.socket | None = None,
) -> Streams:
    streams = await asyncio.open_connection(host, port, sock=sock, limit=MOST_HEAD_BYTES)
    return _abort_on_exit(opened, streams)


async def _tunnel_to_any(
    opened: ExitStack, upstream: OwnersProxy, addresses: list[str], port: int
) -> Streams:
    *first, last = addresses
    for address in first:
        with suppress(ProxyRefusedError):
            return _abort_on_exit(opened, await tunnel(upstream, address, port, _CONNECT_SECONDS))
    return _abort_on_exit(opened, await tunnel(upstream, last, port, _CONNECT_SECONDS))


def _abort_on_exit(opened: ExitStack, streams: Streams) -> Streams:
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

        def on_traffic() -> None:
            if not idle.expired():
                idle.reschedule(loop.time() + IDLE_SECONDS)

        server[1].write(request.onward or await _open_tunnel(client))
        sending = asyncio.create_task(copy_stream(client[0], server[1], on_traffic))
        try:
            if request.onward:
                await _pass_reply_head(server[0], client[1])
            await copy_stream(server[0], client[1], on_traffic)
        finally:
            sending.cancel()


async def _open_tunnel(client: Streams) -> bytes:
    """Accept a tunnel and return its first bytes, which must be TLS or HTTP, not mail or SSH."""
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
    client.write(with_connection_close(head))
    await client.drain()


async def copy_stream(
    source: StreamReader, target: StreamWriter, on_traffic: Callable[[], None] = lambda: None
) -> None:
    with suppress(OSError):
        while chunk := await source.read(2**16):
            on_traffic()
            target.write(chunk)
            await target.drain()
    with suppress(OSError):
        if target.can_write_eof():
            target.write_eof()
