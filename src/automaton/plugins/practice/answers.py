"""Answers behind the gateway, with a stand-in or a model server on this machine."""

import ipaddress
import json
from collections.abc import Awaitable, Callable
from typing import Any

import httpx

from automaton.core.errors import AutomatonError, InputError
from automaton.plugins.practice.http import parse_json

Answer = Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]
"""Gives a chat completion for a chat-completions request."""

_STAND_IN_WORDS = (
    "I am the practice network's stand-in, not a model. Your payment worked. "
    "For real answers, start `automaton practice serve` with --upstream."
)
_TIMEOUT_SECONDS = 600


def estimate_tokens(value: object) -> int:
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False)) // 4


def completion(
    request: dict[str, Any], text: str | None, calls: list[tuple[str, str, str]]
) -> dict[str, Any]:
    """Build a chat completion. Each call is an id, a tool's name and its arguments as JSON."""
    message: dict[str, Any] = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": given}}
            for call_id, name, given in calls
        ]
    read, written = estimate_tokens(request), estimate_tokens(message)
    return {
        "id": "stand-in",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [
            {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        ],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


async def stand_in(request: dict[str, Any]) -> dict[str, Any]:
    return completion(request, _STAND_IN_WORDS, [])


class Upstream:
    """Asks an OpenAI-compatible server. It gets no key, and no proxy or redirect is followed."""

    def __init__(self, base_url: str) -> None:
        url = _on_loopback(base_url)
        path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._url = url.copy_with(path=f"{path}/chat/completions")

    async def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            async with httpx.AsyncClient(trust_env=False, timeout=_TIMEOUT_SECONDS) as client:
                response = await client.post(self._url, json=request)
            completion = parse_json(response.content) if response.is_success else None
        except (httpx.HTTPError, ValueError) as error:
            raise AutomatonError(f"{self._url} gave no usable answer: {error!r}.") from None
        if not isinstance(completion, dict):
            raise AutomatonError(
                f"{self._url} answered {response.status_code}: {response.text[:300]}"
            )
        return completion


def _on_loopback(typed: str) -> httpx.URL:
    try:
        url = httpx.URL(typed.strip())
        local = url.host == "localhost" or ipaddress.ip_address(url.host).is_loopback
        if local and url.scheme in ("http", "https") and not url.userinfo:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise InputError(
        "The upstream must be on loopback and need no password, so that play money never runs "
        "up a real bill. Give a URL such as http://127.0.0.1:11434/v1."
    )
