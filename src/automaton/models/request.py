"""Builds what is sent to a model, with a bound and an estimate of its tokens."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.tools import ToolDefinition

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
    messages: list[ModelMessage]
    tools: list[ToolDefinition]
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
        """Build a request from `tools`, each with `name`, `description` and `parameters`.

        `counted_tokens` is the provider's count of all before the last message, if there is one.
        """
        *history, last = messages
        assert isinstance(last, ModelRequest)
        most = likely = counted_tokens
        if most is None or likely is None:
            size = len(instructions.encode()) + len(json.dumps(tools)) + sum(map(_size, history))
            seen = _picture_tokens(history)
            # This is mostly English, and providers add a preamble for tools.
            most, likely = size // 2 + round(seen * _PICTURE_MARGIN), tokens_in(size) + seen
        new = _picture_tokens([last])
        return cls(
            messages=[*history, replace(last, instructions=instructions)],
            tools=[_definition(tool) for tool in tools],
            most_tokens=most + _size(last) + round(new * _PICTURE_MARGIN),
            likely_tokens=likely + tokens_in(_size(last)) + new,
        )

    @property
    def has_pictures(self) -> bool:
        return _picture_tokens(self.messages) > 0

    def messages_without_pictures(self) -> list[ModelMessage]:
        """Give its messages for a model that cannot see, which is told so at each picture."""

        def in_words(part: Any) -> Any:
            if not isinstance(getattr(part, "content", None), list):
                return part
            texts = (item if isinstance(item, str) else _UNSEEN for item in part.content)
            return replace(part, content="\n".join(texts))

        return [
            replace(each, parts=[*map(in_words, each.parts)]) if each.kind == "request" else each
            for each in self.messages
        ]

    @classmethod
    def asking(
        cls, instructions: str, text: str, tools: Sequence[dict[str, Any]] = ()
    ) -> "InferenceRequest":
        """Build the first request of a conversation."""
        return cls.of(instructions, tools, [ModelRequest([UserPromptPart(text)])])


def picture_content(content: bytes, media_type: str, tokens: int) -> BinaryContent:
    """Wrap a picture with its cost, which follows from its pixels and not from its bytes."""
    return BinaryContent(content, media_type=media_type, vendor_metadata={"tokens": tokens})


def likely_tokens(response: ModelResponse) -> int:
    return tokens_in(_size(response))


def tokens_in(size_bytes: int) -> int:
    return round(size_bytes / LIKELY_BYTES_PER_TOKEN)


def _definition(tool: dict[str, Any]) -> ToolDefinition:
    return ToolDefinition(
        name=tool["name"],
        description=tool["description"],
        parameters_json_schema=tool["parameters"],
        strict=False,
    )


def _size(message: ModelMessage) -> int:
    texts = (str(item) for item in _items(message) if not isinstance(item, BinaryContent))
    return sum(len(text.encode(errors="replace")) + _FRAMING_BYTES for text in texts)


def _picture_tokens(messages: Sequence[ModelMessage]) -> int:
    pictures = (item for m in messages for item in _items(m) if isinstance(item, BinaryContent))
    return sum((each.vendor_metadata or {})["tokens"] for each in pictures)


def _items(message: ModelMessage) -> Iterator[object]:
    for part in message.parts:
        if isinstance(part, ToolCallPart):
            yield f"{part.tool_name}{part.args or ''}"
        else:
            content = getattr(part, "content", "")
            yield from content if isinstance(content, list) else [content]
