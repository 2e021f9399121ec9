"""Bills a chat-completions request as a provider with prompt caching would."""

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
    for message in request["messages"]:
        sequence += _FRAMING + tokens(message["role"]) + tokens(message.get("content"))
        for call in message.get("tool_calls", []):
            sequence += tokens(call["function"]["name"]) + tokens(call["function"]["arguments"])
    return sequence


@dataclass
class Meter:
    """Fills in the usage of scripted answers, and keeps the bill."""

    calls: list = field(default_factory=list)
    """Input, cached and output tokens."""
    _previous: list = field(default_factory=list)

    def billing(self, answer):
        return lambda request: replace(answer, usage=self._usage(request, answer))

    def dollars(self, *, caching=True):
        return sum(
            (read - cached * caching) * _INPUT + cached * caching * _CACHED + written * _OUTPUT
            for read, cached, written in self.calls
        )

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
        return {
            "prompt_tokens": len(sequence),
            "completion_tokens": written,
            "total_tokens": len(sequence) + written,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
