"""Reads the wallet's balance and the state of its open payments. Needs no scan, books nothing."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from automaton.core.clock import MINUTE, span
from automaton.core.usd import ZERO, Usd
from automaton.money.backlog import NonceWatch
from automaton.money.chain import Block, Chain, Receipt, Transfer, use_of
from automaton.money.funds import SyncCursor
from automaton.money.networks import ChainError, NodeRefusedError, StaleNodeError
from automaton.money.payments import Payment, PaymentKind
from automaton.money.wallet import Connection

_LAG_PER_CONFIRMATION = 10
STALE_SECONDS = 1.5 * MINUTE
_HASH = re.compile(r"0x[0-9a-fA-F]{64}")
_MOST_QUERIES, _QUERY_SECONDS = 3, 1
# However many sales are open, one check looks at no more than these.
_MOST_SALES, _MOST_EXPIRED_IN_A_HURRY = 25, 2


class ChainWentBackError(ChainError):
    def __init__(self, block: int, last: int) -> None:
        super().__init__(
            f"The chain is at block {block}, behind the {last} that was read before. "
            "If it was reset, run `automaton reconcile --accept`."
        )


@dataclass(frozen=True)
class BookState:
    """Holds what the books say, at a moment after the block was chosen."""

    open: list[Payment]
    watches: dict[int, NonceWatch]
    booked: Usd
    """What the wallet would hold if nothing had happened."""


@dataclass
class BalanceCheck:
    block: Block
    balance: Usd
    paid: list[tuple[Payment, str | None]] = field(default_factory=list)
    """The wallet's own payments whose nonce is used, with the transaction if that is known."""
    expired: list[Payment] = field(default_factory=list)
    """Unused for good."""
    proven: list[tuple[Payment, Transfer]] = field(default_factory=list)
    """Sales, each with what its nonce moved, to whomever."""
    watches: dict[int, NonceWatch] = field(default_factory=dict)
    """New or changed, by payment."""
    moved: bool = False
    """Whether the new blocks changed the balance in a way that nothing here explains."""


async def newest_block(chain: Chain, cursor: SyncCursor, now: float) -> Block | None:
    """Find the confirmed block, from a node that follows the chain. None if it lags a little."""
    for _ in range(len(chain.nodes) - 1):
        try:
            block = await chain.confirmed_block()
            # The local clock may be wrong, so it only ever speaks for asking the next node.
            if not chain.confirmations or now - block.timestamp <= STALE_SECONDS:
                return _judged(block, chain, cursor, now)
        except (StaleNodeError, ChainWentBackError):
            pass
        chain.nodes.pass_over()
    return _judged(await chain.confirmed_block(), chain, cursor, now)


def _judged(block: Block, chain: Chain, cursor: SyncCursor, now: float) -> Block | None:
    if cursor.block is None or block.number > cursor.block:
        return block
    # Nodes behind one address lag each other by a few blocks.
    if cursor.block - block.number > chain.confirmations * _LAG_PER_CONFIRMATION:
        raise ChainWentBackError(block.number, cursor.block)
    # A chain without confirmations makes blocks only when it is used.
    standing = now - (cursor.advanced_at or cursor.read_at or now)
    if chain.confirmations and standing > STALE_SECONDS:
        raise StaleNodeError(
            f"The chain's node is stale: it has shown no new block for {span(standing)}. "
            "Add another to `chain.rpc_url`."
        )
    return block if block.number == cursor.block else None


async def check_balance(
    connection: Connection,
    cursor: SyncCursor,
    block: Block,
    known: Callable[[], BookState],
    *,
    hurried: bool,
) -> BalanceCheck:
    """Read the balance and the open payments at a block.

    `hurried` leaves for later most of the sales that have only expired.
    """
    # Whatever the block holds was stored before it was sent, and so before this.
    books, chain = known(), connection.chain
    if block.number == cursor.block:
        found = BalanceCheck(block, Usd(cursor.block_micros))
    else:
        found = BalanceCheck(block, await chain.usdc_balance(connection.address, block.number))
        own = [payment for payment in books.open if payment.kind is not PaymentKind.SALE]
        await _look_at_own(chain, cursor, own, found)
    await _SaleCheck(chain, cursor, books, found).look(hurried)
    return found


