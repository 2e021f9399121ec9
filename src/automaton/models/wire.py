"""Carries the HTTP of one try between the SDK and the model's server, and can cut it off."""

import asyncio
from contextlib import aclosing

import httpx2

from automaton.core.errors import AutomatonError
from automaton.models.http_transport import Traffic, UnreadableReplyError, exchange
from automaton.models.messages import ModelResponse
from automaton.models.providers import Send
from automaton.models.sdk.calls import Headers, PartialReply


class ModelWire:
    """Reads ahead, and gives the SDK all that has come at once: each piece costs a round trip."""

    def __init__(self, send: Send, traffic: Traffic) -> None:
        self.progress = PartialReply(ModelResponse.of(""), "")
        self.own_cause: BaseException | None = None
        """An error of ours that broke it, which the SDK reports as a failed connection."""
        self._send = send
        self._traffic = traffic
        self._is_cut = False
        self._receiving: asyncio.Task[None] | None = None
        self._response: httpx2.Response | None = None
        self._unread = bytearray()
        self._news = asyncio.Event()

    async def send(
        self, method: str, url: str, headers: Headers, body: bytes
    ) -> tuple[int, Headers]:
        if self._is_cut:
            raise httpx2.ReadError("it was cut off")
        await self._stop_receiving()
        self._response = self.own_cause = None
        self._unread.clear()
        request = httpx2.Request(method, url, headers=headers, content=body)
        self._receiving = asyncio.create_task(self._receive(request))
        self._receiving.add_done_callback(lambda _: self._news.set())
        while self._response is None:
            if not await self._more():
                raise httpx2.ReadError("no reply came")
        return self._response.status_code, self._response.headers.multi_items()

    async def read(self) -> bytes | None:
        while not self._unread:
            if not await self._more():
                return None
        piece, self._unread = bytes(self._unread), bytearray()
        return piece

    async def note(self, progress: PartialReply) -> None:
        self.progress = progress

    def cut(self) -> None:
        """Hang up. The SDK gets what has come, and then an error."""
        self._is_cut = True
        if self._receiving:
            self._receiving.cancel()

    async def aclose(self) -> None:
        self._is_cut = True
        await self._stop_receiving()
        if self._traffic.buffered:
            await self._traffic.buffered.aclose()

    async def _receive(self, request: httpx2.Request) -> None:
        async with aclosing(await exchange(self._send, request, self._traffic)) as response:
            self._response = response
            self._news.set()
            async for piece in response.aiter_bytes():
                self._unread += piece
                self._news.set()

    async def _more(self) -> bool:
        """Wait for news. Say False at the reply's end, and raise if it broke."""
        assert self._receiving
        if not self._receiving.done():
            self._news.clear()
            await self._news.wait()
            return True
        if self._receiving.cancelled():
            raise httpx2.ReadError("it was cut off")
        if (error := self._receiving.exception()) is None:
            return False
        causes = (error, error.__cause__)
        ours = (each for each in causes if isinstance(each, UnreadableReplyError | AutomatonError))
        self.own_cause = next(ours, None)
        raise error if isinstance(error, httpx2.TransportError) else httpx2.ReadError(str(error))

    async def _stop_receiving(self) -> None:
        if self._receiving:
            if not self._receiving.cancelling():
                self._receiving.cancel()
            await asyncio.gather(self._receiving, return_exceptions=True)
