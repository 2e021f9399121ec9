"""Says which model a tier calls, where it is served, and with which key."""

import os
import re
from dataclasses import dataclass

from automaton.core.fields import is_local
from automaton.core.settings import Models
from automaton.money.funds import Tier


@dataclass(frozen=True)
class NamedProvider:
    """Says how a provider that is known by name is reached."""

    chat_url: str | None = None
    """Its chat completions, where pydantic-ai would want the provider's own SDK."""
    cheap_model: str | None = None
    """For the poorer tiers, when the owner names none."""


_GEMINI = NamedProvider(
    "https://generativelanguage.googleapis.com/v1beta/openai", "gemini-3.1-flash-lite"
)
PROVIDERS = {
    "openai": NamedProvider(cheap_model=Models.model_fields["critical"].default.partition(":")[2]),
    "anthropic": NamedProvider(cheap_model="claude-haiku-5-5"),
    "google": _GEMINI,
    "gemini": _GEMINI,
    "openrouter": NamedProvider(),
    "ollama": NamedProvider(),
    "alibaba": NamedProvider(),
    "cerebras": NamedProvider(),
    "crusoe": NamedProvider(),
    "deepseek": NamedProvider(),
    "fireworks": NamedProvider(),
    "groq": NamedProvider("https://api.groq.com/openai/v1"),
    "meta": NamedProvider(),
    "mistral": NamedProvider("https://api.mistral.ai/v1"),
    "moonshotai": NamedProvider(),
    "nebius": NamedProvider(),
    "ovhcloud": NamedProvider(),
    "sambanova": NamedProvider(),
    "together": NamedProvider(),
    "vercel": NamedProvider(),
    "xai": NamedProvider("https://api.x.ai/v1"),
    "zai": NamedProvider(),
}


@dataclass(frozen=True)
class Model:
    name: str
    """`provider:name`, as in the settings."""
    base_url: str | None = None

    @property
    def provider(self) -> str:
        return self.name.partition(":")[0]

    @property
    def wire_name(self) -> str:
        return self.name.partition(":")[2]

    @property
    def key_variable(self) -> str:
        return re.sub(r"\W", "_", self.provider.upper()) + "_API_KEY"

    @property
    def other_url(self) -> str | None:
        """Return the provider's address from the environment, if it is set there."""
        return os.environ.get(f"{self.provider.upper()}_BASE_URL") or None

    @property
    def compatible_url(self) -> str | None:
        """Return the OpenAI-compatible server to call in place of the provider's own, if any."""
        if self.base_url or self.provider != "ollama":
            return self.base_url
        url = self.other_url or "http://localhost:11434"
        return url.rstrip("/").removesuffix("/v1") + "/v1"

    @property
    def local(self) -> bool:
        return self.compatible_url is not None and is_local(self.compatible_url)

    @property
    def unknown_provider(self) -> str | None:
        """Explain to the owner why nothing can serve this model, or return None."""
        if self.base_url or self.provider in PROVIDERS:
            return None
        return (
            f"{self.provider} is not one of the providers {', '.join(PROVIDERS)}. "
            "For any other, give its OpenAI-compatible URL as the base URL."
        )


def key_variables(settings: Models) -> list[str]:
    if settings.payment != "allowance":
        return []
    names = (settings.high, settings.normal, settings.low_compute, settings.critical)
    return sorted({Model(name).key_variable for name in (*names, settings.fallback) if name})


def ladder(settings: Models, tier: Tier) -> list[Model]:
    """List the tier's model, then those of the poorer tiers."""
    names = dict.fromkeys(getattr(settings, rung) for rung in tier.and_poorer())
    return [Model(name, settings.base_url) for name in names]
