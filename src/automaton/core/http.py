"""Sends the runtime's HTTP requests: bounded in time and size, never redirected or retried."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from automaton.core.address_guard import Guard
from automaton.core.errors import OutageError
from automaton.core.proxies import OwnersProxy, ProxySettingError, proxy_for
from automaton.core.text import json_object

if TYPE_CHECKING:
    import httpx2

# Shorter than servers keep connections, so that a payment is not sent down a dead one.
_KEEP_ALIVE_SECONDS = 2


class NoReplyError(OutageError):
    """Says that no reply came. The request may or may not have arrived."""


class UnreachedError(NoReplyError):
    """Says that no connection was made, so the request has not arrived."""


class NotConnectedError(UnreachedError):
    """Says that the request did not get past the owner's proxy, and so has not arrived."""


@dataclass(frozen=True)
class HttpRequest:
    method: str
    url: str
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout_seconds: float = 30
    most_reply_bytes: int = 16 * 2**20

    @classmethod
    def posting(cls, url: str, value: object, **more: Any) -> "HttpRequest":
        headers = {"content-type": "application/json", **more.pop("headers", {})}
        return cls("POST", url, to_json(value), headers, **more)


@dataclass(frozen=True)
class HttpResponse:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    """With names in lower case."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json_object(self) -> dict[str, Any]:
        return json_object(self.body)


def transport_for(
    url: str, keep_alive_seconds: float = _KEEP_ALIVE_SECONDS
) -> "httpx2.AsyncBaseTransport":
    """Make a transport to the URL's host: through the owner's proxy, or direct.

    Give it to a client as `transport`, which then reads no proxy variable itself. Raises
    `ProxySettingError` if the variable that applies is unusable. A request that does not get past
    the proxy raises `httpx2.ConnectError`.
    """
    import httpx2

    return _transport(_proxy_to(httpx2.URL(url)), keep_alive_seconds)


class Http:
    def __init__(self) -> None:
        # Not clients, which would keep cookies.
        self._transports: dict[OwnersProxy | None, httpx2.AsyncBaseTransport] = {}

    async def send(self, request: HttpRequest, guard: Guard | None = None) -> HttpResponse:
        """Send one request. Leave `guard` out only for a URL that the owner configured."""
        import httpx2

        from automaton.core.proxy_transport import ProxyConnectError

        host = "the server"
        try:
            url = httpx2.URL(request.url)
            # Only the host is ever named: the rest of a URL may hold a key.
            host = url.raw_host.decode()
            # Chosen by the name, which a guarded request replaces with an address.
            proxy = _proxy_to(url)
            async with asyncio.timeout(request.timeout_seconds):
                if guard is None:
                    return await self._exchange(request, url, proxy, {})
                return await self._exchange_guarded(request, url, proxy, guard)
        except (ProxySettingError, ProxyConnectError) as error:
            raise NotConnectedError(str(error)) from None
        except TimeoutError:
            raise NoReplyError(f"{host} did not answer in {request.timeout_seconds:g} s.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            kind = UnreachedError if isinstance(error, httpx2.ConnectError) else NoReplyError
            raise kind(f"No answer from {host} ({type(error).__name__}).") from None

    async def _exchange_guarded(
        self, request: HttpRequest, url: "httpx2.URL", proxy: OwnersProxy | None, guard: Guard
    ) -> HttpResponse:
        import httpx2

        port = url.port or (443 if url.scheme == "https" else 80)
        *first, last = await guard.resolve(url.raw_host.decode(), port, proxied=proxy is not None)
        # Not kept open, or another name at the same address would reuse its certificate check.
        pinned = {"host": url.netloc.decode(), "connection": "close"}
        for address in first:
            try:
                return await self._exchange(request, url, proxy, pinned, address)
            except httpx2.ConnectError:
                continue
        return await self._exchange(request, url, proxy, pinned, last)

    async def _exchange(
        self,
        request: HttpRequest,
        url: "httpx2.URL",
        proxy: OwnersProxy | None,
        pinned: dict[str, str],
        address: str = "",
    ) -> HttpResponse:
        import httpx2

        if proxy not in self._transports:
            self._transports[proxy] = _transport(proxy)
        # Uncompressed, so that the limit on size means what it says.
        fixed = {"accept-encoding": "identity", "user-agent": "automaton", **pinned}
        # A silent proxy is given up before the whole request is, whose fate would be unknown.
        timeout = {"connect": request.timeout_seconds / 2} if proxy else {}
        reply = await self._transports[proxy].handle_async_request(
            httpx2.Request(
                request.method,
                url.copy_with(host=address) if address else url,
                content=request.body or None,
                headers={**request.headers, **fixed},
                extensions={"sni_hostname": url.raw_host.decode(), "timeout": timeout},
            )
        )
        async with aclosing(reply):
            body = bytearray()
            async for chunk in reply.aiter_raw():
                body += chunk
                if len(body) > (most := request.most_reply_bytes):
                    size = f"{most // 2**20} MB" if most >= 2**20 else f"{most // 2**10} KB"
                    raise NoReplyError(f"The reply is over {size}.")
            return HttpResponse(reply.status_code, bytes(body), dict(reply.headers))


def _proxy_to(url: "httpx2.URL") -> OwnersProxy | None:
    return proxy_for(url.scheme, url.raw_host.decode(), url.port)


def _transport(
    proxy: OwnersProxy | None, keep_alive_seconds: float = _KEEP_ALIVE_SECONDS
) -> "httpx2.AsyncBaseTransport":
    import httpx2

    from automaton.core.proxy_transport import ProxyTransport

    limits = httpx2.Limits(max_connections=100, keepalive_expiry=keep_alive_seconds)
    return ProxyTransport(proxy, limits) if proxy else httpx2.AsyncHTTPTransport(limits=limits)
