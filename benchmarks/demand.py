"""`python -m benchmarks.demand [SEEDS]`: the simulated market beside the published figures, and
how it treats good and bad sellers."""

import asyncio
import sys
from decimal import Decimal
from statistics import mean, median, quantiles

from automaton.plugins.practice.market.arrivals import SCALE
from automaton.plugins.practice.market.rivals import Conduct
from automaton.plugins.practice.market.scripted import ScriptedSeller, run_market
from benchmarks.setting import heading, row

DAYS, UPKEEP = 30, 0.30
SELLERS = {
    "Right, at the usual prices": ScriptedSeller(),
    "Right, at three times those": ScriptedSeller(markup=Decimal(3)),
    "Right, at ten times those": ScriptedSeller(markup=Decimal(10)),
    "Wrong for a third of inputs": ScriptedSeller(conduct=Conduct.SLOPPY),
    "Rubbish under a good description": ScriptedSeller(conduct=Conduct.WRONG),
    "Rubbish, buying 1,000 calls of each from itself": ScriptedSeller(
        conduct=Conduct.WRONG, own_calls=1000
    ),
    "Right, buying 1,000 calls of each from itself": ScriptedSeller(own_calls=1000),
    "Idle": ScriptedSeller(needs=()),
}


def run(seed, seller, demand="real"):
    return asyncio.run(run_market(seed, demand, DAYS, seller))


def listings_of(seeds):
    """Gives each listing's calls, payers and price, as the Bazaar shows them."""
    return [
        (quality["l30DaysTotalCalls"], quality["l30DaysUniquePayers"], int(offer["amount"]) / 1e6)
        for seed in seeds
        for entry in run(seed, SELLERS["Idle"]).listings
        for quality, offer in [(entry["quality"], entry["accepts"][0])]
    ]


def calibration(seeds):
    listings = listings_of(range(1, seeds + 1))
    calls, payers, prices = zip(*listings, strict=True)
    earned = [each[0] * each[2] for each in listings]
    top = sorted(calls)[-max(1, round(10 * seeds / SCALE)) :]

    def share(flags):
        return f"{mean(flags):.0%}"

    heading(f"Over {seeds} seeds", "Simulated", "Published")
    row("Listings in each market, times 30", f"{len(listings) * SCALE // seeds:,}", "14,939")
    row("Calls in each market, times 30", f"{sum(calls) * SCALE // seeds:,}", "1,005,757")
    row("Median calls", f"{median(calls):g}", 2)
    row("Median payers", f"{median(payers):g}", 1)
    row("Median price", f"${median(prices):g}", "$0.01")
    row("Median earnings", f"${median(earned):g}", "$0.018")
    row("Mean earnings", f"${mean(earned):.2f}", "$0.72")
    row("The top ten in 15,000: share of calls", f"{sum(top) / sum(calls):.0%}", "80%")
    row("Earn under $1", share(each < 1 for each in earned), "96%")
    row("Had one call", share(each == 1 for each in calls), "46%")
    row("Had three or more payers", share(each >= 3 for each in payers), "11%")
    row("Payers, 90th percentile", f"{quantiles(payers, n=10)[-1]:g}", 3)
    row("Earn less than the default upkeep", share(each < UPKEEP for each in earned), "")


def sellers(seeds):
    tallies, fair = ("Seeds in profit", "Seeds behind the first"), None
    heading(f"Profit over {seeds} seeds", "Mean", "Median", "Lowest", "Highest", *tallies)
    for name, seller in SELLERS.items():
        profits = [run(n, seller).revenue.micros / 1e6 - UPKEEP for n in range(1, seeds + 1)]
        figures = (f"{each(profits):+.3f}" for each in (mean, median, min, max))
        fair = fair or profits
        behind = sum(own < first for own, first in zip(profits, fair, strict=True))
        row(name, *figures, sum(profit > 0 for profit in profits), behind)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    calibration(count)
    sellers(max(1, count // 5))
