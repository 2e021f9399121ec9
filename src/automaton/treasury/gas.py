"""The gate for gas: the cap is checked, and a transaction signed and stored, all at once.

Gas is counted in wei, outside the balance. A transaction that was never sent, or offers less than
the going price, holds up no other: the next takes its nonce. A payment that loses its nonce is
signed anew, and of a registry call the agent is told.
"""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Reason
from automaton.treasury.payments import Kind, Payment
from automaton.treasury.transactions import Outcome, Purpose, Transaction, Transactions
from automaton.wallet.signer import Fee, Signer

if TYPE_CHECKING:
    from automaton.wallet.connection import Connection

# USDC on Base takes up to about 100,000.
_PAYMENT_GAS = 150_000
# Times the going price: seldom left waiting, and enough for a node to drop a stuck one for it.
_BID = 2
_WEI_PER_ETH = 10**18
# A node may know that a nonce is spent before it can serve the receipt.
LONGEST_LAG_SECONDS = 10 * MINUTE


def eth(wei: int) -> str:
    return f"{(Decimal(wei) / _WEI_PER_ETH).normalize():f}"


def _is_held_up(transaction: Transaction, fresh: Fee) -> bool:
    """By a gap or a stuck transaction before it, or by its own price."""
    if transaction.outcome is not Outcome.OPEN or transaction.nonce is None:
        return False
    outbid = fresh.price > _BID * transaction.price
    return fresh.nonce < transaction.nonce or (fresh.nonce == transaction.nonce and outbid)


class Gas:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.transactions = Transactions(core.database, core.clock)

    def spent_wei(self, network: str, since: float = 0) -> int:
        """Counting what is held."""
        return self.transactions.spent_wei(network, since)

    def check_cap(self, network: str, wei: int) -> None:
        cap = int(self._core.settings.treasury.max_gas_daily_eth * _WEI_PER_ETH)
        spent = self.spent_wei(network, self._core.clock.now() - DAY)
        if spent + wei > cap:
            raise AutomatonError(
                f"Gas of up to {eth(wei)} ETH is refused: "
                f"treasury.max_gas_daily_eth allows {eth(max(cap - spent, 0))} now."
            )

    async def fee_for(self, connection: Connection, gas: int) -> Fee:
        """At the first place in the wallet's queue that is free, or whose holder is stuck."""
        chain, address, network = connection.chain, connection.address, connection.network.name
        going = await chain.gas_price()
        first = await chain.next_nonce(address, "latest")
        free = await chain.next_nonce(address, "pending")
        stuck = (n for n in range(first, free) if self.transactions.best_price(network, n) < going)
        return Fee(next(stuck, free), gas, _BID * going)

    def hold(
        self,
        network: str,
        purpose: Purpose,
        fee: Fee,
        sign: Callable[[Fee], tuple[str, str]],
        *,
        instead_of: Transaction | None = None,
    ) -> Transaction:
        """The only place where a transaction is signed. A wish that has one gets that one."""
        with self._core.database.transaction():
            earlier = self.transactions.standing(network, purpose.intent)
            if earlier and earlier != instead_of:
                return earlier
            if purpose.capped:
                self.check_cap(network, fee.most_wei)
            transaction = self.transactions.add(network, purpose, sign(fee), fee)
            detail = f"transaction {transaction.hash} on {network}: {purpose.memo}"
            self._core.audit.record("signature", detail)
            return transaction

    async def require_affordable(
        self, connection: Connection, kind: Kind, fee: Fee | None = None
    ) -> None:
        """For submitting a payment."""
        wei = (fee or await self.fee_for(connection, _PAYMENT_GAS)).most_wei
        if kind is not Kind.WITHDRAWAL:
            self.check_cap(connection.network.name, wei)
        if await connection.chain.eth_balance(connection.address) < wei:
            raise AutomatonError(
                f"With no working facilitator the wallet pays its own gas. Send "
                f"{eth(2 * wei)} ETH to {connection.address} on "
                f"{connection.network.title}, or set `chain.facilitator_url`."
            )

    async def submit(self, connection: Connection, signer: Signer, payment: Payment) -> str:
        """Returns the hash. A repeat sends the same bytes, unless those cannot be mined now."""
        purpose = Purpose(
            intent=f"payment {payment.id}",
            memo=f"Submit the {payment.kind} with {payment.receipt}",
            is_payment=True,
            capped=payment.kind is not Kind.WITHDRAWAL,
        )
        await self.book_fees(connection)
        transaction = self.transactions.standing(payment.network, purpose.intent)
        fee = await self.fee_for(connection, _PAYMENT_GAS)
        if transaction is None or _is_held_up(transaction, fee):
            await self.require_affordable(connection, payment.kind, fee)
            # Even if both were mined, the token takes an authorization once.
            sign = partial(signer.sign_submission, payment.authorization, payment.signature)
            transaction = self.hold(payment.network, purpose, fee, sign, instead_of=transaction)
        await connection.chain.broadcast(transaction.raw)
        return transaction.hash

    async def book_fees(self, connection: Connection) -> None:
        """Learns from confirmed blocks what became of the open transactions."""
        now = self._core.clock.now()
        # A payment's transaction is not sent again once the authorization has expired.
        watched = [
            transaction
            for transaction in self.transactions.open(connection.network.name)
            if not transaction.is_payment or transaction.at > now - DAY
        ]
        if not watched:
            return
        chain, missing = connection.chain, []
        block = (await chain.confirmed_block()).number
        for transaction in watched:
            if (receipt := await chain.receipt(transaction.hash)) is None:
                missing.append(transaction)
            elif receipt.block <= block:
                outcome = Outcome.MINED if receipt.succeeded else Outcome.REVERTED
                self._resolve(transaction, outcome, receipt.fee_wei)
        for transaction in missing:
            if await self._is_displaced(connection, transaction, block):
                self._resolve(transaction, Outcome.DISPLACED, 0)

    def _resolve(self, transaction: Transaction, outcome: Outcome, paid_wei: int) -> None:
        """A caller that reports a failure itself withdraws the news of it."""
        with self._core.database.transaction():
            # The owner's commands book fees too, from another process.
            if self.transactions.get(transaction.id).outcome is not Outcome.OPEN:
                return
            self.transactions.resolve(transaction, outcome, paid_wei)
            if outcome.failed and not transaction.is_payment:
                text = f'Your transaction "{transaction.memo}" was {outcome}, and changed nothing.'
                self._core.inbox.post(Reason.NEWS, text, slot=transaction.news_slot)

    async def _is_displaced(
        self, connection: Connection, transaction: Transaction, block: int
    ) -> bool:
        if self.transactions.lost_its_nonce(transaction):
            return True
        # The owner may have used an export of the key elsewhere.
        age = self._core.clock.now() - transaction.at
        if transaction.nonce is None or age < LONGEST_LAG_SECONDS:
            return False
        return await connection.chain.next_nonce(connection.address, block) > transaction.nonce
