"""Bills a request as a provider with prompt caching and a half-price tier would."""

import json
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import takewhile

import bpe_openai

_ENCODING = bpe_openai.get_encoding("o200k_base")
_FRAMING = [-1, -2, -3]
# gpt-5.2, in dollars per token.
_INPUT, _CACHED, _OUTPUT = (Decimal(price) / 10**6 for price in ("1.75", "0.175", "14"))


def tokens(text):
    return list(_ENCODING.encode(text, disallowed_special=())) if text else []


def request_tokens(request):
    tools = json.dumps(request.get("tools", []), separators=(",", ":"), ensure_ascii=False)
    sequence = tokens(tools)
    for message in messages_in(request):
        sequence += _FRAMING + tokens(message["role"]) + tokens(message["content"])
        for call in message.get("tool_calls", []):
            sequence += tokens(call["function"]["name"]) + tokens(call["function"]["arguments"])
    return sequence


def messages_in(request):
    """Those of chat completions or Responses, each with its content as one text."""
    messages = request.get("messages") or _as_messages(request)
    return [message | {"content": _text(message.get("content"))} for message in messages]


def _text(content):
    return "".join(part["text"] for part in content) if isinstance(content, list) else content or ""


def _as_messages(request):
    """The items of a request to the Responses API, as the messages that they stand for."""
    messages = [
        {"role": "system", "content": text} for text in [request.get("instructions")] if text
    ]
    for item in request["input"]:
        if item.get("type") == "function_call":
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            messages[-1].setdefault("tool_calls", []).append({"function": item})
        elif item.get("type") == "function_call_output":
            messages.append({"role": "tool", "content": item["output"]})
        elif content := item.get("content"):
            messages.append({"role": item["role"], "content": content})
    return messages


@dataclass
class Meter:
    """Fills in the usage of scripted answers, and keeps the bill."""

    calls: list = field(default_factory=list)
    """Input, cached and output tokens."""
    flex: list = field(default_factory=list)
    """For each call, whether it asked for the half-price tier."""
    _previous: list = field(default_factory=list)

    def billing(self, answer):
        return lambda request: replace(answer, usage=self._usage(request, answer))

    def dollars(self, *, caching=True):
        return sum(
            ((read - cached * caching) * _INPUT + cached * caching * _CACHED + written * _OUTPUT)
            / (2 if flex else 1)
            for (read, cached, written), flex in zip(self.calls, self.flex, strict=True)
        )

    def start_again(self):
        """Forget the bill so far. The cache stays."""
        self.calls.clear()
        self.flex.clear()

    def expire_cache(self):
        self._previous = []

    def _usage(self, request, answer):
        sequence = request_tokens(request)
        pairs = zip(sequence, self._previous, strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        cached = shared // 128 * 128 if shared >= 1024 else 0
        written = len(tokens(answer.text)) + sum(
            len(tokens(name)) + len(tokens(json.dumps(given))) for name, given in answer.calls
        )
        self._previous = sequence
        self.calls.append((len(sequence), cached, written))
        self.flex.append(request.get("service_tier") == "flex")
        return {
            "prompt_tokens": len(sequence),
            "completion_tokens": written,
            "total_tokens": len(sequence) + written,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
