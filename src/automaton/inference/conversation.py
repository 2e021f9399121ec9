"""A conversation that only grows at its end, so that providers can cache all that came before."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.tools import ToolDefinition

# Prose runs at 4.7 bytes a token, code at 4.2, JSON at 3.2; nothing runs below one.
LIKELY_BYTES_PER_TOKEN = 3.5
_FRAMING_TOKENS = 24


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    tool: str
    text: str


@dataclass(frozen=True)
class Request:
    history: Sequence[ModelMessage]
    addition: ModelRequest
    instructions: str
    tools: list[ToolDefinition]
    most_tokens: int
    likely_tokens: int
    cache_key: str | None = None
    """Equal for requests that begin alike."""

    @property
    def messages(self) -> list[ModelMessage]:
        return [*self.history, replace(self.addition, instructions=self.instructions)]


class Conversation:
    def __init__(
        self, instructions: str, tools: Sequence[dict[str, Any]], exchanges: Iterable[bytes] = ()
    ) -> None:
        """`tools` have `name`, `description` and `parameters`; `exchanges` come from `extend`."""
        self.instructions = instructions
        self._tools = [
            ToolDefinition(
                name=tool["name"],
                description=tool["description"],
                parameters_json_schema=tool["parameters"],
                strict=False,
            )
            for tool in tools
        ]
        self._history: list[ModelMessage] = []
        fixed_bytes = len(instructions.encode()) + len(json.dumps(tools))
        # The fixed part is mostly our own English, and providers add a preamble for tools.
        self._most_tokens = fixed_bytes // 2
        self._likely_tokens = _likely(fixed_bytes)
        for exchange in exchanges:
            self._absorb(ModelMessagesTypeAdapter.validate_json(exchange))

    @property
    def exchanges(self) -> int:
        return len(self._history) // 2

    def ask(self, results: Sequence[ToolResult], text: str) -> Request:
        parts: list[ModelRequestPart] = [ToolReturnPart(r.tool, r.text, r.call_id) for r in results]
        addition = ModelRequest([*parts, UserPromptPart(text)] if text else parts)
        size = _size(addition)
        return Request(
            history=self._history,
            addition=addition,
            instructions=self.instructions,
            tools=self._tools,
            most_tokens=self._most_tokens + size,
            likely_tokens=self._likely_tokens + _likely(size),
        )

    def extend(self, request: Request, response: ModelResponse) -> bytes:
        """Returns the exchange in the form to store."""
        exchange: list[ModelMessage] = [request.addition, response]
        self._absorb(exchange)
        return ModelMessagesTypeAdapter.dump_json(exchange)

    def _absorb(self, exchange: list[ModelMessage]) -> None:
        self._history = [*self._history, *exchange]
        response = exchange[-1]
        assert isinstance(response, ModelResponse)
        if response.usage.input_tokens:
            self._most_tokens = self._likely_tokens = response.usage.total_tokens
        else:
            size = sum(_size(message) for message in exchange)
            self._most_tokens += size
            self._likely_tokens += _likely(size)


def likely_tokens(response: ModelResponse) -> int:
    return _likely(_size(response))


def _arguments(call: ToolCallPart) -> str:
    if isinstance(call.args, str):
        return call.args
    return json.dumps(call.args or {}, ensure_ascii=False, separators=(",", ":"))


def _size(message: ModelMessage) -> int:
    texts = (
        part.tool_name + _arguments(part)
        if isinstance(part, ToolCallPart)
        else str(getattr(part, "content", ""))
        for part in message.parts
    )
    return sum(len(text.encode()) + _FRAMING_TOKENS for text in texts)


def _likely(size: int) -> int:
    return round(size / LIKELY_BYTES_PER_TOKEN)
