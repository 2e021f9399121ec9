"""Checks the cap on gas, and signs and stores each transaction before it is sent.

Gas is counted in wei, outside the balance. A transaction that was never sent, or offers less than
the going price, holds up no other: the next takes its nonce. A payment that loses its nonce is
signed anew, and of a registry call the agent is told.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE, Clock
from automaton.core.database import Database
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Reason
from automaton.money.keys import Fee, Signer
from automaton.money.payments import Payment, PaymentKind

if TYPE_CHECKING:
    from automaton.money.wallet import Connection


_MIGRATIONS = [
    """
    CREATE TABLE gas (
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        network TEXT NOT NULL,
        payment INTEGER NOT NULL UNIQUE,
        raw_transaction TEXT NOT NULL,
        transaction_hash TEXT NOT NULL,
        held_wei INTEGER NOT NULL,
        paid_wei INTEGER
    );
    CREATE INDEX gas_by_time ON gas (network, at);
    """,
    """
    ALTER TABLE gas RENAME TO gas_for_payments;
    CREATE TABLE gas (
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        network TEXT NOT NULL,
        intent TEXT,
        memo TEXT NOT NULL,
        is_payment INTEGER NOT NULL,
        nonce INTEGER,
        raw_transaction TEXT NOT NULL,
        transaction_hash TEXT NOT NULL,
        outcome TEXT NOT NULL DEFAULT 'open',
        held_wei INTEGER NOT NULL,
        paid_wei INTEGER
    );
    INSERT INTO gas
        SELECT id, at, network, 'payment ' || payment, 'Submit a payment', true, NULL,
            raw_transaction, transaction_hash, iif(paid_wei IS NULL, 'open', 'mined'),
            held_wei, paid_wei
        FROM gas_for_payments;
    DROP TABLE gas_for_payments;
    CREATE INDEX gas_by_time ON gas (network, at);
    CREATE UNIQUE INDEX gas_by_intent ON gas (network, intent);
    CREATE INDEX gas_by_nonce ON gas (network, nonce);
    CREATE INDEX gas_open ON gas (network) WHERE outcome = 'open';
    """,
    "ALTER TABLE gas ADD COLUMN price INTEGER NOT NULL DEFAULT 0;",
]

# USDC on Base takes up to about 100,000.
_PAYMENT_GAS = 150_000
# Times the going price: seldom left waiting, and enough for a node to drop a stuck one for it.
_BID = 2
_WEI_PER_ETH = 10**18
# A node may know that a nonce is spent before it can serve the receipt.
LONGEST_LAG_SECONDS = 10 * MINUTE


class TransactionOutcome(StrEnum):
    OPEN = "open"  # Nobody knows yet. The gas stays held.
    MINED = "mined"
    REVERTED = "reverted"
    DISPLACED = "displaced"  # Another transaction took its nonce, so it can never be mined.

    @property
    def failed(self) -> bool:
        return self in (TransactionOutcome.REVERTED, TransactionOutcome.DISPLACED)


@dataclass(frozen=True)
class Purpose:
    idempotency_key: str
    """Equal for a repeat of the same request."""
    memo: str
    is_payment: bool = False
    capped: bool = True


@dataclass(frozen=True)
class Transaction:
    id: int
    at: float
    network: str
    memo: str
    is_payment: bool
    nonce: int | None
    price: int
    """Offered for each unit of gas."""
    raw: str
    hash: str
    outcome: TransactionOutcome
    wei: int
    """Paid, or else held."""

    @property
    def news_slot(self) -> str:
        return f"transaction:{self.id}"


class Transactions:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("gas", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def add(self, network: str, purpose: Purpose, signed: tuple[str, str], fee: Fee) -> Transaction:
        """Store a signed transaction, which takes the key over from an earlier one."""
        self.forget(network, purpose.idempotency_key)
        raw, transaction_hash = signed
        row_id = self._database.insert(
            "gas",
            at=self._clock.now(),
            network=network,
            intent=purpose.idempotency_key,
            memo=purpose.memo,
            is_payment=purpose.is_payment,
            nonce=fee.nonce,
            price=fee.price,
            raw_transaction=raw,
            transaction_hash=transaction_hash,
            held_wei=fee.most_wei,
        )
        return self.get(row_id)

    def get(self, row_id: int) -> Transaction:
        return self._select("id = ?", row_id)[0]

    def standing(self, network: str, idempotency_key: str) -> Transaction | None:
        """Find the transaction that has fulfilled this request, or still may.

        A payment that reverted keeps its one, or the heartbeat would burn gas on it every minute.
        """
        found = self._select("network = ? AND intent = ?", network, idempotency_key)
        if not found or found[0].outcome is TransactionOutcome.DISPLACED:
            return None
        return found[0] if found[0].is_payment or not found[0].outcome.failed else None

    def forget(self, network: str, idempotency_key: str) -> None:
        """Free the key, so that the same request is a new one from now on."""
        sql = "UPDATE gas SET intent = NULL WHERE network = ? AND intent = ?"
        self._database.run(sql, network, idempotency_key)

    def open(self, network: str) -> list[Transaction]:
        return self._select("outcome = 'open' AND network = ? ORDER BY id", network)

    def latest(self, network: str, most: int) -> list[Transaction]:
        return self._select("network = ? ORDER BY at DESC, id DESC LIMIT ?", network, most)

    def best_price(self, network: str, nonce: int) -> int:
        """Give the most that was offered under this nonce."""
        sql = "SELECT max(price) FROM gas WHERE network = ? AND nonce = ?"
        return self._database.value(sql, network, nonce) or 0

    def lost_its_nonce(self, transaction: Transaction) -> bool:
        condition = "network = ? AND nonce = ? AND id != ? AND outcome IN ('mined', 'reverted')"
        return bool(self._select(condition, transaction.network, transaction.nonce, transaction.id))

    def resolve(self, transaction: Transaction, outcome: TransactionOutcome, paid_wei: int) -> None:
        self._database.update("gas", transaction.id, outcome=outcome, paid_wei=paid_wei)

    def count_from_now(self, transaction: Transaction) -> None:
        self._database.update("gas", transaction.id, at=self._clock.now())

    def spent_wei(self, network: str, since: float = 0) -> int:
        """Add up the gas that was paid or is held."""
        sql = "SELECT coalesce(paid_wei, held_wei) FROM gas WHERE network = ? AND at > ?"
        return sum(row[0] for row in self._database.rows(sql, network, since))

    def _select(self, condition: str, *values: object) -> list[Transaction]:
        sql = (
            "SELECT id, at, network, memo, is_payment, nonce, price, raw_transaction AS raw, "
            "transaction_hash AS hash, outcome, coalesce(paid_wei, held_wei) AS wei FROM gas"
        )
        return self._database.records(Transaction, f"{sql} WHERE {condition}", *values)


def eth(wei: int) -> str:
    return f"{(Decimal(wei) / _WEI_PER_ETH).normalize():f}"


def _is_held_up(transaction: Transaction, fresh: Fee) -> bool:
    """Say whether its own price holds it up, or a gap or a stuck transaction before it."""
    if transaction.outcome is not TransactionOutcome.OPEN or transaction.nonce is None:
        return False
    outbid = fresh.price > _BID * transaction.price
    return fresh.nonce < transaction.nonce or (fresh.nonce == transaction.nonce and outbid)


class Gas:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.transactions = Transactions(core.database, core.clock)

    def spent_wei(self, network: str, since: float = 0) -> int:
        """Add up the gas that was paid or is held."""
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
        """Price the first place in the wallet's queue that is free, or whose holder is stuck."""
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
        """Sign and store a transaction, unless its request has one. Nothing else signs one."""
        with self._core.database.transaction():
            earlier = self.transactions.standing(network, purpose.idempotency_key)
            if earlier and earlier != instead_of:
                return earlier
            if purpose.capped:
                self.check_cap(network, fee.most_wei)
            transaction = self.transactions.add(network, purpose, sign(fee), fee)
            detail = f"transaction {transaction.hash} on {network}: {purpose.memo}"
            self._core.audit.record("signature", detail)
            return transaction

    async def require_affordable(
        self, connection: Connection, kind: PaymentKind, fee: Fee | None = None
    ) -> None:
        """Raise unless the cap and the wallet's ETH cover submitting a payment."""
        wei = (fee or await self.fee_for(connection, _PAYMENT_GAS)).most_wei
        if kind is not PaymentKind.WITHDRAWAL:
            self.check_cap(connection.network.name, wei)
        if await connection.chain.eth_balance(connection.address) < wei:
            raise AutomatonError(
                f"With no working facilitator the wallet pays its own gas. Send "
                f"{eth(2 * wei)} ETH to {connection.address} on "
                f"{connection.network.title}, or set `chain.facilitator_url`."
            )

    async def submit(self, connection: Connection, signer: Signer, payment: Payment) -> str:
        """Send a payment on the wallet's own gas, and return the transaction's hash.

        A repeat sends the same bytes, unless those cannot be mined now.
        """
        purpose = Purpose(
            idempotency_key=f"payment {payment.id}",
            memo=f"Submit the {payment.kind} with {payment.receipt}",
            is_payment=True,
            capped=payment.kind is not PaymentKind.WITHDRAWAL,
        )
        await self.book_fees(connection)
        transaction = self.transactions.standing(payment.network, purpose.idempotency_key)
        fee = await self.fee_for(connection, _PAYMENT_GAS)
        if transaction is None or _is_held_up(transaction, fee):
            await self.require_affordable(connection, payment.kind, fee)
            # Even if both were mined, the token takes an authorization once.
            sign = partial(signer.sign_submission, payment.authorization, payment.signature)
            transaction = self.hold(payment.network, purpose, fee, sign, instead_of=transaction)
        await connection.chain.broadcast(transaction.raw)
        return transaction.hash

    async def book_fees(self, connection: Connection) -> None:
        """Learn from confirmed blocks what became of the open transactions."""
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
                outcome = (
                    TransactionOutcome.MINED if receipt.succeeded else TransactionOutcome.REVERTED
                )
                self._resolve(transaction, outcome, receipt.fee_wei)
        for transaction in missing:
            if await self._is_displaced(connection, transaction, block):
                self._resolve(transaction, TransactionOutcome.DISPLACED, 0)

    def _resolve(
        self, transaction: Transaction, outcome: TransactionOutcome, paid_wei: int
    ) -> None:
        """Store the outcome, and tell the agent of a failure. A caller may withdraw that news."""
        with self._core.database.transaction():
            # The owner's commands book fees too, from another process.
            if self.transactions.get(transaction.id).outcome is not TransactionOutcome.OPEN:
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
