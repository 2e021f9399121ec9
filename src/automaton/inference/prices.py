"""What tokens cost: the owner's price, else the list price, else nothing for a local model."""

from dataclasses import dataclass
from decimal import Decimal

from genai_prices import Usage, calc_price
from genai_prices.types import AbstractUsage, ModelPrice

from automaton.core.clock import utc
from automaton.core.errors import AutomatonError
from automaton.core.money import ZERO, Usd
from automaton.core.settings import Models
from automaton.inference.models import Model


class UnpricedError(AutomatonError):
    def __init__(self, model: Model) -> None:
        super().__init__(
            f"{model.name} has no known price, so it is not called. Give its dollars per million "
            f"tokens: `automaton config set models.prices.{model.name} input=1,output=4`."
        )


@dataclass(frozen=True)
class Tariff:
    prices: ModelPrice
    set_by_owner: bool = False
    context_tokens: int | None = None

    def cost(self, usage: AbstractUsage) -> Usd:
        return Usd.nearest(self._dollars(usage))

    def estimate(self, input_tokens: int, output_tokens: int) -> Usd:
        """With nothing cached. Zero only if the model is free."""
        dollars = self._dollars(Usage(input_tokens=input_tokens, output_tokens=output_tokens))
        return max(Usd.nearest(dollars), Usd(1)) if dollars else ZERO

    def rereading(self, tokens: int) -> Usd:
        tokens = max(tokens, 0)
        return self.cost(Usage(input_tokens=tokens, cache_read_tokens=tokens))

    def worst(self, input_tokens: int, output_tokens: int) -> Usd:
        """Writing to the cache costs more than plain input at some providers."""
        tokens = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        written = self.cost(Usage(**tokens, cache_write_tokens=input_tokens))
        return max(written, self.estimate(input_tokens, output_tokens))

    def affordable_output(self, input_tokens: int, wanted: int, money: Usd) -> int:
        """The most output tokens, up to `wanted`, whose worst case `money` covers."""
        whole = self.worst(input_tokens, wanted)
        if whole <= money:
            return wanted
        reading = self.worst(input_tokens, 0)
        if money <= reading:
            return 0
        # A micro-dollar is left for rounding at each end.
        return max(0, wanted * ((money - reading).micros - 2) // (whole - reading).micros)

    def _dollars(self, usage: AbstractUsage) -> Decimal:
        return self.prices.calc_price(usage)["total_price"]


def tariff_of(model: Model, settings: Models, now: float) -> Tariff:
    if price := settings.prices.get(model.name):
        cached = price.input if price.cached_input is None else price.cached_input
        prices = ModelPrice(
            input_mtok=Decimal(price.input.decimal),
            output_mtok=Decimal(price.output.decimal),
            cache_read_mtok=Decimal(cached.decimal),
        )
        return Tariff(prices, set_by_owner=True)
    if model.provider != "ollama":
        for provider, name in _listings(model):
            try:
                listed = calc_price(
                    Usage(), name, provider_id=provider, genai_request_timestamp=utc(now)
                )
            except LookupError:
                continue
            return Tariff(listed.model_price, context_tokens=listed.model.context_window)
    if model.local:
        return Tariff(ModelPrice())
    raise UnpricedError(model)


def _listings(model: Model) -> list[tuple[str, str]]:
    """Gateways name a model `vendor/name`."""
    vendor, slash, name = model.wire_name.partition("/")
    through_gateway = [(vendor, name)] if slash and model.base_url else []
    return [(model.provider, model.wire_name), *through_gateway]
