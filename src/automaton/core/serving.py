"""Serves an ASGI application inside the running event loop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import uvicorn
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from uvicorn.protocols.http.h11_impl import H11Protocol

from automaton.core.errors import AutomatonError

MOST_CONNECTIONS = 512
SLOWEST_REQUEST_SECONDS = 10
_SLOW_READER_CHECKS = 5
_DATE_SECONDS = 5


class _GuardedProtocol(H11Protocol):
    """Bounds strangers' connections in number and time. uvicorn alone would wait for ever."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > MOST_CONNECTIONS:
            self._refuse("503 Service Unavailable")
        else:
            self._await_request()

    def on_response_complete(self) -> None:
        self._await_request()
        super().on_response_complete()

    def resume_writing(self) -> None:
        """Start the wait anew, since the reader of a long reply has taken more of it."""
        self._await_request()
        super().resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def _await_request(self, *, checks_left: int = _SLOW_READER_CHECKS) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(
            SLOWEST_REQUEST_SECONDS, self._check_progress, checks_left
        )

    def _check_progress(self, checks_left: int) -> None:
        if self.transport.get_write_buffer_size():
            self._await_request(
                checks_left=checks_left - 1
            ) if checks_left else self.transport.abort()
        elif self.cycle is None or self.cycle.response_complete:
            self._refuse("408 Request Timeout")
        else:
            self._await_request(checks_left=checks_left)

    def _refuse(self, status: str) -> None:
        reply = f"HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
        self.transport.write(reply.encode())
        self.transport.abort()


class _EmbeddedServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = asyncio.Event()

    async def main_loop(self) -> None:
        """Renew the `Date` header until stopped. uvicorn's loop wakes ten times a second."""
        while not self.stopping.is_set():
            await self.on_tick(0)
            with suppress(TimeoutError):
                async with asyncio.timeout(_DATE_SECONDS):
                    await self.stopping.wait()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the program that hosts this server."""
        yield


def listen(port: int, host: str = "127.0.0.1") -> socket.socket:
    """Open a listening socket. Port 0 picks a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise AutomatonError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    # Connections inherit this. Without it a reply sent in two writes waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def free_port() -> int:
    with listen(0) as listener:
        return int(listener.getsockname()[1])


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serving(
    app: Any, listener: socket.socket, *, guarded: bool = False
) -> AsyncIterator[None]:
    """Serve `app` while the block runs. Set `guarded` if strangers can reach it."""
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="critical",
        lifespan="off",
        ws="none",
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=1,
        http=_GuardedProtocol if guarded else H11Protocol,
    )
    server = _EmbeddedServer(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.stopping.set()
        await running


async def read_body(request: Request, most_bytes: int, seconds: float | None = None) -> bytes:
    seconds = seconds or SLOWEST_REQUEST_SECONDS
    too_large = HTTPException(413, f"The request is larger than {most_bytes:,} bytes.")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(seconds):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body took over {seconds:g} seconds.") from None
    return bytes(body)