class _Receipts:
    """Finds what a payment's nonce moved, where that takes no waiting. The scan finds the rest."""

    def __init__(self, chain: Chain, block: Block) -> None:
        self._chain = chain
        self._block = block
        self._queries_left = _MOST_QUERIES

    async def of(self, transaction: str | None) -> Receipt | None:
        """Fetch the receipt of a claimed transaction. A stranger's claim may be anything."""
        if transaction and _HASH.fullmatch(transaction):
            with suppress(NodeRefusedError):
                return await self._chain.receipt(transaction)
        return None

    async def look_up(self, payment: Payment, unused_at: int | None) -> str | None:
        """Ask the logs for the transaction, but never again after one refusal."""
        if unused_at is None or not self._queries_left:
            return None
        signed, left, self._queries_left = payment.authorization, self._queries_left - 1, 0
        with suppress(ChainError, TimeoutError):
            async with asyncio.timeout(_QUERY_SECONDS):
                uses = await self._chain.uses([signed], unused_at + 1, self._block.number)
            self._queries_left = left
            if where := uses.get(use_of(signed)):
                return where.transaction
        return None


async def _look_at_own(
    chain: Chain, cursor: SyncCursor, own: list[Payment], found: BalanceCheck
) -> None:
    block, receipts = found.block, _Receipts(chain, found.block)
    for payment in own:
        if await chain.is_used(payment.authorization, block.number):
            # Only so that its entry can name the transaction.
            receipt = await receipts.of(payment.claimed_transaction)
            moved = receipt and receipt.authorized.get(use_of(payment.authorization))
            where = moved.transaction if moved else await receipts.look_up(payment, cursor.block)
            found.paid.append((payment, where))
        elif block.timestamp > payment.authorization.valid_before:
            found.expired.append(payment)


class _SaleCheck:
    """Looks at open sales only while there is money to explain, so dead ones cost little."""

    def __init__(
        self, chain: Chain, cursor: SyncCursor, books: BookState, found: BalanceCheck
    ) -> None:
        self._chain = chain
        self._cursor = cursor
        self._found = found
        self._receipts = _Receipts(chain, found.block)
        self._sales = [payment for payment in books.open if payment.kind is PaymentKind.SALE]
        new = NonceWatch(unused_at=found.block.number if cursor.block is None else cursor.block)
        found.watches = {sale.id: new for sale in self._sales if sale.id not in books.watches}
        self._watches = books.watches | found.watches
        spent = sum((payment.amount for payment, _ in found.paid), ZERO)
        self._unexplained = found.balance - books.booked + spent
        self._newly_unexplained = found.balance - Usd(cursor.block_micros) + spent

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
        moved_at = block if self._newly_unexplained else self._cursor.moved_at_block
        return watch.unused_at < moved_at

    async def _look_at(self, sale: Payment) -> None:
        found, signed, block = self._found, sale.authorization, self._found.block
        watch, moved = replace(self._watches[sale.id], looked_at=block.number), None
        if self._has_claim(sale) and (receipt := await self._receipts.of(sale.claimed_transaction)):
            moved = receipt.authorized.get(use_of(signed))
            if not moved and receipt.block <= block.number:
                watch = replace(watch, refuted=sale.claimed_transaction)
        if moved and moved.block <= block.number:
            self._prove(sale, moved)
        elif watch.used_by is not None:
            pass
        elif not moved and await self._chain.is_used(signed, block.number):
            watch = replace(watch, used_by=block.number)
            if self._unexplained > ZERO:
                await self._prove_unclaimed(sale, watch.unused_at)
        elif block.timestamp > signed.valid_before:
            found.expired.append(sale)
        else:
            watch = replace(watch, unused_at=block.number)
        found.watches[sale.id] = watch

    async def _prove_unclaimed(self, sale: Payment, unused_at: int) -> None:
        receipt = await self._receipts.of(await self._receipts.look_up(sale, unused_at))
        if moved := receipt and receipt.authorized.get(use_of(sale.authorization)):
            self._prove(sale, moved)

    def _prove(self, sale: Payment, moved: Transfer) -> None:
        self._found.proven.append((sale, moved))
        if moved.looks_like(sale.authorization):
            self._unexplained -= sale.amount
            if moved.block > (self._cursor.block or 0):
                self._newly_unexplained -= sale.amount
