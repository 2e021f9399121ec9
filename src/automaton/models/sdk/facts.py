"""Looks a model up in the price list, and in the makers' lists of retired models."""

from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_MOST_GENERATIONS = 5


def listing(names: tuple[tuple[str, str], ...]) -> "ModelInfo | None":
    """Give the entry for the first provider and name that the price list has."""
    from genai_prices import Usage, calc_price

    for provider, name in names:
        try:
            found = calc_price(Usage(), name, provider_id=provider)
        except LookupError:
            continue
        # A provider that borrows another's entry does not offer that one's service tiers.
        is_own = any(each is found.model for each in found.provider.models)
        return found.model if is_own else replace(found.model, price_variants=None)
    return None


def replacements(maker: str, name: str) -> tuple[str, ...]:
    """Follow the maker's replacements from `name` on. An empty name means that there is none."""
    from pydantic_ai.providers import infer_provider_class

    line = [name]
    while line[-1] and len(line) <= _MOST_GENERATIONS:
        profile = infer_provider_class(maker).model_profile(line[-1]) or {}
        if not (retired := profile.get("deprecation")):
            break
        line.append(retired.replacement or "")
    return tuple(line)
