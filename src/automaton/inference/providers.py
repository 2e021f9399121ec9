"""Sends one request to one provider, once, and sorts what can go wrong."""

import os
import warnings

import httpx2
from pydantic_ai import exceptions, models
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelResponse
from pydantic_ai.settings import ModelSettings

from automaton.core.base import Core
from automaton.core.text import excerpt, storable
from automaton.inference.billing import Job
from automaton.inference.conversation import make_storable
from automaton.inference.faults import Fault, ModelFaultError
from automaton.inference.models import Model

# The owner hears of both in plainer words: as an unknown model, and as an estimate in the books.
warnings.filterwarnings("ignore", category=exceptions.DeprecatedModelWarning)
warnings.filterwarnings("ignore", category=exceptions.UsageExtractionFailedWarning)

_FAULTS: dict[type[Exception], Fault] = {
    exceptions.ModelQuotaExceededError: Fault.QUOTA,
    exceptions.ModelRateLimitError: Fault.RATE_LIMIT,
    exceptions.ModelAuthenticationError: Fault.KEY,
    exceptions.ModelNotFoundError: Fault.UNKNOWN_MODEL,
    exceptions.ModelContextWindowExceededError: Fault.TOO_LONG,
    exceptions.ModelEmptyResponseError: Fault.EMPTY,
}
# A proxy gave up waiting, but the model behind it may have finished and charged.
_GATEWAY_TIMEOUTS = (504, 524)


class Providers:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._home = core.home
        self._clients: dict[tuple[Model, str | None], models.Model] = {}

    def client(self, model: Model) -> models.Model:
        if model.unknown_provider:
            raise ModelFaultError(Fault.UNKNOWN_MODEL, model.unknown_provider)
        key = self._home.secret(model.key_variable)
        if not key and not model.compatible_url:
            raise ModelFaultError(Fault.KEY, f"{model.key_variable} is not set")
        if key and not (key.isascii() and key.isprintable()):
            raise ModelFaultError(Fault.KEY, f"{model.key_variable} holds stray characters")
        if (model, key) not in self._clients:
            self._clients[model, key] = _connect(model, key)
        return self._clients[model, key]

    async def send(self, client: models.Model, job: Job) -> ModelResponse:
        model, request = job.model, job.request
        timeout_seconds = self._core.settings.models.timeout_seconds
        settings = ModelSettings(
            max_tokens=job.max_tokens,
            timeout=timeout_seconds,
            request_timeout=timeout_seconds,
            # Every try needs its own hold.
            max_retries=0,
            cache=True,
        )
        parameters = models.ModelRequestParameters(function_tools=request.tools)
        try:
            response = await model_request(
                client,
                request.messages,
                model_settings=settings,
                model_request_parameters=parameters,
            )
        except Exception as error:
            detail = _detail(error)
            # Providers quote the key that they reject.
            if key := self._home.secret(model.key_variable):
                detail = detail.replace(key, "[key]")
            retry_after = getattr(error, "retry_after", None)
            raise ModelFaultError(_classify(error), excerpt(detail, 240), retry_after) from error
        make_storable(response)
        return response


def compatible_client(
    model: Model, key: str | None, transport: httpx2.AsyncBaseTransport | None = None
) -> models.Model:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    assert model.compatible_url
    profile = OpenAIModelProfile(
        # Gateways quote by `max_tokens`, and only OpenAI's own models insist on the newer name.
        openai_chat_supports_max_completion_tokens=model.provider == "openai" and not transport,
        openai_chat_completion_tokens_omit_reasoning=True,
    )
    provider = OpenAICompatibleProvider(
        "compatible",
        base_url=model.compatible_url,
        api_key=key,
        http_client=httpx2.AsyncClient(transport=transport) if transport else None,
    )
    return OpenAIChatModel(model.wire_name, provider=provider, profile=profile)


def _connect(model: Model, key: str | None) -> models.Model:
    """Each SDK takes long to import, so only the one in use is."""
    name = model.wire_name
    if model.compatible_url:
        return compatible_client(model, key)
    assert key
    if model.provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(name, provider=AnthropicProvider(api_key=key))
    if model.provider == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        router = OpenRouterProvider(api_key=key, base_url=os.environ.get("OPENROUTER_BASE_URL"))
        return OpenRouterModel(name, provider=router)
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIResponsesModel(name, provider=OpenAIProvider(api_key=key))


def _classify(error: Exception) -> Fault:
    for kind, fault in _FAULTS.items():
        if isinstance(error, kind):
            return fault
    if isinstance(error, exceptions.ModelHTTPError):
        if error.status_code in _GATEWAY_TIMEOUTS:
            return Fault.LOST
        return Fault.OUTAGE if error.status_code >= 500 else Fault.REJECTED
    if isinstance(error, exceptions.ModelConnectionError) and error.phase in ("pool", "connect"):
        return Fault.OUTAGE
    if isinstance(error, exceptions.UserError):
        return Fault.REJECTED
    # Whatever else happened, the request may have arrived and been charged for.
    return Fault.LOST


def _detail(error: Exception) -> str:
    if not isinstance(error, exceptions.ModelHTTPError):
        return storable(str(error))
    body = error.body
    for wrapper in ("error", "message"):
        body = body.get(wrapper, body) if isinstance(body, dict) else body
    return storable(f"HTTP {error.status_code}: {body}")
