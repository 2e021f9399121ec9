"""Builds what is sent to a model, with a bound and an estimate of its tokens."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from automaton.models.messages import (
    Content,
    Image,
    ModelMessage,
    ModelResponse,
    UserMessage,
    UserText,
)

# Prose runs at 4.7 bytes a token, code at 4.2, JSON at 3.2 and hex at 2.4; nothing runs below one.
LIKELY_BYTES_PER_TOKEN = 3.5
_FRAMING_BYTES = 24
# Providers count pictures in their own ways, which differ by up to this much.
_PICTURE_MARGIN = 1.35
_UNSEEN = (
    "[A picture was here, but the model that you run on cannot see pictures. Do not guess what it "
    "shows. Examine the file with a command, or tell your owner.]"
)


@dataclass(frozen=True)
class InferenceRequest:
    instructions: str
    messages: list[ModelMessage]
    tools: Sequence[dict[str, Any]]
    """Each with `name`, `description` and `parameters`."""
    most_tokens: int
    likely_tokens: int
    cache_key: str | None = None
    """Equal for requests that begin alike."""
    can_shrink: bool = False
    """Whether the caller will send a shorter one if the provider rejects this."""
    needs_reply: bool = True
    """False after results or a reply of the model's own, where silence means that it is done."""
    question: str | None = None
    """Equal for requests that one answer serves, though their clocks and status lines differ."""

    @classmethod
    def of(
        cls,
        instructions: str,
        tools: Sequence[dict[str, Any]],
        messages: Sequence[ModelMessage],
        counted_tokens: int | None = None,
    ) -> "InferenceRequest":
        """Build a request, and count its tokens.

        `counted_tokens` is the provider's count of all before the last message, if there is one.
        """
        *history, last = messages
        assert isinstance(last, UserMessage)
        most = likely = counted_tokens
        if most is None or likely is None:
            size = len(instructions.encode()) + len(json.dumps(tools)) + sum(map(_size, history))
            seen = _picture_tokens(history)
            # This is mostly English, and providers add a preamble for tools.
            most, likely = size // 2 + round(seen * _PICTURE_MARGIN), tokens_in(size) + seen
        new = _picture_tokens([last])
        return cls(
            instructions,
            list(messages),
            tools,
            most_tokens=most + _size(last) + round(new * _PICTURE_MARGIN),
            likely_tokens=likely + tokens_in(_size(last)) + new,
        )

    @classmethod
    def asking(
        cls, instructions: str, text: str, tools: Sequence[dict[str, Any]] = ()
    ) -> "InferenceRequest":
        """Build the first request of a conversation."""
        return cls.of(instructions, tools, [UserMessage([UserText(text)])])

    @property
    def has_pictures(self) -> bool:
        return _picture_tokens(self.messages) > 0

    def without_pictures(self) -> "InferenceRequest":
        """Rewrite it for a model that cannot see, which is told so at each picture."""
        messages = [
            UserMessage([replace(part, content=_in_words(part.content)) for part in each.parts])
            if isinstance(each, UserMessage)
            else each
            for each in self.messages
        ]
        return replace(self, messages=messages)


def likely_tokens(response: ModelResponse) -> int:
    return tokens_in(_size(response))


def tokens_in(size_bytes: int) -> int:
    return round(size_bytes / LIKELY_BYTES_PER_TOKEN)


def _in_words(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(item if isinstance(item, str) else _UNSEEN for item in content)


def _size(message: ModelMessage) -> int:
    texts = (item for item in _items(message) if isinstance(item, str))
    return sum(len(text.encode(errors="replace")) + _FRAMING_BYTES for text in texts)


def _picture_tokens(messages: Sequence[ModelMessage]) -> int:
    return sum(item.tokens for m in messages for item in _items(m) if isinstance(item, Image))


def _items(message: ModelMessage) -> Iterator[str | Image]:
    if isinstance(message, ModelResponse):
        yield from message.passages
        return
    for part in message.parts:
        yield from [part.content] if isinstance(part.content, str) else part.content
