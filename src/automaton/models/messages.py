"""Defines the messages of a conversation with a model, without loading any SDK."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from automaton.core.settings import Effort


@dataclass(frozen=True)
class Image:
    content: bytes
    media_type: str
    tokens: int
    """Its cost, which follows from its pixels and not from its bytes."""


Content = str | list[str | Image]


@dataclass(frozen=True)
class UserText:
    content: Content


@dataclass(frozen=True)
class ToolResult:
    name: str
    content: Content
    call_id: str


@dataclass(frozen=True)
class UserMessage:
    parts: list[UserText | ToolResult]

    @property
    def is_empty(self) -> bool:
        return not self.parts


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    call_id: str


@dataclass(frozen=True)
class TokenUsage:
    """Holds what a provider counted."""

    counts: dict[str, Any] = field(default_factory=dict)
    """By the names that the price list uses."""

    @property
    def input_tokens(self) -> int:
        return int(self.counts.get("input_tokens", 0))

    @property
    def cached_tokens(self) -> int:
        return int(self.counts.get("cache_read_tokens", 0))

    @property
    def output_tokens(self) -> int:
        return int(self.counts.get("output_tokens", 0))

    @property
    def charged(self) -> Decimal:
        """Give the dollars that the provider says it charged, or zero."""
        return Decimal(self.counts.get("cost") or 0)


@dataclass(frozen=True)
class ModelResponse:
    """Holds what a model wrote, with the reasoning and signatures that its provider wants back."""

    stored: bytes | str
    """pydantic-ai's JSON for a list of this one message."""

    @classmethod
    def of(cls, text: str, calls: Sequence[ToolCall] = ()) -> "ModelResponse":
        said = [{"part_kind": "text", "content": text}] if text else []
        called = [
            {
                "part_kind": "tool-call",
                "tool_name": call.name,
                "args": call.arguments,
                "tool_call_id": call.call_id,
            }
            for call in calls
        ]
        return cls._of_fields({"kind": "response", "parts": said + called})

    def followed_by(self, later: "ModelResponse") -> "ModelResponse":
        return self._of_fields(later._fields | {"parts": self._parts + later._parts})

    @property
    def is_empty(self) -> bool:
        return not self._parts

    @cached_property
    def text(self) -> str:
        runs = groupby(self._parts, lambda part: part["part_kind"] == "text")
        return "\n\n".join("".join(p["content"] for p in run) for is_text, run in runs if is_text)

    @cached_property
    def tool_calls(self) -> list[ToolCall]:
        calls = (part for part in self._parts if part["part_kind"] == "tool-call")
        return [ToolCall(c["tool_name"], str(c["args"] or ""), c["tool_call_id"]) for c in calls]

    @cached_property
    def passages(self) -> list[str]:
        """List the text of each part, reasoning and calls included."""
        return [
            f"{part['tool_name']}{part['args'] or ''}"
            if part["part_kind"] == "tool-call"
            else str(part.get("content", ""))
            for part in self._parts
        ]

    @property
    def usage(self) -> TokenUsage:
        return TokenUsage(self._fields.get("usage", {}))

    @property
    def ran_out_of_room(self) -> bool:
        return self._fields.get("finish_reason") == "length"

    @property
    def service_tier(self) -> str:
        return str((self._fields.get("provider_details") or {}).get("service_tier"))

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelResponse, (self.stored,)

    @classmethod
    def _of_fields(cls, fields: dict[str, Any]) -> "ModelResponse":
        return cls(json.dumps([fields]).encode())

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return dict(json.loads(self.stored)[0])

    @property
    def _parts(self) -> list[dict[str, Any]]:
        return list(self._fields["parts"])


ModelMessage = UserMessage | ModelResponse


class Stop(StrEnum):
    """Says why the model stopped writing."""

    DONE = "done"
    CUT = "cut"
    """At the output limit, with no more room to be had. Its last call may be incomplete."""
    REFUSED = "refused"


@dataclass(frozen=True)
class Completion:
    """Holds what one try brought back."""

    response: ModelResponse
    stop: Stop | None
    """None if it holds nothing that can be used."""
    reasoned: bool = False
    lower_effort: "Effort | None" = None
    """The next effort down, if the model has one."""
