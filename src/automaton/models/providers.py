"""Builds the pydantic-ai client for a model, and the settings of each request to it."""

from collections.abc import Callable
from typing import Any, cast

import httpx2
from pydantic_ai import models
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.settings import ModelSettings

from automaton.core.home import Home
from automaton.core.settings import Effort, Models
from automaton.models.faults import Fault, ModelFaultError
from automaton.models.http_transport import ModelTransport
from automaton.models.records import Attempt
from automaton.models.selection import PROVIDERS, Model

# pydantic-ai would take `<think>` out of a code block too, so `markup` reads it instead. These
# tags are what is left: they wrap another provider's reasoning when a conversation changes model.
_THINKING_TAGS = ("<earlier_reasoning>", "</earlier_reasoning>")
_THINKING_FACTS = ("supports_thinking", "thinking_always_enabled", "thinking_enabled_by_default")
_NEXT_LOWER_EFFORT: dict[Effort | None, Effort] = {
    None: "low",
    "xhigh": "low",
    "high": "low",
    "medium": "low",
    "low": "none",
    "minimal": "none",
}


class Providers:
    """Keeps a client for each model that the owner's own key, or none, pays for."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._clients: dict[tuple[Model, str | None, bool], models.Model] = {}

    def client(self, attempt: Attempt) -> models.Model:
        model = attempt.model
        if model.unknown_provider:
            raise ModelFaultError(Fault.UNKNOWN_MODEL, model.unknown_provider)
        key = self._home.secret(model.key_variable)
        if not key and not model.compatible_url:
            raise ModelFaultError(Fault.KEY, f"{model.key_variable} is not set")
        if key and not (key.isascii() and key.isprintable()):
            raise ModelFaultError(Fault.KEY, f"{model.key_variable} holds stray characters")
        wanted = (model, key, attempt.quirks.needs_responses_api)
        if wanted not in self._clients:
            self._clients[wanted] = _connect(*wanted)
        return self._clients[wanted]


def http_client(inner: httpx2.AsyncBaseTransport | None = None) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=ModelTransport(inner))


def compatible_client(
    model: Model,
    key: str | None,
    http: httpx2.AsyncClient,
    *,
    responses_api: bool,
    max_completion_tokens: bool,
) -> models.Model:
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    url = model.compatible_url or model.other_url or PROVIDERS[model.provider].chat_url
    assert url
    provider = OpenAICompatibleProvider("compatible", base_url=url, api_key=key, http_client=http)
    if responses_api:
        return OpenAIResponsesModel(model.wire_name, provider=provider)
    profile = _chat_profile(openai_chat_supports_max_completion_tokens=max_completion_tokens)
    if model.wire_name.startswith("gemini"):
        family = dict(provider.model_profile(f"google/{model.wire_name}") or {})
        profile |= cast(ModelProfile, {fact: family.get(fact, False) for fact in _THINKING_FACTS})
    return OpenAIChatModel(model.wire_name, provider=provider, profile=profile)


def _chat_profile(**more: bool) -> ModelProfile:
    loose = {
        "thinking_tags": _THINKING_TAGS,
        "openai_chat_completion_tokens_omit_reasoning": True,
        # Servers that count in every chunk give running totals.
        "openai_chat_streaming_repeats_usage_totals": True,
    }
    return cast(ModelProfile, loose | more)


def _connect(model: Model, key: str | None, responses_api: bool) -> models.Model:
    """Build a client, importing only the SDK in use, since each is slow to load."""
    name, http = model.wire_name, http_client()
    if model.compatible_url or PROVIDERS[model.provider].chat_url:
        # Only OpenAI's own models insist on the limit's newer name.
        newer = model.provider == "openai"
        return compatible_client(
            model, key, http, responses_api=responses_api, max_completion_tokens=newer
        )
    provider_class: Callable[..., Any] = infer_provider_class(model.provider)
    provider = provider_class(api_key=key, base_url=model.other_url, http_client=http)
    if model.provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel

        return AnthropicModel(name, provider=provider)
    if model.provider == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel

        tags = ModelProfile(thinking_tags=_THINKING_TAGS)
        return OpenRouterModel(name, provider=provider, profile=tags)
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

    if model.provider == "openai" or responses_api:
        return OpenAIResponsesModel(name, provider=provider)
    return OpenAIChatModel(name, provider=provider, profile=_chat_profile())


def effort_of(attempt: Attempt, profile: ModelProfile, settings: Models) -> Effort | None:
    """Choose the effort to ask for, or None to leave it to the model."""
    quirks, always = attempt.quirks, profile.get("thinking_always_enabled", False)
    beside_tools = attempt.thought.request.tools and not quirks.needs_responses_api
    if quirks.no_reasoning_with_tools and beside_tools:
        return "none"
    by_itself = always or profile.get("thinking_enabled_by_default", False)
    # Reasoning that is off unless asked for stays off unless the owner asks: it raises the bill.
    seen_to_reason = attempt.lowered_effort and not profile.get("supports_thinking", False)
    if not (by_itself or settings.effort or seen_to_reason) or "any" in quirks.rejected_efforts:
        return None
    effort = attempt.lowered_effort or attempt.thought.effort
    if effort in ("none", "minimal") and (always or effort in quirks.rejected_efforts):
        effort = "low"
    return None if effort in quirks.rejected_efforts else effort


def lower_effort(effort: Effort | None, profile: ModelProfile) -> Effort | None:
    if effort is None and profile.get("supports_thinking", False):
        return None
    lower = _NEXT_LOWER_EFFORT.get(effort)
    return None if lower == "none" and profile.get("thinking_always_enabled", False) else lower


def request_settings(
    attempt: Attempt, effort: Effort | None, client: models.Model, settings: Models
) -> ModelSettings:
    chosen: dict[str, object] = {
        "max_tokens": attempt.max_tokens,
        # The transmission keeps the time. Anthropic's SDK only needs to see that someone does.
        "timeout": settings.timeout_seconds,
        # Every try needs its own hold.
        "max_retries": 0,
        "cache": True,
    }
    if effort:
        always = client.profile.get("thinking_always_enabled", False)
        if client.profile.get("supports_thinking", False) and not (always and effort == "none"):
            chosen["thinking"] = False if effort == "none" else effort
        else:
            # pydantic-ai would send nothing for it.
            chosen["openai_reasoning_effort"] = effort
    if attempt.flex:
        chosen["service_tier"] = "flex"
    cache_key = attempt.thought.request.cache_key
    if cache_key and attempt.model.provider == "openai" and settings.payment == "allowance":
        chosen["openai_prompt_cache_key"] = cache_key
    return cast(ModelSettings, chosen)
