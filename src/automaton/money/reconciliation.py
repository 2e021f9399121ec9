"""Keeps the books level with the chain: a quick reading in front, and the scan behind it."""

import asyncio
from contextlib import suppress

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.money.balance_check import ChainWentBackError, newest_block, survey
from automaton.money.gate import Gate
from automaton.money.log_scan import LogScan, ScanBudget
from automaton.money.networks import ChainError
from automaton.money.postings import Postings
from automaton.money.wallet import Connection

_IDLE_READING_SECONDS = 15 * MINUTE


class Reconciler:
    """For one connection. The owner's commands run another, in a process of their own."""

    def __init__(self, core: Core, gate: Gate, connection: Connection) -> None:
        self._core = core
        self._gate = gate
        self._readings = gate.funds.readings
        self.connection = connection
        self._network = connection.network.name
        self._postings = Postings(core, gate, self._network)
        self._scan = LogScan(core, gate, self._postings, connection)
        self._one_at_a_time = asyncio.Lock()
        self._begun = self._finished = 0
        self._error: ChainError | None = None

    async def sync(self, *, unless_fresher_than: float = 0, hurried: bool = True) -> None:
        """Reads the balance and the open payments. All who wait together share one reading."""
        if self._is_fresher_than(unless_fresher_than):
            return
        begun = self._begun
        async with self._one_at_a_time:
            if self._is_fresher_than(unless_fresher_than):
                return
            if self._finished <= begun or not hurried:
                self._begun, self._error = self._begun + 1, None
                try:
                    await self._read(hurried)
                except ChainError as error:
                    self._error = error
                    self._readings.note(self._network, unreadable=str(error))
                self._finished = self._begun
            if self._error:
                raise self._error

    async def is_idle(self) -> bool:
        """Whether a reading can be spared, which takes one request to tell instead of four."""
        gate, network = self._gate, self._network
        busy = gate.payments.open(network) or any(
            each.is_waiting(network) for each in gate.observers
        )
        if busy or not self._is_fresher_than(_IDLE_READING_SECONDS):
            return False
        with suppress(ChainError):
            balance = await self.connection.chain.usdc_balance(self.connection.address, "latest")
            return balance.micros == self._postings.reading.block_micros
        return False

    async def scan(self, effort: ScanBudget) -> ChainError | None:
        """Runs one round. Returns what kept it from reading logs, if anything."""
        with suppress(TimeoutError):
            # The round ends itself in time, unless the node hangs.
            async with asyncio.timeout(effort.seconds + 2):
                await self._scan.run(effort)
        with self._gate.survival.reviewing():
            self._postings.announce_unexplained()
        return self._scan.trouble

    async def accept(self, effort: ScanBudget) -> None:
        """Takes the owner's word for what the wallet lacks, and for a chain that was reset."""
        try:
            await self.sync(hurried=False)
        except ChainWentBackError:
            with self._core.database.transaction():
                self._postings.start_afresh()
            await self.sync(hurried=False)
        await self.scan(effort)
        with self._gate.survival.reviewing():
            self._postings.accept()

    def _is_fresher_than(self, seconds: float) -> bool:
        reading = self._postings.reading
        return not reading.unreadable and 0 <= self._core.clock.now() - reading.read_at < seconds

    async def _read(self, hurried: bool) -> None:
        connection, postings, clock = self.connection, self._postings, self._core.clock
        while True:
            before = postings.reading
            block = await newest_block(connection.chain, before, clock.now())
            lead = clock.now() - connection.chain.latest_timestamp
            found = block and await survey(
                connection, before, block, postings.known, hurried=hurried
            )
            with self._gate.survival.reviewing():
                if postings.reading.block == before.block:
                    if found:
                        postings.take_in(found)
                    return self._readings.note(
                        self._network, read_at=clock.now(), clock_lead=lead, unreadable=None
                    )
