"""Keeps the books level with the chain: a quick check of the balance, and a scan of logs behind it.

The scan runs a bounded round at a time, and nothing waits for it. Gaps in which something is known
to have moved come first, and a long one is halved by the balance at its middle, where the node
still has that. The quiet rest is read too, for equal sums in and out.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from automaton.core.base import Core
from automaton.core.clock import HOUR, MINUTE, backoff
from automaton.core.usd import Usd
from automaton.money.backlog import Gap
from automaton.money.balance_check import ChainWentBackError, check_balance, newest_block
from automaton.money.chain import Transfer, use_of
from automaton.money.gate import Gate
from automaton.money.networks import (
    ChainError,
    GarbledReplyError,
    NodeRefusedError,
    RateLimitedError,
)
from automaton.money.postings import Postings
from automaton.money.wallet import Connection

_IDLE_READING_SECONDS = 15 * MINUTE
# The limits that providers are known to set.
_BLOCKS_PER_QUERY = (2000, 1000, 500, 100, 10, 5, 1)
_QUERIES_WORTH_HALVING = 8
_MOST_PLACED = 20  # Payments, each of which takes a request to place in a half.
_MOST_BLOCKS_JOINED = 1000
# Once the node has complained: three a second, which leaves some of five for payments.
_PACE_SECONDS = 1 / 3
_MOST_REFUSALS = 3
T = TypeVar("T")


@dataclass(frozen=True)
class ScanBudget:
    seconds: float
    requests: int
    quiet_gaps: bool = True
    retries_at_once: bool = False
    """Whether logs that did not add up are asked for again before their time."""


class _RoundOverError(Exception):
    pass


class LogScan:
    """Reads the backlog's logs, and remembers what the nodes of one connection will take."""

    def __init__(self, core: Core, gate: Gate, postings: Postings, connection: Connection) -> None:
        self._core = core
        self._survival = gate.survival
        self._postings = postings
        self._backlog = postings.backlog
        self._chain = connection.chain
        self._me = connection.address
        self._size, self._shrunk_at = _BLOCKS_PER_QUERY[0], 0.0
        self._paced = self._running = False
        self._failures, self._failed_at = 0, 0.0
        self._requests_left, self._ends_at = 0, 0.0
        self._unhalvable: set[int] = set()
        self.trouble: ChainError | None = None
        """Why the last round ended early."""

    async def run(self, budget: ScanBudget) -> None:
        now = self._core.clock.now()
        rest = self._failures and backoff(self._failures, first=30, longest=10 * MINUTE)
        if self._running or self._failed_at <= now < self._failed_at + rest:
            return
        if not 0 <= now - self._shrunk_at < HOUR:
            self._size = _BLOCKS_PER_QUERY[0]
        self._running, self._unhalvable, self.trouble = True, set(), None
        self._requests_left, self._ends_at = budget.requests, now + budget.seconds
        try:
            self._backlog.join_neighbours(min(self._halving_size(), _MOST_BLOCKS_JOINED))
            if budget.retries_at_once:
                self._backlog.make_due()
            while gap := self._most_urgent(budget):
                if not await self._halve(gap):
                    await self._read(gap)
        except _RoundOverError:
            pass
        except ChainError as error:
            self.trouble, self._failed_at = error, self._core.clock.now()
            self._failures += 1
        finally:
            self._running = False

    def _most_urgent(self, budget: ScanBudget) -> Gap | None:
        now = self._core.clock.now()
        # A wait of over an hour is from a clock that has been put back.
        due = [gap for gap in self._backlog.gaps() if not now < gap.retry_at <= now + HOUR]
        due.sort(key=lambda gap: gap.last - gap.sent_to)
        quiet = next(iter(due), None) if budget.quiet_gaps else None
        return next(filter(self._matters, due), quiet)

    def _matters(self, gap: Gap) -> bool:
        return bool(gap.opening != gap.closing or gap.found or self._backlog.untraced(gap))

    def _halving_size(self) -> int:
        return _QUERIES_WORTH_HALVING * self._size

    def _is_worth_halving(self, gap: Gap) -> bool:
        possible = gap.untouched and gap.after not in self._unhalvable
        return possible and gap.blocks > self._halving_size() and self._matters(gap)

    async def _halve(self, gap: Gap) -> bool:
        if not self._is_worth_halving(gap):
            return False
        middle, chain = gap.after + gap.blocks // 2, self._chain
        # A sale's block is exact already.
        own = [e for e in self._backlog.untraced(gap) if e.signed.payer == self._me]
        own = [each for each in own if each.block > middle]
        if len(own) > _MOST_PLACED:
            self._unhalvable.add(gap.after)
            return False
        try:
            balance: Usd = await self._ask(partial(chain.usdc_balance, self._me, middle))
            earlier = [e for e in own if await self._ask(partial(chain.is_used, e.signed, middle))]
        except (RateLimitedError, GarbledReplyError):
            raise
        except NodeRefusedError:
            self._unhalvable.add(gap.after)
            return False
        with self._core.database.transaction():
            if self._backlog.holds(gap):
                self._backlog.keep(Gap.unread(gap.after, middle, gap.opening, balance, gap.at))
                self._backlog.keep(Gap.unread(middle, gap.last, balance, gap.closing, gap.at))
                for each in earlier:
                    self._backlog.narrow(each, middle)
        return True

    async def _read(self, gap: Gap) -> None:
        """Read on from where it stopped, and close the gap at its end."""
        start = gap
        try:
            while (incoming := self._next_direction(gap)) is not None:
                first = (gap.received_to if incoming else gap.sent_to) + 1
                last = min(gap.last, first + self._size - 1)
                if (found := await self._transfers(first, last, incoming)) is None:
                    if self._is_worth_halving(gap):
                        return
                    continue
                gap = replace(gap, found=tuple(dict.fromkeys([*gap.found, *found])))
                gap = replace(gap, received_to=last) if incoming else replace(gap, sent_to=last)
                await self._prove_sales(found)
            sure = await self._prove_sales(list(gap.found))
            with self._survival.reviewing():
                if self._backlog.holds(gap) and not (sure and self._postings.close(gap, self._me)):
                    gap = self._doubted(gap)
        finally:
            with self._core.database.transaction():
                if gap != start and self._backlog.holds(gap):
                    self._backlog.keep(gap)

    def _next_direction(self, gap: Gap) -> bool | None:
        """Say whether incoming transfers are next, or outgoing ones. None if neither is left.

        Outgoing ones and the balances leave no room for an unseen incoming one, so those are read
        only while something does not add up, or an order depends on them.
        """
        sending = gap.sent_to < gap.last
        if gap.received_to < gap.last and (not sending or gap.received_to <= gap.sent_to):
            if self._postings.match(gap, self._me) is None:
                return True
            if not sending and self._postings.open_sales():
                return True
        return False if sending else None

    def _doubted(self, gap: Gap) -> Gap:
        """Have logs that the node left out asked for again, later and of the next node."""
        self._chain.nodes.pass_over()
        wait = backoff(gap.doubts + 1, first=30, longest=HOUR / 2)
        retry_at = self._core.clock.now() + wait
        return replace(
            gap, sent_to=gap.after, received_to=gap.after, doubts=gap.doubts + 1, retry_at=retry_at
        )

    async def _transfers(self, first: int, last: int, incoming: bool) -> list[Transfer] | None:
        """Fetch a range's transfers. None if the node wants to be asked for less."""
        query = partial(self._chain.transfers, self._me, first, last, incoming=incoming)
        try:
            found = await self._ask(query)
        except RateLimitedError:
            raise
        except NodeRefusedError:
            smaller = [size for size in _BLOCKS_PER_QUERY if size <= last - first]
            if not smaller:
                self._size = _BLOCKS_PER_QUERY[0]  # The range was not the trouble.
                raise
            self._size, self._shrunk_at = smaller[0], self._core.clock.now()
            return None
        self._failures = 0
        return found

    async def _prove_sales(self, transfers: list[Transfer]) -> bool:
        """Settle the open sales that these paid. False if one of them could not be told."""
        sales, sure = self._postings.open_sales() if transfers else [], True
        for transfer in transfers:
            alike = [sale for sale in sales if transfer.looks_like(sale.authorization)]
            if not alike:
                continue
            # One transaction can settle several equal orders.
            twins = [t for t in transfers if replace(t, log_index=transfer.log_index) == transfer]
            if (unclaimed := len(twins) - self._backlog.expected_like(transfer)) <= 0:
                continue
            receipt = await self._ask(partial(self._chain.receipt, transfer.transaction))
            if receipt and receipt.has_logs:
                moved = dict(receipt.authorized)
            else:
                # Nodes forget old transactions sooner than their logs.
                signed, block = [sale.authorization for sale in alike], transfer.block
                uses = await self._ask(partial(self._chain.uses, signed, block, block))
                moved = {use: t for use, log in uses.items() for t in twins if log.caused(t)}
                # A use that the node left out could be the cause of a transfer that has none.
                all_found = uses.keys() >= set(map(use_of, signed))
                sure = sure and (all_found or len(moved) >= unclaimed)
            with self._survival.reviewing():
                for sale in alike:
                    if proof := moved.get(use_of(sale.authorization)):
                        self._postings.prove(sale, proof)
        return sure

    async def _ask(self, request: Callable[[], Awaitable[T]]) -> T:
        clock, refusals = self._core.clock, 0
        while True:
            if self._requests_left <= 0 or clock.now() >= self._ends_at:
                raise _RoundOverError
            self._requests_left -= 1
            if self._paced:
                await clock.sleep(refusals or _PACE_SECONDS)
            try:
                return await request()
            except RateLimitedError:
                self._paced, refusals = True, refusals + 1
                if refusals == _MOST_REFUSALS:
                    raise


