"""The little HTTP that the proxy reads and writes. Bodies pass through unread."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from automaton.core.address_guard import canonical_host
from automaton.core.errors import AutomatonError

REQUEST_LINE = re.compile(rb"([A-Z]{3,20}) ([!-~]+) (HTTP/1\.[01])")
_FIELD = re.compile(rb"[\w!#$%&'*+.^`|~-]+:[^\r\n\0]*")
_FOR_THE_PROXY = (b"connection:", b"keep-alive:", b"proxy-")
_HTTP_ONLY = "Only HTTP and HTTPS go through this proxy."


class ProxyRefusedError(AutomatonError):
    def __init__(self, status: int, reason: str = _HTTP_ONLY) -> None:
        super().__init__(reason)
        self.status = status

    @property
    def reply(self) -> bytes:
        """The reason is also the status text, which is all that some clients show."""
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


def parse_request(head: bytes) -> ProxyRequest:
    first, *fields = _lines(head)
    line = REQUEST_LINE.fullmatch(first)
    if not line or not all(map(_FIELD.fullmatch, fields)):
        raise ProxyRefusedError(400)
    method, target, version = (part.decode() for part in line.groups())
    tunnel = method == "CONNECT"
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
    onward = _closing(f"{method} {path} {version}".encode(), [named, *others])
    return ProxyRequest(host, port, credentials, onward)


def last_on_its_connection(head: bytes) -> bytes:
    """Otherwise a client would send its next request, for any host, to this same server."""
    first, *fields = _lines(head)
    return _closing(first, fields)


def _lines(head: bytes) -> list[bytes]:
    return head.removesuffix(b"\r\n\r\n").split(b"\r\n")


def _closing(first: bytes, fields: list[bytes]) -> bytes:
    kept = (field for field in fields if not field.lower().startswith(_FOR_THE_PROXY))
    return b"\r\n".join([first, *kept, b"Connection: close", b"", b""])
