"""Reads the wallet's balance and the state of its open payments. Needs no logs, books nothing."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from automaton.core.clock import MINUTE, span
from automaton.core.money import ZERO, Usd
from automaton.treasury.backlog import Watch
from automaton.treasury.payments import Kind, Payment
from automaton.treasury.readings import Reading
from automaton.wallet.chain import Block, Chain, Receipt, Transfer, use_of
from automaton.wallet.connection import Connection
from automaton.wallet.errors import ChainError, NodeRefusedError, StaleNodeError

_LAG_PER_CONFIRMATION = 10
_STALE_SECONDS = 1.5 * MINUTE
_HASH = re.compile(r"0x[0-9a-fA-F]{64}")
_HASH_SECONDS = 2
# However many sales are open, one survey looks at no more than these.
_MOST_SALES, _MOST_EXPIRED_IN_A_HURRY = 25, 2


class ChainWentBackError(ChainError):
    def __init__(self, block: int, last: int) -> None:
        super().__init__(
            f"The chain is at block {block}, behind the {last} that was read before. "
            "If it was reset, run `automaton reconcile --accept`."
        )


@dataclass(frozen=True)
class Known:
    """What the books hold, at a moment after the block was chosen."""

    open: list[Payment]
    watches: dict[int, Watch]
    booked: Usd
    """What the wallet would hold if nothing had happened."""


@dataclass
class Survey:
    block: Block
    balance: Usd
    paid: list[tuple[Payment, str | None]] = field(default_factory=list)
    """The wallet's own payments whose nonce is used, with the transaction if that is known."""
    expired: list[Payment] = field(default_factory=list)
    """Unused for good."""
    proven: list[tuple[Payment, Transfer]] = field(default_factory=list)
    """Sales, each with what its nonce moved, to whomever."""
    watches: dict[int, Watch] = field(default_factory=dict)
    """New or changed, by payment."""
    moved: bool = False
    """Whether the new blocks changed the balance in a way that nothing here explains."""


async def newest_block(chain: Chain, reading: Reading, now: float) -> Block | None:
    """Finds the confirmed block, from a node that follows the chain. None if it lags a little."""
    for _ in range(len(chain.nodes) - 1):
        try:
            return _judged(await chain.confirmed_block(), chain, reading, now)
        except (StaleNodeError, ChainWentBackError):
            chain.nodes.pass_over()
    return _judged(await chain.confirmed_block(), chain, reading, now)


def _judged(block: Block, chain: Chain, reading: Reading, now: float) -> Block | None:
    if reading.block is None or block.number > reading.block:
        return block
    # Nodes behind one address lag each other by a few blocks.
    if reading.block - block.number > chain.confirmations * _LAG_PER_CONFIRMATION:
        raise ChainWentBackError(block.number, reading.block)
    # A chain without confirmations makes blocks only when it is used.
    standing = now - (reading.advanced_at or reading.read_at or now)
    if chain.confirmations and standing > _STALE_SECONDS:
        raise StaleNodeError(
            f"The chain's node is stale: it has shown no new block for {span(standing)}. "
            "Add another to `chain.rpc_url`."
        )
    return block if block.number == reading.block else None


async def survey(
    connection: Connection,
    reading: Reading,
    block: Block,
    known: Callable[[], Known],
    *,
    hurried: bool,
) -> Survey:
    """`hurried` leaves for later most of the sales that have only expired."""
    # Whatever the block holds was stored before it was sent, and so before this.
    books, chain = known(), connection.chain
    if block.number == reading.block:
        found = Survey(block, Usd(reading.block_micros))
    else:
        found = Survey(block, await chain.usdc_balance(connection.address, block.number))
        own = [payment for payment in books.open if payment.kind is not Kind.SALE]
        await _look_at_own(chain, reading, own, found)
    await _Sales(chain, reading, books, found).look(hurried)
    return found


async def _look_at_own(chain: Chain, reading: Reading, own: list[Payment], found: Survey) -> None:
    block, hashes = found.block, {}
    for payment in own:
        if await chain.is_used(payment.authorization, block.number):
            receipt = await _claimed_receipt(chain, payment)
            moved = receipt and receipt.authorized.get(use_of(payment.authorization))
            hashes[payment.id] = moved.transaction if moved else None
        elif block.timestamp > payment.authorization.valid_before:
            found.expired.append(payment)
    paid, uses = [payment for payment in own if payment.id in hashes], {}
    nameless = [payment.authorization for payment in paid if not hashes[payment.id]]
    if nameless and reading.block is not None:
        # One try, only so that the entry can name its transaction. The scan finds it otherwise.
        with suppress(ChainError, TimeoutError):
            async with asyncio.timeout(_HASH_SECONDS):
                uses = await chain.uses(nameless, reading.block + 1, block.number)
    found.paid = [(p, hashes[p.id] or uses.get(use_of(p.authorization))) for p in paid]