class Reconciler:
    """Reconciles over one connection. The owner's commands run another, in their own process."""

    def __init__(self, core: Core, gate: Gate, connection: Connection) -> None:
        self._core = core
        self._gate = gate
        self._cursors = gate.funds.cursors
        self.connection = connection
        self._network = connection.network.name
        self._postings = Postings(core, gate, self._network)
        self._scan = LogScan(core, gate, self._postings, connection)
        self._one_at_a_time = asyncio.Lock()
        self._begun = self._finished = 0
        self._error: ChainError | None = None

    async def sync(self, *, unless_fresher_than: float = 0, hurried: bool = True) -> None:
        """Read the balance and the open payments. All who wait together share one reading."""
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
                    self._cursors.note(self._network, unreadable=str(error))
                self._finished = self._begun
            if self._error:
                raise self._error

    async def is_idle(self) -> bool:
        """Say whether a reading can be spared, which takes one request to tell instead of four."""
        gate, network = self._gate, self._network
        busy = gate.payments.open(network) or any(
            each.is_waiting(network) for each in gate.observers
        )
        if busy or not self._is_fresher_than(_IDLE_READING_SECONDS):
            return False
        with suppress(ChainError):
            balance = await self.connection.chain.usdc_balance(self.connection.address, "latest")
            return balance.micros == self._postings.cursor.block_micros
        return False

    async def scan(self, budget: ScanBudget) -> ChainError | None:
        """Run one round, and return what kept it from reading logs, if anything."""
        with suppress(TimeoutError):
            # The round ends itself in time, unless the node hangs.
            async with asyncio.timeout(budget.seconds + 2):
                await self._scan.run(budget)
        with self._gate.survival.reviewing():
            self._postings.announce_unexplained()
        return self._scan.trouble

    async def accept(self, budget: ScanBudget) -> None:
        """Take the owner's word for what the wallet lacks, and for a chain that was reset."""
        try:
            await self.sync(hurried=False)
        except ChainWentBackError:
            with self._core.database.transaction():
                self._postings.start_afresh()
            await self.sync(hurried=False)
        await self.scan(budget)
        with self._gate.survival.reviewing():
            self._postings.accept()

    def _is_fresher_than(self, seconds: float) -> bool:
        cursor = self._postings.cursor
        return not cursor.unreadable and 0 <= self._core.clock.now() - cursor.read_at < seconds

    async def _read(self, hurried: bool) -> None:
        connection, postings, clock = self.connection, self._postings, self._core.clock
        while True:
            before = postings.cursor
            block = await newest_block(connection.chain, before, clock.now())
            lead = clock.now() - connection.chain.latest_timestamp
            found = block and await check_balance(
                connection, before, block, postings.known, hurried=hurried
            )
            with self._gate.survival.reviewing():
                if postings.cursor.block == before.block:
                    if found:
                        postings.book_check(found)
                    return self._cursors.note(
                        self._network, read_at=clock.now(), clock_lead=lead, unreadable=None
                    )
