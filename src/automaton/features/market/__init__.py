"""Shows what others sell over x402, and gets the shop listed where buyers look."""

from pydantic import Field

from automaton.core.features import Feature, Setting
from automaton.core.fields import Url
from automaton.core.settings import Section


class MarketSettings(Section):
    url: Url | None = Field(None, description="The base of a Bazaar. Unset: the network's.")


MARKET = Setting("market", MarketSettings, inherited=True)

FEATURE = Feature(
    __name__,
    settings=[MARKET],
    commands={"Selling": ["market", "go-live"]},
    hooks={
        "component": "lapse_watch:LapseWatch",
        "insiders": "own_listings:owners_wallets",
        "withdrawal_remarks": "own_listings:listing_wallet_stays",
        "tools": "tools:TOOLS",
        "listed_as": "tools:listed_as",
    },
)
