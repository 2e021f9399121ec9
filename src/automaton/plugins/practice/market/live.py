"""Runs the market in real time beside `practice serve`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from automaton.core.clock import Clock
from automaton.plugins.practice.market.paying import HttpCheckout
from automaton.plugins.practice.market.simulation import Market
from automaton.plugins.practice.market.storefronts import storefronts
from automaton.plugins.practice.network import SELLERS_PATH, PracticeNetwork


@asynccontextmanager
async def trading(
    network: PracticeNetwork, clock: Clock, url: str, seed: int, demand: str
) -> AsyncIterator[None]:
    """Add rivals to the network that is served at `url`, and let buyers come meanwhile."""
    base, checkout = url + SELLERS_PATH, HttpCheckout(network, clock)
    market = Market(network.bazaar, seed, demand, clock.now(), lambda s: f"{base}/{s}", checkout)
    await market.open()
    network.app.routes.append(storefronts(market.rivals, network.settler, clock, SELLERS_PATH))

    async def trade() -> None:
        while True:
            await clock.sleep(max(0, market.next_at - clock.now()))
            await market.step()

    async with asyncio.TaskGroup() as group:
        trader = group.create_task(trade())
        yield
        trader.cancel()
