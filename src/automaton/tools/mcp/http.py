"""The SDK's streamable HTTP transport, with a bearer token and a bound on what it reads."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx2
from mcp.client._transport import TransportStreams
from mcp.client.streamable_http import streamable_http_client

from automaton.core.address_guard import canonical_host
from automaton.core.errors import AutomatonError
from automaton.core.fields import is_local
from automaton.core.http import transport_for
from automaton.sandbox.vault import Secret
from automaton.tools.mcp.limits import MOST_BYTES, Quota


@asynccontextmanager
async def http_transport(
    url: str, token: Secret | None, quota: Quota, fail: Callable[[str], None]
) -> AsyncIterator[TransportStreams]:
    """Only the owner names a URL, so it may be a private one. The SDK stays on its origin."""

    async def inspect(response: httpx2.Response) -> None:
        if response.status_code in (401, 403) and response.request.method == "POST":
            fail(f"refused access (HTTP {response.status_code}); the owner should check its secret")
        if response.headers.get("content-encoding", "identity") != "identity":
            # The quota could not tell how large it becomes.
            fail("sent a compressed reply, which was not asked for")
            raise httpx2.ReadError("The reply is compressed.")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Counted(response.stream, quota)

    headers = {"accept-encoding": "identity"} | (_authorization(url, token) if token else {})
    async with (
        httpx2.AsyncClient(
            headers=headers,
            timeout=None,
            transport=transport_for(url),
            event_hooks={"response": [inspect]},
        ) as client,
        streamable_http_client(url, http_client=client, max_sse_event_size=MOST_BYTES) as streams,
    ):
        yield streams


def _authorization(url: str, token: Secret) -> dict[str, str]:
    parts = urlsplit(url)
    if (host := canonical_host(parts.hostname or "")) not in token.hosts:
        raise AutomatonError(f"{token.name} is a secret for {', '.join(token.hosts)}, not {host}.")
    if parts.scheme != "https" and not is_local(url):
        raise AutomatonError(f"{token.name} would travel unencrypted. Use an https:// URL.")
    if not (token.value.isascii() and token.value.isprintable()):
        raise AutomatonError(f"{token.name} is not one line of ASCII, as a bearer token must be.")
    return {"authorization": f"Bearer {token.value}"}


class _Counted(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, quota: Quota) -> None:
        self._stream = stream
        self._quota = quota

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            if not self._quota.admits(len(chunk)):
                raise httpx2.ReadError("The reply is too large.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