async def _claimed_receipt(chain: Chain, payment: Payment) -> Receipt | None:
    if _HASH.fullmatch(claim := payment.claimed_transaction or ""):
        with suppress(NodeRefusedError):
            return await chain.receipt(claim)
    return None


class _Sales:
    """Looks at open sales only while there is money to explain, so dead ones cost little."""

    def __init__(self, chain: Chain, reading: Reading, books: Known, found: Survey) -> None:
        self._chain = chain
        self._reading = reading
        self._found = found
        self._sales = [payment for payment in books.open if payment.kind is Kind.SALE]
        new = Watch(unused_at=found.block.number if reading.block is None else reading.block)
        found.watches = {sale.id: new for sale in self._sales if sale.id not in books.watches}
        self._watches = books.watches | found.watches
        spent = sum((payment.amount for payment, _ in found.paid), ZERO)
        self._unexplained = found.balance - books.booked + spent
        self._newly_unexplained = found.balance - Usd(reading.block_micros) + spent

    async def look(self, hurried: bool) -> None:
        found, looked = self._found, set[int]()
        # A facilitator names the transactions of honest buyers, so those come first.
        self._sales.sort(key=lambda s: (not self._has_claim(s), self._watches[s.id].looked_at))
        for sale in self._sales:
            if len(looked) < _MOST_SALES and self._may_explain(sale):
                looked.add(sale.id)
                await self._look_at(sale)
        expired = [
            sale
            for sale in self._sales
            if sale.id not in looked
            and self._watches[sale.id].used_by is None
            and found.block.timestamp > sale.authorization.valid_before
        ]
        for sale in expired[: _MOST_EXPIRED_IN_A_HURRY if hurried else _MOST_SALES]:
            await self._look_at(sale)
        found.moved = bool(self._newly_unexplained)
        for payment, watch in found.watches.items():
            if watch.used_by is not None and self._watches[payment].used_by is None:
                amount = next(sale.amount for sale in self._sales if sale.id == payment)
                share = max(min(amount, self._unexplained), ZERO)
                found.watches[payment] = replace(watch, share=share)

    def _has_claim(self, sale: Payment) -> bool:
        claim = sale.claimed_transaction or ""
        return bool(_HASH.fullmatch(claim)) and claim != self._watches[sale.id].refuted

    def _may_explain(self, sale: Payment) -> bool:
        watch, block = self._watches[sale.id], self._found.block.number
        if not (self._unexplained or self._newly_unexplained):
            return False
        if watch.used_by is not None:
            return self._has_claim(sale) and watch.looked_at < block
        moved_at = block if self._newly_unexplained else self._reading.moved_at_block
        return watch.unused_at < moved_at

    async def _look_at(self, sale: Payment) -> None:
        found, signed, block = self._found, sale.authorization, self._found.block
        watch = replace(self._watches[sale.id], looked_at=block.number)
        receipt = await _claimed_receipt(self._chain, sale) if self._has_claim(sale) else None
        moved = receipt and receipt.authorized.get(use_of(signed))
        if moved and moved.block <= block.number:
            found.proven.append((sale, moved))
            if moved.looks_like(signed):
                self._unexplained -= sale.amount
                is_new = moved.block > (self._reading.block or 0)
                self._newly_unexplained -= sale.amount if is_new else ZERO
        if receipt and not moved and receipt.block <= block.number:
            watch = replace(watch, refuted=sale.claimed_transaction)
        if watch.used_by is None:
            if moved.block <= block.number if moved else await self._is_used(sale):
                watch = replace(watch, used_by=block.number)
            elif block.timestamp > signed.valid_before:
                found.expired.append(sale)
            else:
                watch = replace(watch, unused_at=block.number)
        found.watches[sale.id] = watch

    async def _is_used(self, sale: Payment) -> bool:
        return await self._chain.is_used(sale.authorization, self._found.block.number)
