"""Finds the model that answers in place of a retired one which its server no longer knows."""

from dataclasses import dataclass
from functools import cache

from pydantic_ai.providers import infer_provider_class

from automaton.core.settings import Models
from automaton.inference.models import PROVIDERS, Model
from automaton.inference.prices import UnpricedError, tariff_of

_MAKERS = {"claude": "anthropic", "gpt": "openai", "o1": "openai", "o3": "openai", "o4": "openai"}
_MOST_GENERATIONS = 5


@dataclass(frozen=True)
class Succession:
    heirs: list[Model]
    """Those that cost no more, the maker's own choice first."""
    dearer: Model | None
    """What the maker recommends, if it costs more and so needs the owner's word."""

    @property
    def advice(self) -> str:
        said = ["Its maker has retired it."]
        if self.heirs:
            said += [f"{self.heirs[0].name}, which costs no more, answers in its place."]
        if self.dearer:
            said += [f"{self.dearer.name} succeeds it, but costs more, so you would have to ask."]
        return " ".join(said)


def succession(model: Model, settings: Models, now: float) -> Succession | None:
    """Give None for a model that is not known to be retired: its name may just be mistyped."""
    bare = model.wire_name.rpartition("/")[2]
    maker = next((maker for start, maker in _MAKERS.items() if bare.startswith(start)), None)
    if maker is None or not (line := _line_of(maker, bare))[1:]:
        return None

    def named(name: str) -> Model:
        return Model(model.name.removesuffix(bare) + name, model.base_url)

    def costs_no_more(other: Model) -> bool:
        try:
            old, new = (tariff_of(each, settings, now).typical_turn for each in (model, other))
        except UnpricedError:
            return False
        return new <= old

    recommended = named(line[-1]) if line[-1] else None
    cheap = PROVIDERS[maker].cheap_model
    candidates = dict.fromkeys(filter(None, (recommended, named(cheap) if cheap else None)))
    heirs = [each for each in candidates if each != model and costs_no_more(each)]
    return Succession(heirs, None if recommended in heirs else recommended)


@cache
def _line_of(maker: str, name: str) -> tuple[str, ...]:
    """Follow the maker's replacements from `name` on. An empty name ends a line with no heir."""
    line = [name]
    while line[-1] and len(line) <= _MOST_GENERATIONS:
        profile = infer_provider_class(maker).model_profile(line[-1]) or {}
        if not (retired := profile.get("deprecation")):
            break
        line.append(retired.replacement or "")
    return tuple(line)
