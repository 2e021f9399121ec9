"""Reads what has happened to the wallet since its last reading. Books nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from automaton.core.money import ZERO, Usd
from automaton.treasury.payments import Kind, Payment
from automaton.treasury.readings import Reading
from automaton.wallet.chain import Block, Transfer
from automaton.wallet.connection import Connection
from automaton.wallet.errors import ChainError, NodeRefusedError

_MOST_BLOCKS_PER_QUERY, _LEAST_BLOCKS_PER_QUERY = 2000, 10
# After a long absence only the start of the gap is searched, and the rest is taken as a sum.
_USUAL_QUERIES, _FAR_QUERIES = 5, 25
# Over two hours on Base: longer than any open authorization can stay valid.
_BLOCKS_OF_VALIDITY = 4000
_LAG_PER_CONFIRMATION = 10


@dataclass
class Survey:
    block: Block
    balance: Usd
    settled: list[tuple[Payment, str]] = field(default_factory=list)
    """With the hash of the transaction."""
    expired: list[Payment] = field(default_factory=list)
    untraced: list[Payment] = field(default_factory=list)
    """Used on the chain, but with no Transfer log to show for it."""
    deposits: list[Transfer] = field(default_factory=list)
    departures: list[Transfer] = field(default_factory=list)
    """Money that left by no payment of the books'."""
    all_searched: bool = True
    unseen: Usd = ZERO
    """The net change in blocks whose logs were not read."""
    adds_up: bool = True


async def survey(
    connection: Connection,
    reading: Reading,
    open_payments: Callable[[], list[Payment]],
    *,
    afresh: bool = False,
    far: bool = False,
) -> Survey | None:
    """None if there is no new block. `afresh` accepts a chain that has gone back.

    `far` searches more of a long absence.
    """
    chain, me = connection.chain, connection.address
    block = await chain.confirmed_block()
    last = reading.block
    if last is not None and block.number <= last:
        # Nodes behind one address lag each other by a few blocks.
        lagging = last - block.number <= connection.network.confirmations * _LAG_PER_CONFIRMATION
        if lagging and not afresh:
            return None
        if lagging:
            block = replace(block, number=last)
        elif not afresh:
            raise ChainError(
                f"The chain is at block {block.number}, behind the {last} that was read before. "
                "If it was reset, run `automaton reconcile --accept`."
            )
    # After the block: whatever that block holds was stored before it was sent.
    waiting = open_payments()
    found = Survey(block, await chain.usdc_balance(me, block.number))
    first = block.number + 1 if last is None else last + 1
    most_queries = _FAR_QUERIES if far else _USUAL_QUERIES
    transfers, uses, end = await _scan(connection, waiting, first, block.number, most_queries)
    mine = me.lower()
    logged = sum((t.amount if t.recipient == mine else -t.amount for t in transfers), ZERO)
    gap = found.balance - Usd(reading.block_micros) - logged
    found.all_searched = last is not None and end >= block.number
    if not found.all_searched:
        found.unseen = gap
    found.adds_up = gap == found.unseen
    await _match(found, connection, waiting, transfers, uses, thorough=afresh)
    found.deposits = [transfer for transfer in transfers if transfer.recipient == mine]
    found.departures = [transfer for transfer in transfers if transfer.sender == mine]
    found.adds_up &= not found.untraced
    return found


async def _scan(
    connection: Connection, waiting: list[Payment], first: int, last: int, most_queries: int
) -> tuple[list[Transfer], dict[tuple[str, str], str], int]:
    """The logs from `first` on, and the block at which reading them stopped."""
    chain, authorizations = connection.chain, [payment.authorization for payment in waiting]
    transfers: list[Transfer] = []
    uses: dict[tuple[str, str], str] = {}
    end, size, queries = first - 1, _MOST_BLOCKS_PER_QUERY, 0
    while end < last:
        if queries >= most_queries and (not waiting or end - first >= _BLOCKS_OF_VALIDITY):
            break
        stop = min(last, end + size)
        try:
            moved = await chain.transfers(connection.address, end + 1, stop)
            uses |= await chain.uses(authorizations, end + 1, stop)
        except NodeRefusedError:
            # Nodes differ in how many blocks they search at once.
            if stop - end <= _LEAST_BLOCKS_PER_QUERY:
                raise
            size = max((stop - end) // 4, _LEAST_BLOCKS_PER_QUERY)
        else:
            transfers += moved
            end, queries = stop, queries + 1
    return transfers, uses, min(end, last)


async def _match(
    found: Survey,
    connection: Connection,
    waiting: list[Payment],
    transfers: list[Transfer],
    uses: dict[tuple[str, str], str],
    *,
    thorough: bool,
) -> None:
    """Takes each payment's Transfer out of `transfers`. One transaction can hold several."""
    unmatched = []
    for payment in waiting:
        transaction = uses.get((payment.authorization.payer.lower(), payment.authorization.nonce))
        own = [t for t in _lookalikes(payment, transfers) if t.transaction == transaction]
        if own:
            transfers.remove(own[0])
            found.settled.append((payment, own[0].transaction))
        else:
            unmatched.append(payment)
    for payment in unmatched:
        alike = _lookalikes(payment, transfers)
        expired = found.block.timestamp > payment.authorization.valid_before
        if not (alike or expired or thorough):
            continue
        used = await connection.chain.is_used(payment.authorization, found.block.number)
        if used and alike:
            # The node left out the log that names the nonce.
            transfers.remove(alike[0])
            found.settled.append((payment, alike[0].transaction))
        elif used and (payment.kind is not Kind.SALE or not found.adds_up):
            found.untraced.append(payment)
        elif expired:
            # A buyer's used nonce that paid us nothing was spent elsewhere, or cancelled.
            found.expired.append(payment)


def _lookalikes(payment: Payment, transfers: list[Transfer]) -> list[Transfer]:
    signed = payment.authorization
    wanted = (signed.payer.lower(), signed.payee.lower(), signed.amount)
    return [t for t in transfers if (t.sender, t.recipient, t.amount) == wanted]
