"""Says what a model's tokens cost, and which model answers in place of a retired one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from types import SimpleNamespace
from typing import cast

from genai_prices.types import ModelInfo, ModelPrice, TieredPrices, Usage

from automaton.core.clock import MINUTE, utc
from automaton.core.errors import AutomatonError
from automaton.core.settings import Models, Price
from automaton.core.usd import ZERO, Usd
from automaton.models.messages import TokenUsage
from automaton.models.sdk import host
from automaton.models.selection import PROVIDERS, Model

_MAKERS = {"claude": "anthropic", "gpt": "openai", "o1": "openai", "o3": "openai", "o4": "openai"}
_TYPICAL_TURN = {
    "input_tokens": 10_000,
    "cache_read_tokens": 9000,
    "cache_write_tokens": 1000,
    "output_tokens": 300,
}


class UnpricedError(AutomatonError):
    def __init__(self, model: Model) -> None:
        super().__init__(
            f"{model.name} has no known price, so it is not called. Give its dollars per million "
            f"tokens: `automaton config set models.prices.{model.name} input=1,output=4`."
        )


@dataclass(frozen=True)
class Tariff:
    """Prices one model's tokens."""

    prices: ModelPrice
    set_by_owner: bool = False
    context_tokens: int | None = None
    by_tier: Mapping[str, ModelPrice] = field(default_factory=dict)
    """The prices of the service tiers that have their own."""

    def at(self, service_tier: str) -> "Tariff":
        prices = self.by_tier.get(service_tier)
        return self if prices is None else replace(self, prices=prices)

    @property
    def typical_turn(self) -> Usd:
        """Price a turn in mid-job, most of whose input is cached, to compare models by."""
        return self.cost(TokenUsage(_TYPICAL_TURN))

    def cost(self, usage: TokenUsage) -> Usd:
        return Usd.nearest(self.dollars(usage))

    def estimate(self, input_tokens: int, output_tokens: int) -> Usd:
        """Price tokens with nothing cached. The result is zero only if the model is free."""
        dollars = self._for_tokens(input_tokens, output_tokens, 0)
        return max(Usd.nearest(dollars), Usd(1)) if dollars else ZERO

    def worst(self, input_tokens: int, output_tokens: int) -> Usd:
        """Price tokens at their dearest: some providers charge extra for writing to the cache."""
        written = Usd.nearest(self._for_tokens(input_tokens, output_tokens, input_tokens))
        return max(written, self.estimate(input_tokens, output_tokens))

    def affordable_output(self, input_tokens: int, wanted: int, money: Usd) -> int:
        """Return the most output tokens, up to `wanted`, whose worst case `money` covers."""
        whole = self.worst(input_tokens, wanted)
        if whole <= money:
            return wanted
        reading = self.worst(input_tokens, 0)
        if money <= reading:
            return 0
        # A micro-dollar is left for rounding at each end.
        return max(0, wanted * ((money - reading).micros - 2) // (whole - reading).micros)

    def dollars(self, usage: TokenUsage) -> Decimal:
        return self.prices.calc_price(SimpleNamespace(**usage.counts))["total_price"]

    @cached_property
    def _for_tokens(self) -> Callable[[int, int, int], Decimal]:
        """Remember a few prices: sizing, holding and checking one call all ask for the same."""
        prices = self.prices

        @lru_cache(maxsize=16)
        def dollars(read: int, written: int, cached: int) -> Decimal:
            usage = Usage(input_tokens=read, output_tokens=written, cache_write_tokens=cached)
            return prices.calc_price(usage)["total_price"]

        return dollars


def tariff_of(model: Model, settings: Models, now: float) -> Tariff:
    listed = _listed(model, now // MINUTE)
    if price := settings.prices.get(model.name):
        return _owners_tariff(price, listed or Tariff(ModelPrice()))
    if listed:
        return listed
    if model.local:
        return Tariff(ModelPrice())
    raise UnpricedError(model)


def listed_window(model: Model, now: float) -> int | None:
    listed = _listed(model, now // MINUTE)
    return listed.context_tokens if listed else None


def _owners_tariff(price: Price, listed: Tariff) -> Tariff:
    """Take from the list what the owner's price does not say, in the list's proportions."""
    listed_input = _base(listed.prices.input_mtok)

    def against_input(other: Decimal | TieredPrices | None) -> Decimal:
        return _base(other) / listed_input if other and listed_input else Decimal(1)

    def scaled(factor: Decimal) -> ModelPrice:
        read = Decimal(price.input.decimal)
        cached = read if price.cached_input is None else Decimal(price.cached_input.decimal)
        written = read * against_input(listed.prices.cache_write_mtok)
        if price.cache_write is not None:
            written = Decimal(price.cache_write.decimal)
        return ModelPrice(
            input_mtok=read * factor,
            output_mtok=Decimal(price.output.decimal) * factor,
            cache_read_mtok=cached * factor,
            cache_write_mtok=written * factor,
        )

    by_tier = {tier: scaled(against_input(p.input_mtok)) for tier, p in listed.by_tier.items()}
    return Tariff(scaled(Decimal(1)), True, listed.context_tokens, by_tier)


def _base(price: Decimal | TieredPrices | None) -> Decimal:
    return price.base if isinstance(price, TieredPrices) else price or Decimal(0)


@lru_cache(maxsize=32)
def _listed(model: Model, minute: float) -> Tariff | None:
    """Look up the list prices, some of which change with the hour."""
    if (entry := _listing(model)) is None:
        return None
    prices, flex, priority = (
        entry.get_prices(utc(minute * MINUTE), {"service_tier": tier} if tier else None)
        for tier in (None, "flex", "priority")
    )
    by_tier = {"flex": flex} if _base(flex.input_mtok) < _base(prices.input_mtok) else {}
    if priority != prices:
        by_tier["priority"] = priority
    return Tariff(prices, context_tokens=entry.context_window, by_tier=by_tier)


@cache
def _listing(model: Model) -> ModelInfo | None:
    if model.provider == "ollama":
        return None
    # Gateways name a model `vendor/name`.
    vendor, slash, name = model.wire_name.partition("/")
    through_gateway = [(vendor, name)] if slash and model.base_url else []
    names = ((model.provider, model.wire_name), *through_gateway)
    return cast(ModelInfo | None, host.look_up("listing", names))


@dataclass(frozen=True)
class Succession:
    """Names the models that could replace a retired one."""

    successors: list[Model]
    """Those that cost no more, the maker's own choice first."""
    dearer: Model | None
    """What the maker recommends, if it costs more and so needs the owner's word."""

    @property
    def advice(self) -> str:
        said = ["Its maker has retired it."]
        if self.successors:
            said += [f"{self.successors[0].name}, which costs no more, answers in its place."]
        if self.dearer:
            said += [f"{self.dearer.name} succeeds it, but costs more, so you would have to ask."]
        return " ".join(said)


def succession(model: Model, settings: Models, now: float) -> Succession | None:
    """Find a retired model's successors. Any other gets None: its name may just be mistyped."""
    bare = model.wire_name.rpartition("/")[2]
    maker = next((maker for start, maker in _MAKERS.items() if bare.startswith(start)), None)
    if maker is None or not (line := _replacements(maker, bare))[1:]:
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
    successors = [each for each in candidates if each != model and costs_no_more(each)]
    return Succession(successors, None if recommended in successors else recommended)


@cache
def _replacements(maker: str, name: str) -> tuple[str, ...]:
    return tuple(host.look_up("replacements", maker, name))
