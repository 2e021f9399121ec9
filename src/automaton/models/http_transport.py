"""Reads every reply and error before the provider's SDK does, and puts it in the regular form.

It goes by what a body holds, never by its status or its declared type alone.
"""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx2

from automaton.models.chat_repair import ChunkRepairer, repair_completion, unwrapped
from automaton.models.faults import ServerMessage
from automaton.models.providers import Send
from automaton.models.server_quirks import Quirks

_MOST_BYTES = 128 * 2**20
_TIMEOUTS = {"connect": 10, "pool": 10, "read": None, "write": None}
_EVENT_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b"error:", b":")
_BLANK = b" \t\r\n\xef\xbb\xbf"
_LINE_END = re.compile(rb"\r\n?|\n")
# The usage follows the finish reason. After the last event, only the connection is worth a wait.
_USAGE_SECONDS, _CLOSING_SECONDS = 10, 0.25
_IDLE_EVENTS = ("ping", "keepalive")
_OPENING_EVENTS = ("message_start", "response.created", "response.queued", "response.in_progress")
_FINAL_EVENTS = ("message_stop", "response.completed", "response.incomplete")
_WRITING_EVENTS = ("response.output_text.delta", "response.function_call_arguments.delta")
_TOKEN_FIELDS = ("content", "reasoning", "reasoning_content", "reasoning_details", "tool_calls")
# More of a call than this in pieces shows that the server does not hold its arguments back.
_STREAMED_ARGUMENT_CHARACTERS = 200


class UnreadableReplyError(Exception):
    """Stops the SDK. The `Traffic` says why."""


@dataclass
class Traffic:
    """Records what has passed on the wire for one try."""

    quirks: Quirks
    model: str
    streaming: bool
    """Whether the SDK expects a stream."""
    sent: bytes = b""
    complaint: ServerMessage | None = None
    buffered: httpx2.Response | None = None
    """A reply in the form that the SDK did not expect. It gets it when it asks for that form."""
    started: bool = False
    """Whether the model has produced a token."""
    finished: bool = False
    mid_passage: bool = False
    """Whether the model was writing something in which it has no reason to pause."""
    heard_at: float = field(default_factory=time.monotonic)
    progressed_at: float = field(default_factory=time.monotonic)


async def exchange(send: Send, request: httpx2.Request, traffic: Traffic) -> httpx2.Response:
    """Send the SDK's request, and give the reply in the form that the SDK expects."""
    if buffered := traffic.buffered:
        traffic.buffered = None
        return buffered
    request = _amended(request, traffic.quirks)
    request.extensions = {**request.extensions, "timeout": _TIMEOUTS}
    traffic.sent = request.content
    response = await send(request)
    try:
        chat = request.url.path.endswith("/chat/completions")
        return await _receive(response, traffic, chat=chat)
    except BaseException:
        if traffic.buffered is None:
            await response.aclose()
        raise


def _amended(request: httpx2.Request, quirks: Quirks) -> httpx2.Request:
    if not quirks.dropped_fields and not quirks.other_limit_name:
        return request
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}
    body = quirks.amended(json.loads(request.content))
    return httpx2.Request(request.method, request.url, headers=headers, json=body)


async def _receive(response: httpx2.Response, traffic: Traffic, *, chat: bool) -> httpx2.Response:
    chunks, body = _chunks(response, traffic), bytearray()
    async for chunk in chunks:
        body += chunk if body else chunk.lstrip(_BLANK)
        if response.is_success and body.startswith(_EVENT_FIELDS):
            events = _EventStream(response, chunks, bytes(body), traffic, chat=chat)
            stream = httpx2.Response(
                200, headers={"content-type": "text/event-stream"}, stream=events
            )
            return _hand_over(stream, traffic, streamed=True)
    if not response.is_success:
        traffic.complaint = ServerMessage.of_response(response.status_code, bytes(body))
    elif not (reply := _parsed(body)):
        raise UnreadableReplyError("the reply is not JSON" if body else "the reply has no body")
    elif complaint := ServerMessage.inside(reply):
        traffic.complaint = complaint
    else:
        traffic.started = traffic.finished = True
        whole = _whole(repair_completion(reply, traffic.model) if chat else reply)
        traffic.quirks.streams = False
        return _hand_over(whole, traffic, streamed=False)
    headers = {k: v for k, v in response.headers.items() if k.startswith("retry-after")}
    return httpx2.Response(traffic.complaint.status, headers=headers, content=bytes(body))


async def _chunks(response: httpx2.Response, traffic: Traffic) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        traffic.heard_at = time.monotonic()
        if (size := size + len(chunk)) > _MOST_BYTES:
            raise UnreadableReplyError(f"the reply is over {_MOST_BYTES // 2**20} MB")
        yield chunk


