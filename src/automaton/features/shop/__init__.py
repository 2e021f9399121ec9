"""Sells the agent's work over x402: services, orders, refunds, and the public port."""

from pydantic import Field

from automaton.core.features import Feature, Setting
from automaton.core.fields import Host, Url
from automaton.core.settings import Section


class ShopSettings(Section):
    host: Host = Field("127.0.0.1", description="The address that the shop listens on.")
    port: int = Field(
        8402, ge=1, le=65_535, description="Its port. If this is unset and taken, a free one."
    )
    public_url: Url | None = Field(None, description="Where buyers reach it, as through a proxy.")


SHOP = Setting("shop", ShopSettings, inherited=False)

FEATURE = Feature(
    __name__,
    settings=[SHOP],
    commands={"Selling": ["services", "orders", "ports"]},
    hooks={
        "tools": "tools:TOOLS",
        "component": "component:Shop",
        "pages": "pages:PAGES",
        "checks": "checks:checks",
        "retention": "orders:RETENTION",
        "margins": "services:margins",
        "public_ports": "location:public_ports",
        "before_network_change": "settlement:require_no_open_orders",
        "before_withdrawal": "settlement:close_open_orders",
        "withdrawal_remarks": "settlement:uncollected_results",
    },
)
