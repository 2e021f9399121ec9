"""Builds the pydantic-ai client for an endpoint, whose HTTP goes over the current try's wire."""

from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, cast

import httpx2
from pydantic_ai import models
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers import infer_provider_class

from automaton.models.sdk.calls import Endpoint, Reasoning, SdkWire

# pydantic-ai would take `<think>` out of a code block too, so `markup` reads it instead. These
# tags are what is left: they wrap another provider's reasoning when a conversation changes model.
_THINKING_TAGS = ("<earlier_reasoning>", "</earlier_reasoning>")
_THINKING_FACTS = ("supports_thinking", "thinking_always_enabled", "thinking_enabled_by_default")

current_wire: ContextVar[SdkWire] = ContextVar("wire")


class _OverTheWire(httpx2.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        wire, headers = current_wire.get(), request.headers.multi_items()
        status, headers = await wire.send(
            request.method, str(request.url), headers, request.content
        )
        return httpx2.Response(status, headers=headers, content=_body(wire))


async def _body(wire: SdkWire) -> AsyncIterator[bytes]:
    while (piece := await wire.read()) is not None:
        yield piece


@lru_cache(maxsize=16)
def reasoning_of(endpoint: Endpoint) -> Reasoning:
    profile = client_of(endpoint).profile
    supported, always, by_default = (bool(profile.get(fact)) for fact in _THINKING_FACTS)
    off_for_tools = False
    if endpoint.provider is None:
        name = endpoint.wire_name.rpartition("/")[2]
        openais = dict(infer_provider_class("openai").model_profile(name) or {})
        off_for_tools = bool(
            openais.get("openai_chat_function_tools_require_reasoning_off")
            and openais.get("openai_supports_reasoning_effort_none")
        )
    return Reasoning(supported, always, by_default, off_for_tools)


@lru_cache(maxsize=16)
def client_of(endpoint: Endpoint) -> models.Model:
    """Build a client, importing only the SDK in use, since each is slow to load."""
    name, http = endpoint.wire_name, httpx2.AsyncClient(transport=_OverTheWire())
    if endpoint.provider is None:
        return _compatible_client(endpoint, http)
    provider_class: Callable[..., Any] = infer_provider_class(endpoint.provider)
    provider = provider_class(api_key=endpoint.key, base_url=endpoint.url, http_client=http)
    if endpoint.provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel

        return AnthropicModel(name, provider=provider)
    if endpoint.provider == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel

        tags = ModelProfile(thinking_tags=_THINKING_TAGS)
        return OpenRouterModel(name, provider=provider, profile=tags)
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

    if endpoint.provider == "openai" or endpoint.responses_api:
        return OpenAIResponsesModel(name, provider=provider)
    return OpenAIChatModel(name, provider=provider, profile=_chat_profile())


def _compatible_client(endpoint: Endpoint, http: httpx2.AsyncClient) -> models.Model:
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    name, url, key = endpoint.wire_name, endpoint.url, endpoint.key
    assert url
    provider = OpenAICompatibleProvider("compatible", base_url=url, api_key=key, http_client=http)
    if endpoint.responses_api:
        return OpenAIResponsesModel(name, provider=provider)
    newer = endpoint.max_completion_tokens
    profile = _chat_profile(openai_chat_supports_max_completion_tokens=newer)
    if name.startswith("gemini"):
        family = dict(provider.model_profile(f"google/{name}") or {})
        profile |= cast(ModelProfile, {fact: family.get(fact, False) for fact in _THINKING_FACTS})
    return OpenAIChatModel(name, provider=provider, profile=profile)


def _chat_profile(**more: bool) -> ModelProfile:
    loose = {
        "thinking_tags": _THINKING_TAGS,
        "openai_chat_completion_tokens_omit_reasoning": True,
        # Servers that count in every chunk give running totals.
        "openai_chat_streaming_repeats_usage_totals": True,
    }
    return cast(ModelProfile, loose | more)
