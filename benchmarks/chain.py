"""`python -m benchmarks.chain` counts an idle day's requests, and times a week's catching up."""

import asyncio
import tempfile
from pathlib import Path

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE, ManualClock
from automaton.core.home import Home
from automaton.money import accounts
from automaton.money.bank import open_bank
from automaton.money.networks import BASE_SEPOLIA
from automaton.runtime.withdrawals import send_to_owner
from benchmarks.setting import heading, row
from tests.simulation.chain import MICROS, OWNER, Chain
from tests.simulation.homes import START, make_template
from tests.simulation.internet import Internet
from tests.simulation.luck import Luck
from tests.simulation.node import NodeLimits


class Watched:
    """A wallet of $100 on the simulator's chain, which has Base's blocks and confirmations."""

    def __init__(self, folder, limits):
        make_template(folder, BASE_SEPOLIA)
        self.clock = ManualClock(START)
        self.chain = Chain(self.clock, BASE_SEPOLIA)
        self.internet = Internet(self.chain, Luck(0))
        self.internet.node.limits = limits
        self.core = Core(Home.at(folder / BASE_SEPOLIA.name), self.clock)
        self.core.database.run("PRAGMA synchronous = OFF")
        self.bank = open_bank(self.core, http=self.internet)
        self.funds, self.me = self.bank.gate.funds, self.bank.wallet.connect().address.lower()
        self.chain.deposit(self.me, 100 * MICROS)

    async def beat(self):
        await self.clock.sleep(MINUTE - self.clock.now() % MINUTE)
        await self.bank.poll()


async def idle_day(folder, limits):
    """Returns the number of requests."""
    wallet = Watched(folder, limits)
    for _ in range(DAY // MINUTE):
        await wallet.beat()
    return wallet.internet.node.requests.total()


async def time_off(folder, limits, seconds):
    """$7 arrives, and $20 comes and is taken. Returns the seconds to three moments.

    They are a withdrawal, the naming of the $7, and the end of the scan.
    """
    wallet = Watched(folder, limits)
    chain, clock, funds = wallet.chain, wallet.clock, wallet.funds
    await wallet.beat()
    clock.advance(seconds // 3)
    chain.deposit(wallet.me, 20 * MICROS)
    chain.submit({"from": wallet.me, "to": "0x" + "9" * 40, "value": 20 * MICROS})
    clock.advance(seconds // 3)
    chain.deposit(wallet.me, 7 * MICROS)
    clock.advance(seconds // 3)
    back_at = clock.now()
    await send_to_owner(wallet.bank, OWNER, None)
    withdrawn, named = clock.now() - back_at, None
    while funds.cursors.of(funds.network).scanned_to is not None:
        assert clock.now() < back_at + seconds
        await wallet.beat()
        if not named and not funds.books.net(f"{funds.here(accounts.DEPOSITS)}:unnamed"):
            named = clock.now() - back_at
    deposits = -funds.books.net(funds.here(accounts.DEPOSITS))
    found = (chain.balance(OWNER, chain.head()), deposits.micros, funds.difference().micros)
    assert (found, funds.frozen) == ((107 * MICROS, 127 * MICROS, -20 * MICROS), True), found
    return withdrawn, named, clock.now() - back_at


def measured(measure, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(measure(Path(folder), *arguments))


def main():
    heading("Node", "Idle requests a day", "`withdraw`", "A deposit is named", "All is read")
    for title, limits in {
        "2,000 blocks a query": NodeLimits(2000, 5),
        "10 blocks": NodeLimits(10, 5),
        "5 blocks": NodeLimits(5, 5),
        "5 blocks, no old state": NodeLimits(5, 5, blocks_of_state=128),
    }.items():
        withdrawn, named, done = measured(time_off, limits, 7 * DAY)
        times = f"{withdrawn:.0f} s", f"{named / MINUTE:.0f} min", f"{done / HOUR:.1f} h"
        row(title, f"{measured(idle_day, limits):,}", *times)


if __name__ == "__main__":
    main()
