"""Says how a model is reached, and with which settings each request goes to it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache

import httpx2

from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.http import transport_for
from automaton.core.settings import Effort, Models
from automaton.models.faults import Fault, ModelFaultError
from automaton.models.records import Attempt
from automaton.models.sdk import host
from automaton.models.sdk.calls import Endpoint, Reasoning
from automaton.models.sdk.link import LinkError
from automaton.models.selection import PROVIDERS, Model

Send = Callable[[httpx2.Request], Awaitable[httpx2.Response]]

# Long enough to span a tool call, which saves a handshake at the next turn.
_KEEP_ALIVE_SECONDS = 30
_NEXT_LOWER_EFFORT: dict[Effort | None, Effort] = {
    None: "low",
    "xhigh": "low",
    "high": "low",
    "medium": "low",
    "low": "none",
    "minimal": "none",
}


@dataclass(frozen=True)
class Client:
    """Joins a model's SDK, which is loaded, to the way that its requests are sent."""

    endpoint: Endpoint
    reasoning: Reasoning
    send: Send

    @classmethod
    async def of(cls, endpoint: Endpoint, send: Send) -> "Client":
        """Load the SDK. Call it before any money is held: it is slow, and a crash in it is free."""
        try:
            return cls(endpoint, await host.prepare(endpoint), send)
        except (LinkError, OSError) as error:
            raise ModelFaultError(Fault.OUTAGE, f"its SDK did not load: {error}") from None


class Connections:
    """Sends requests to models' servers, and keeps the connections for the next."""

    def __init__(self) -> None:
        self._transport_to = lru_cache(maxsize=16)(transport_for)

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        try:
            transport = self._transport_to(str(request.url), _KEEP_ALIVE_SECONDS)
        except AutomatonError as error:
            raise httpx2.ConnectError(str(error)) from error
        return await transport.handle_async_request(request)


class Providers:
    """Gives a client for each model that the owner's own key, or none, pays for."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._connections = Connections()

    async def client(self, model: Model, *, responses_api: bool = False) -> Client:
        if model.unknown_provider:
            raise ModelFaultError(Fault.UNKNOWN_MODEL, model.unknown_provider)
        key = self._home.secret(model.key_variable)
        if not key and not model.compatible_url:
            raise ModelFaultError(Fault.KEY, f"{model.key_variable} is not set")
        if key and not (key.isascii() and key.isprintable()):
            raise ModelFaultError(Fault.KEY, f"{model.key_variable} holds stray characters")
        if model.compatible_url or PROVIDERS[model.provider].chat_url:
            url = model.compatible_url or model.other_url or PROVIDERS[model.provider].chat_url
            # Only OpenAI's own models insist on the limit's newer name.
            newer = model.provider == "openai"
            endpoint = Endpoint(None, model.wire_name, url, key, responses_api, newer)
        else:
            endpoint = Endpoint(
                model.provider, model.wire_name, model.other_url, key, responses_api
            )
        return await Client.of(endpoint, self._connections.send)


def effort_of(attempt: Attempt, reasoning: Reasoning, settings: Models) -> Effort | None:
    """Choose the effort to ask for, or None to leave it to the model."""
    quirks = attempt.quirks
    beside_tools = attempt.thought.request.tools and not quirks.needs_responses_api
    if quirks.no_reasoning_with_tools and beside_tools:
        return "none"
    by_itself = reasoning.always or reasoning.by_default
    # Reasoning that is off unless asked for stays off unless the owner asks: it raises the bill.
    seen_to_reason = attempt.lowered_effort and not reasoning.supported
    if not (by_itself or settings.effort or seen_to_reason) or "any" in quirks.rejected_efforts:
        return None
    effort = attempt.lowered_effort or attempt.thought.effort
    if effort in ("none", "minimal") and (reasoning.always or effort in quirks.rejected_efforts):
        effort = "low"
    return None if effort in quirks.rejected_efforts else effort


def lower_effort(effort: Effort | None, reasoning: Reasoning) -> Effort | None:
    if effort is None and reasoning.supported:
        return None
    lower = _NEXT_LOWER_EFFORT.get(effort)
    return None if lower == "none" and reasoning.always else lower


def request_settings(
    attempt: Attempt, effort: Effort | None, reasoning: Reasoning, settings: Models
) -> dict[str, object]:
    chosen: dict[str, object] = {
        "max_tokens": attempt.max_tokens,
        # The transmission keeps the time. Anthropic's SDK only needs to see that someone does.
        "timeout": settings.timeout_seconds,
        # Every try needs its own hold.
        "max_retries": 0,
        "cache": True,
    }
    if effort:
        if reasoning.supported and not (reasoning.always and effort == "none"):
            chosen["thinking"] = False if effort == "none" else effort
        else:
            # pydantic-ai would send nothing for it.
            chosen["openai_reasoning_effort"] = effort
    if attempt.flex:
        chosen["service_tier"] = "flex"
    cache_key = attempt.thought.request.cache_key
    if cache_key and attempt.model.provider == "openai" and settings.payment == "allowance":
        chosen["openai_prompt_cache_key"] = cache_key
    return chosen
