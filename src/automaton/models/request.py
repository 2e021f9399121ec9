"""Builds what is sent to a model, with a bound and an estimate of its tokens."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai.messages import (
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
            # This is mostly English, and providers add a preamble for tools.
            most, likely = size // 2, tokens_in(size)
        return cls(
            messages=[*history, replace(last, instructions=instructions)],
            tools=[_definition(tool) for tool in tools],
            most_tokens=most + _size(last),
            likely_tokens=likely + tokens_in(_size(last)),
        )

    @classmethod
    def asking(
        cls, instructions: str, text: str, tools: Sequence[dict[str, Any]] = ()
    ) -> "InferenceRequest":
        """Build the first request of a conversation."""
        return cls.of(instructions, tools, [ModelRequest([UserPromptPart(text)])])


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
    texts = (
        f"{part.tool_name}{part.args or ''}"
        if isinstance(part, ToolCallPart)
        else str(getattr(part, "content", ""))
        for part in message.parts
    )
    return sum(len(text.encode(errors="replace")) + _FRAMING_BYTES for text in texts)
