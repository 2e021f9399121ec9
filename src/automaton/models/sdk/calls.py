"""Defines what passes between the agent and the SDKs for one try."""

from dataclasses import dataclass
from typing import Literal, Protocol

from automaton.models.messages import Completion, ModelResponse
from automaton.models.request import InferenceRequest

Headers = list[tuple[str, str]]
FaultName = Literal["QUOTA", "TOO_LONG", "OUTAGE", "EMPTY", "REJECTED", "LOST"]
"""Each `Fault` that an SDK can tell. That class would load the agent's half in its process."""


@dataclass(frozen=True)
class Endpoint:
    """Says which SDK client serves a model."""

    provider: str | None
    """As pydantic-ai names it, or None for any OpenAI-compatible server."""
    wire_name: str
    url: str | None
    key: str | None
    responses_api: bool
    max_completion_tokens: bool = False
    """Whether a compatible server wants the output limit by its newer name."""


@dataclass(frozen=True)
class Reasoning:
    """Says what the SDKs know of a model's reasoning."""

    supported: bool
    always: bool
    by_default: bool
    must_be_off_for_tools: bool
    """On OpenAI's chat completions."""


@dataclass(frozen=True)
class SdkCall:
    endpoint: Endpoint
    request: InferenceRequest
    settings: dict[str, object]
    """pydantic-ai's `ModelSettings`."""
    max_tokens: int
    streaming: bool
    omits_think_tag: bool


@dataclass(frozen=True)
class PartialReply:
    """Holds a reply as far as it has come."""

    response: ModelResponse
    visible_text: str


@dataclass(frozen=True)
class Failure:
    fault: FaultName
    detail: str
    retry_after: float | None


@dataclass(frozen=True)
class Outcome:
    result: Completion | Failure
    progress: PartialReply
    omits_think_tag: bool


class SdkWire(Protocol):
    """Carries a try's HTTP for the SDK. An exception of httpx's says that it broke."""

    async def send(
        self, method: str, url: str, headers: Headers, body: bytes
    ) -> tuple[int, Headers]:
        """Send a request, and give the status and headers of its reply."""

    async def read(self) -> bytes | None:
        """Give the next piece of the reply's body, or None at its end."""

    async def note(self, progress: PartialReply) -> None: ...
