"""Passes `/{port}/...` on to the agent's own server on that port."""

import asyncio
import re
import socket
from collections.abc import Iterable

import h11
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from automaton.core.serving import read_body
from automaton.features.shop.ports import Servers

MOST_REQUEST_BYTES = 2**20
MOST_REPLY_BYTES = 8 * 2**20
MOST_SECONDS = 30
MOST_AT_ONCE = 32
_FRAMING = {
    *(b"connection", b"keep-alive", b"transfer-encoding", b"te", b"trailer", b"upgrade"),
    *(b"expect", b"content-length"),
}
# A browser shares cookies among all ports of a host, the owner's dashboard included.
_NOT_SENT = {*_FRAMING, b"cookie", b"host", b"x-forwarded-prefix"}
_NOT_RETURNED = {*_FRAMING, b"set-cookie", b"clear-site-data", b"date"}
# Gives the agent's pages an origin of their own, and not the shop's.
_OWN_ORIGIN = (b"content-security-policy", b"sandbox allow-scripts allow-forms")

Headers = list[tuple[bytes, bytes]]


class ReverseProxy:
    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._visitors = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._visitors >= MOST_AT_ONCE:
            return await PlainTextResponse("Too busy.\n", 503)(scope, receive, send)
        self._visitors += 1
        try:
            response = await self._answer(Request(scope, receive))
            await response(scope, receive, send)
        finally:
            self._visitors -= 1

    async def _answer(self, request: Request) -> Response:
        try:
            async with asyncio.timeout(MOST_SECONDS):
                return await self._forward(request)
        except HTTPException as refusal:
            return PlainTextResponse(f"{refusal.detail}\n", refusal.status_code)
        except TimeoutError:
            return PlainTextResponse("The server took too long.\n", 504)
        except (OSError, h11.ProtocolError):
            return PlainTextResponse("The server does not answer.\n", 502)

    async def _forward(self, request: Request) -> Response:
        scope = request.scope
        root = scope.get("root_path", "").encode()
        route = re.fullmatch(rb"/(\d{1,5})(/.*)?", scope["raw_path"].removeprefix(root))
        connection = await self._servers.connect(int(route[1])) if route else None
        if route is None or connection is None:
            raise HTTPException(404, "No server is exposed there.")
        with connection:
            body = await read_body(request, MOST_REQUEST_BYTES, MOST_SECONDS)
            query = scope["query_string"]
            head = h11.Request(
                method=request.method,
                target=(route[2] or b"/") + (b"?" + query if query else b""),
                headers=[
                    (b"host", b"127.0.0.1:" + route[1]),
                    (b"x-forwarded-prefix", root + b"/" + route[1]),
                    (b"content-length", b"%d" % len(body)),
                    (b"connection", b"close"),
                    *_without(scope["headers"], _NOT_SENT),
                ],
            )
            return await _exchange(connection, head, body)


async def _exchange(connection: socket.socket, head: h11.Request, body: bytes) -> Response:
    loop, http = asyncio.get_running_loop(), h11.Connection(h11.CLIENT)
    parts = (http.send(head), http.send(h11.Data(body)), http.send(h11.EndOfMessage()))
    await loop.sock_sendall(connection, b"".join(part or b"" for part in parts))
    reply, content, received = None, bytearray(), 0
    while not isinstance(event := http.next_event(), h11.EndOfMessage):
        if isinstance(event, h11.Response):
            reply = event
        elif isinstance(event, h11.Data):
            content += event.data
        elif event is h11.PAUSED:
            raise HTTPException(502, "The server opened a tunnel, which this door does not pass.")
        elif not isinstance(event, h11.InformationalResponse):
            chunk = await loop.sock_recv(connection, 2**16)
            if (received := received + len(chunk)) > MOST_REPLY_BYTES:
                raise HTTPException(502, f"A reply is at most {MOST_REPLY_BYTES:,} bytes.")
            http.receive_data(chunk)
            # Reading does not yield while data waits, and nor would the time limit apply.
            await asyncio.sleep(0)
    if reply is None or reply.status_code > 599:
        raise HTTPException(502, "The server's reply is not HTTP.")
    response = Response(bytes(content), reply.status_code)
    response.raw_headers += [*_without(reply.headers, _NOT_RETURNED), _OWN_ORIGIN]
    return response


def _without(headers: Iterable[tuple[bytes, bytes]], names: set[bytes]) -> Headers:
    return [(name, value) for name, value in headers if name not in names]
