"""Answers a container's probes. The standard library's server, since this process stays small."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from automaton.core.errors import AutomatonError


@contextmanager
def answering(host: str, port: int, probes: Mapping[str, Callable[[], bool]]) -> Iterator[None]:
    """`probes` are by path."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            probe = probes.get(self.path)
            self.send_response_only(404 if probe is None else 200 if probe() else 503)
            self.end_headers()

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise AutomatonError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
