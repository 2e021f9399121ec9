"""Revenue, cost and margin by service."""

import math

from automaton.core.base import Core
from automaton.features.shop.services import Service, Services
from automaton.money import accounts
from automaton.money.funds import Funds
from automaton.money.limits import Cause
from automaton.money.report import Margin
from automaton.runtime.hooks import MARGINS


def sales_account(network: str, service: str) -> str:
    return f"{accounts.on(network, accounts.INCOME)}:{service}"


def thinking_account(service: str) -> str:
    return f"{Cause.ORDERS.account}:{service}"


def margin_of(funds: Funds, service: Service, since: float = -math.inf) -> Margin:
    revenue = -funds.books.net(sales_account(funds.network, service.name), since=since)
    cost = funds.books.net(thinking_account(service.name), since=since)
    return Margin(revenue, cost, revenue - cost if funds.wallet_counts else -cost)


def in_brief(funds: Funds, services: Services) -> list[str]:
    """A line for each service on sale."""
    margins = ((service, margin_of(funds, service)) for service in services.on_sale())
    play = "" if funds.wallet_counts else " in play money"
    return [
        f"{service.name} at {service.price}: {service.delivered} sold, "
        f"{service.refunded} refunded, revenue {margin.revenue}{play}, margin {margin.margin}"
        for service, margin in margins
    ]


@MARGINS
def margins(core: Core, funds: Funds, since: float) -> dict[str, Margin]:
    return {
        each.name: margin_of(funds, each, since) for each in Services(core.database).ever_sold()
    }
