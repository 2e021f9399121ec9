"""Carries HTTP through the owner's proxy, and tells a request that never left from a lost one."""

import asyncio
from typing import Any

import httpx2

from automaton.core.proxies import OwnersProxy
from automaton.core.text import excerpt


class ProxyConnectError(httpx2.ConnectError):
    """Says that a request did not get past the proxy. It names the variable, never its value."""


class ProxyTransport(httpx2.AsyncHTTPTransport):
    """Raises `ProxyConnectError` for every failure before the request itself is written.

    httpx reports a proxy that hangs up or stalls in its handshake as an error in reading, which
    would leave a payment or a model call in doubt.
    """

    def __init__(self, proxy: OwnersProxy, limits: httpx2.Limits) -> None:
        super().__init__(proxy=proxy.url, limits=limits)
        self._variable = proxy.variable

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        written = False
        connecting = asyncio.timeout(request.extensions.get("timeout", {}).get("connect"))

        async def trace(event: str, details: dict[str, Any]) -> None:
            nonlocal written
            begun = event.endswith(".send_request_headers.started")
            if begun and details["request"].method != b"CONNECT" and not connecting.expired():
                written = True
                connecting.reschedule(None)

        request.extensions = {**request.extensions, "trace": trace}
        try:
            async with connecting:
                response = await super().handle_async_request(request)
        except (httpx2.TransportError, TimeoutError) as error:
            if written:
                raise
            timed_out = isinstance(error, TimeoutError | httpx2.TimeoutException)
            cause = "no answer in time" if timed_out else str(error) or type(error).__name__
            raise self._not_connected(request, cause) from None
        # Plain HTTP has no handshake, so the proxy's refusal comes as the reply.
        if response.status_code == 407 and request.url.scheme == "http":
            await response.aclose()
            raise self._not_connected(request, "407 Proxy Authentication Required")
        return response

    def _not_connected(self, request: httpx2.Request, cause: str) -> ProxyConnectError:
        host = request.extensions.get("sni_hostname", request.url.host)
        return ProxyConnectError(
            f"Could not connect to {host} through the proxy in {self._variable} "
            f"({excerpt(cause, 120).rstrip('.')}).",
            request=request,
        )
