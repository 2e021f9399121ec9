"""Gets what a URL holds, through the address guard, or says what to do instead."""

import asyncio
import zlib
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

from pydantic import TypeAdapter

from automaton.core.address_guard import Guard, HostRefusedError, UnresolvedHostError
from automaton.core.errors import AutomatonError
from automaton.core.fields import FetchedUrl
from automaton.core.http import Http, HttpRequest, HttpResponse
from automaton.core.text import excerpt
from automaton.features.reading.parsing import MOST_INPUT_BYTES

_MOST_REDIRECTS = 10
_SECONDS = 60
_GONE = "Nothing is at this address. Check it, or follow a link from a page that exists."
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


async def download(url: str, guard: Guard) -> Download:
    try:
        async with asyncio.timeout(_SECONDS):
            url, reply = await _follow(url, guard)
    except TimeoutError:
        raise AutomatonError(f"It did not arrive in {_SECONDS} s. Try later.") from None
    if not reply.ok:
        raise StatusError(url, reply)
    return Download(url, reply.headers.get("content-type", ""), _unpacked(reply))


async def _follow(url: str, guard: Guard) -> tuple[str, HttpResponse]:
    http = Http()
    for redirects in range(_MOST_REDIRECTS + 1):
        request = HttpRequest("GET", url, b"", {"accept": "*/*"}, _SECONDS, MOST_INPUT_BYTES)
        try:
            reply = await http.send(request, guard)
        except UnresolvedHostError:
            raise
        except HostRefusedError as error:
            raise HostRefusedError(
                f"{'It redirects, but ' if redirects else ''}{error} Your owner can allow it by "
                f"adding {urlsplit(url).hostname} to sandbox.network."
            ) from None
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
