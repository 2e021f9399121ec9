"""Searches the web through the provider that the owner has chosen."""

from typing import Annotated, Literal

from pydantic import Field

from automaton.core.features import Feature, Setting
from automaton.core.fields import AnyCase, Dollars, Url
from automaton.core.settings import Section
from automaton.core.usd import Usd


class SearchSettings(Section):
    provider: Annotated[Literal["none", "searxng", "brave", "tavily", "x402"], AnyCase] | None = (
        Field(None, description="Who answers `web_search`: `searxng`, `brave`, `tavily` or `x402`.")
    )
    url: Url | None = Field(
        None,
        description="Your SearXNG, or the x402 seller, which may then be paid for searches. For "
        "Brave and Tavily, only a relay on your own network.",
    )
    price: Dollars | None = Field(
        None,
        description="What Brave or Tavily bills you for a search; 0 on a free plan. If unset, "
        "$0.005 at Brave and $0.008 at Tavily.",
    )
    max_price: Dollars = Field(Usd.parse("0.02"), description="One search over x402.")
    max_daily: Dollars = Field(Usd.parse("1"), description="Searches over x402 in any 24 hours.")


SEARCH = Setting("search", SearchSettings, inherited=True)

FEATURE = Feature(
    __name__,
    settings=[SEARCH],
    hooks={
        "tools": "tools:TOOLS",
        "checks": "checks:checks",
        "spend_guard": "limits:SearchGuard",
        "api_keys": "providers:api_keys",
    },
)
