"""Gets what a URL holds, through the address guard, or says what to do instead."""

import asyncio
import shlex
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

from pydantic import TypeAdapter

from automaton.core.address_guard import (
    Guard,
    HostRefusedError,
    UnresolvedHostError,
    canonical_host,
)
from automaton.core.errors import AutomatonError
from automaton.core.fields import FetchedUrl
from automaton.core.http import Http, HttpRequest, HttpResponse, UnreachedError
from automaton.core.proxies import is_loopback
from automaton.core.text import excerpt
from automaton.features.reading.parsing import MOST_INPUT_BYTES

_MOST_REDIRECTS = 10
_SECONDS = 60
_GONE = "Nothing is at this address. Check it, or follow a link from a page that exists."
_IF_OWN = (
    "If you mean a server of your own, none listens on that port: start it with exec and "
    "background=true, and use curl through exec."
)
_ADVICE = {
    401: "It needs a login, and web_fetch sends none. With a secret for this host, use exec.",
    402: "It asks for payment. x402_fetch can pay for it, if it is worth its price.",
    403: "The site refuses this request, so asking again will not help. Use another source.",
    404: _GONE,
    410: _GONE,
    429: "The site wants fewer requests. Wait before you ask it again.",
}


@dataclass(frozen=True)
class Download:
    url: str
    """Where the redirects ended."""
    content_type: str
    content: bytes


class StatusError(AutomatonError):
    """Says that the server gave an error, and keeps its reply, which may explain it."""

    def __init__(self, url: str, reply: HttpResponse) -> None:
        usual = "The site has a fault. Try later." if reply.status >= 500 else "Check the address."
        wait = excerpt(reply.headers.get("retry-after", ""), 40)
        super().__init__(
            f"HTTP {reply.status} from {excerpt(url, 200)}. {_ADVICE.get(reply.status, usual)}"
            + (f" Retry-After: {wait}." if wait else "")
        )
        self.reply = reply


def refuse_own_server(url: str, own_ports: Collection[int] | None) -> None:
    """Refuse a port of the agent's background commands: from here it would be the owner's."""
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    if own_ports and port in own_ports and _is_local(url):
        raise AutomatonError(
            f"Port {port} is your own background command's, which web_fetch cannot reach. Use curl "
            f"through exec: curl -sS {shlex.quote(excerpt(url, 200))}"
        )


def _is_local(url: str) -> bool:
    return is_loopback(canonical_host(urlsplit(url).hostname or ""))


async def download(url: str, guard: Guard, own_ports: Collection[int] | None) -> Download:
    """Follow a URL to its content. `own_ports` is None for a stranger, who can have no server."""
    try:
        async with asyncio.timeout(_SECONDS):
            url, reply = await _follow(url, guard, own_ports)
    except TimeoutError:
        raise AutomatonError(f"It did not arrive in {_SECONDS} s. Try later.") from None
    if not reply.ok:
        raise StatusError(url, reply)
    return Download(url, reply.headers.get("content-type", ""), _unpacked(reply))


async def _follow(
    url: str, guard: Guard, own_ports: Collection[int] | None
) -> tuple[str, HttpResponse]:
    http = Http()
    for redirects in range(_MOST_REDIRECTS + 1):
        refuse_own_server(url, own_ports)
        request = HttpRequest("GET", url, b"", {"accept": "*/*"}, _SECONDS, MOST_INPUT_BYTES)
        local = own_ports is not None and _is_local(url)
        try:
            reply = await http.send(request, guard)
        except UnresolvedHostError:
            raise
        except HostRefusedError as error:
            allow = f"adding {urlsplit(url).hostname} to sandbox.network"
            advice = f"Your owner can allow it by {allow}."
            if local:
                advice = (
                    f"{_IF_OWN} If you mean your owner's, they can open all their ports by {allow}."
                )
            raise HostRefusedError(
                f"{'It redirects, but ' if redirects else ''}{error} {advice}"
            ) from None
        except UnreachedError as error:
            if local:
                raise UnreachedError(f"{error} That is your owner's machine. {_IF_OWN}") from None
            raise
        if not (300 <= reply.status < 400 and (place := reply.headers.get("location"))):
            return url, reply
        try:
            url = TypeAdapter(FetchedUrl).validate_python(urljoin(url, place))
        except ValueError:
            raise AutomatonError(
                f"It redirects to {excerpt(place, 200)!r}, which is not a plain http(s) URL."
            ) from None
    raise AutomatonError(
        f"It redirects more than {_MOST_REDIRECTS} times. If it needs cookies, use the skill "
        "`browser`."
    )


def _unpacked(reply: HttpResponse) -> bytes:
    """Undo the compression that some servers apply although none was asked for."""
    coding = reply.headers.get("content-encoding", "").strip().lower()
    if coding in ("", "identity"):
        return reply.body
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # gzip or deflate.
    try:
        content = unpacker.decompress(reply.body, MOST_INPUT_BYTES + 1)
    except zlib.error:
        content = b""
    if len(content) > MOST_INPUT_BYTES:
        raise AutomatonError(f"The reply unpacks to over {MOST_INPUT_BYTES // 2**20} MB.")
    if not unpacker.eof:
        raise AutomatonError(
            f"The reply is packed as {excerpt(coding, 20)!r}, and cannot be unpacked. Try "
            "`curl --compressed` with exec."
        )
    return content
