"""Which model a tier calls, where it is served, and with which key."""

import os
import re
from dataclasses import dataclass

from automaton.core.fields import is_local
from automaton.core.settings import Models
from automaton.treasury.tiers import Tier

NATIVE_PROVIDERS = ("openai", "anthropic", "openrouter", "ollama")

# The models for `low_compute` and `critical` when the owner names none.
CHEAPER_SIBLINGS = {
    "openai": tuple(Models.model_fields[tier].default for tier in ("low_compute", "critical")),
    "anthropic": ("anthropic:claude-haiku-5-5", "anthropic:claude-haiku-5-5"),
}
# OpenAI has set end dates for these defaults. Once it no longer knows one, its cheapest current
# model stands in, so that a poor agent still gets cheaper.
SUCCESSORS = dict.fromkeys(CHEAPER_SIBLINGS["openai"], "openai:gpt-6-luna")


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
    def compatible_url(self) -> str | None:
        """Where plain chat completions are spoken, if not at the provider's own service."""
        if self.base_url or self.provider != "ollama":
            return self.base_url
        url = os.environ.get("OLLAMA_BASE_URL") or "http://localhost:11434"
        return url.rstrip("/").removesuffix("/v1") + "/v1"

    @property
    def local(self) -> bool:
        return self.compatible_url is not None and is_local(self.compatible_url)

    @property
    def unknown_provider(self) -> str | None:
        """What to tell the owner, if nothing can serve this model."""
        if self.base_url or self.provider in NATIVE_PROVIDERS:
            return None
        return (
            f"{self.provider} is not one of the providers {', '.join(NATIVE_PROVIDERS)}. "
            "For any other, give its OpenAI-compatible URL as the base URL."
        )


def key_variables(settings: Models) -> list[str]:
    if settings.payment != "allowance":
        return []
    names = (settings.high, settings.normal, settings.low_compute, settings.critical)
    return sorted({Model(name).key_variable for name in (*names, settings.fallback) if name})


def ladder(settings: Models, tier: Tier) -> list[Model]:
    """The tier's model, then those of the poorer tiers."""
    names = dict.fromkeys(getattr(settings, rung) for rung in tier.and_poorer())
    return [Model(name, settings.base_url) for name in names]