def _hand_over(response: httpx2.Response, traffic: Traffic, *, streamed: bool) -> httpx2.Response:
    if streamed == traffic.streaming:
        return response
    traffic.buffered, traffic.streaming = response, streamed
    raise UnreadableReplyError("the reply came in the other form")


def _whole(reply: dict[str, Any]) -> httpx2.Response:
    # Escaped to ASCII, because a reply may hold half of a surrogate pair.
    content = json.dumps(reply).encode()
    return httpx2.Response(200, headers={"content-type": "application/json"}, content=content)


def _parsed(data: bytes | bytearray) -> dict[str, Any]:
    try:
        return unwrapped(json.loads(data.decode(errors="replace"), strict=False))
    except (ValueError, RecursionError):
        return {}


class _EventStream(httpx2.AsyncByteStream):
    """Passes server-sent events on in their regular form, and notes how far the reply has come."""

    def __init__(
        self,
        response: httpx2.Response,
        chunks: AsyncIterator[bytes],
        beginning: bytes,
        traffic: Traffic,
        *,
        chat: bool,
    ) -> None:
        self._response = response
        self._chunks = chunks
        self._beginning = beginning
        self._traffic = traffic
        self._repairer = ChunkRepairer(traffic.model) if chat else None
        self._ended = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        unread, data = b"", b""
        chunk: bytes | None = self._beginning
        async with aclosing(self):
            while not self._ended:
                *lines, unread = _LINE_END.split(unread + (b"\n\n" if chunk is None else chunk))
                for line in lines:
                    name, _, value = line.partition(b":")
                    if name == b"error":
                        value = json.dumps({"error": _parsed(value) or str(value)[2:-1]}).encode()
                    if name in (b"data", b"error"):
                        data += value
                    # Without waiting for the blank line, which some servers leave out.
                    if data and (event := self._event(data, last_line=not line)) is not None:
                        data = b""
                        yield event
                if chunk is None:
                    return
                chunk = await self._next_chunk()

    async def aclose(self) -> None:
        await self._response.aclose()

    async def _next_chunk(self) -> bytes | None:
        if not (self._traffic.finished or self._ended):
            return await anext(self._chunks, None)
        with suppress(TimeoutError, httpx2.TransportError):
            async with asyncio.timeout(_CLOSING_SECONDS if self._ended else _USAGE_SECONDS):
                return await anext(self._chunks, None)
        return None

    def _event(self, data: bytes, *, last_line: bool) -> bytes | None:
        """Give what the SDK should read for this data, or None if more lines of it may follow."""
        traffic = self._traffic
        if data.strip() == b"[DONE]":
            self._ended = True
            traffic.finished |= self._repairer is not None
            return b""
        if not (event := _parsed(data)):
            if last_line and data.lstrip().startswith(b'{"') and not traffic.finished:
                raise UnreadableReplyError("a part of the stream is damaged")
            return b"" if last_line else None
        if complaint := ServerMessage.inside(event):
            traffic.complaint = complaint
            raise UnreadableReplyError(str(complaint))
        if event.get("type") in _IDLE_EVENTS:
            return b""
        if self._repairer:
            event = self._repairer.repair(event)
            self._note_chunk(event, self._repairer)
            return f"data: {json.dumps(event)}\n\n".encode()
        self._note_typed(event)
        return f"event: {event.get('type')}\ndata: {json.dumps(event)}\n\n".encode()

    def _note_chunk(self, chunk: dict[str, Any], repairer: ChunkRepairer) -> None:
        traffic = self._traffic
        for choice in chunk["choices"]:
            delta = choice["delta"]
            if any(delta.get(key) for key in (*_TOKEN_FIELDS, "refusal")):
                traffic.started, traffic.progressed_at = True, time.monotonic()
                # Nothing marks the end of a text, and a call that is held back may follow it.
                text = delta.get("content")
                traffic.mid_passage = (
                    repairer.argument_characters > _STREAMED_ARGUMENT_CHARACTERS
                    if delta["tool_calls"]
                    else isinstance(text, str) and (text.rstrip(" ")[-1:].isalnum() or text == ",")
                )
            if choice["finish_reason"]:
                traffic.finished, traffic.mid_passage = True, False

    def _note_typed(self, event: dict[str, Any]) -> None:
        """Follow a stream of the Responses API or of Anthropic's."""
        traffic, kind, delta = self._traffic, event.get("type"), unwrapped(event.get("delta"))
        if kind in _OPENING_EVENTS:
            return
        self._ended = kind in _FINAL_EVENTS
        traffic.finished |= self._ended or bool(delta.get("stop_reason"))
        traffic.mid_passage = kind in _WRITING_EVENTS or delta.get("type") == "text_delta"
        traffic.progressed_at = time.monotonic()
        only_event, traffic.started = not traffic.started, True
        if self._ended and only_event and unwrapped(event.get("response")).get("output"):
            # The SDK builds a reply from the pieces, and this server sent none.
            _hand_over(_whole(event["response"]), traffic, streamed=False)
