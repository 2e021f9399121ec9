"""Carries the HTTP of one try between the SDK and the model's server, and can cut it off."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2

from automaton.core.errors import AutomatonError
from automaton.models.http_transport import Traffic, UnreadableReplyError, exchange
from automaton.models.messages import ModelResponse
from automaton.models.providers import Send
from automaton.models.sdk.calls import Headers, PartialReply


class ModelWire:
    def __init__(self, send: Send, traffic: Traffic) -> None:
        self.progress = PartialReply(ModelResponse.of(""), "")
        self.own_cause: BaseException | None = None
        """An error of ours that broke it, which the SDK reports as a failed connection."""
        self._send = send
        self._traffic = traffic
        self._response: httpx2.Response | None = None
        self._body: AsyncIterator[bytes] | None = None
        self._waiting: asyncio.Timeout | None = None
        self._is_cut = False

    async def send(
        self, method: str, url: str, headers: Headers, body: bytes
    ) -> tuple[int, Headers]:
        request = httpx2.Request(method, url, headers=headers, content=body)
        async with self._until_cut():
            self._response = response = await exchange(self._send, request, self._traffic)
        self.own_cause = None
        self._body = response.aiter_bytes()
        return response.status_code, response.headers.multi_items()

    async def read(self) -> bytes | None:
        assert self._body
        async with self._until_cut():
            return await anext(self._body, None)

    async def note(self, progress: PartialReply) -> None:
        self.progress = progress

    def cut(self) -> None:
        """Fail what the SDK waits for, and all that it asks for later."""
        self._is_cut = True
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    async def aclose(self) -> None:
        self.cut()
        for response in filter(None, (self._response, self._traffic.buffered)):
            await response.aclose()

    @asynccontextmanager
    async def _until_cut(self) -> AsyncIterator[None]:
        if self._is_cut:
            raise httpx2.ReadError("it was cut off")
        try:
            async with asyncio.timeout(None) as self._waiting:
                yield
        except Exception as error:
            causes = (error, error.__cause__)
            ours = (e for e in causes if isinstance(e, UnreadableReplyError | AutomatonError))
            self.own_cause = next(ours, None)
            if isinstance(error, httpx2.TransportError):
                raise
            raise httpx2.ReadError(str(error)) from None
        finally:
            self._waiting = None
