"""Submitting a payment without a facilitator. Gas is counted in wei, outside the balance."""

from __future__ import annotations

from decimal import Decimal
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.errors import AutomatonError
from automaton.treasury.payments import Kind, Payment
from automaton.wallet.signer import Signer

if TYPE_CHECKING:
    from automaton.wallet.connection import Connection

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
    """
]
# USDC on Base takes up to about 100,000.
_GAS_LIMIT = 150_000
_WEI_PER_ETH = 10**18


def eth(wei: int) -> str:
    return f"{(Decimal(wei) / _WEI_PER_ETH).normalize():f}"


class Gas:
    def __init__(self, core: Core) -> None:
        core.database.migrate("gas", _MIGRATIONS)
        self._core = core
        self._database = core.database

    def spent_wei(self, network: str, since: float = 0) -> int:
        """Counting what is held."""
        sql = "SELECT coalesce(paid_wei, held_wei) FROM gas WHERE network = ? AND at > ?"
        return sum(row[0] for row in self._database.rows(sql, network, since))

    async def affordable_price(self, connection: Connection, kind: Kind) -> int:
        """Twice the going price, so that the transaction is not left waiting."""
        price = 2 * await connection.chain.gas_price()
        self._check_cap(connection, kind, price)
        if await connection.chain.eth_balance(connection.address) < price * _GAS_LIMIT:
            raise AutomatonError(
                f"With no working facilitator the wallet pays its own gas. Send "
                f"{eth(2 * price * _GAS_LIMIT)} ETH to {connection.address} on "
                f"{connection.network.title}, or set `chain.facilitator_url`."
            )
        return price

    async def submit(self, connection: Connection, signer: Signer, payment: Payment) -> None:
        """A payment gets one transaction. Submitting it again sends the same bytes."""
        if self._raw(payment) is None:
            price = await self.affordable_price(connection, payment.kind)
            nonce = await connection.chain.next_nonce(connection.address)
            with self._database.transaction():
                if self._raw(payment) is None:
                    self._hold(connection, signer, payment, price, nonce)
        await connection.chain.broadcast(str(self._raw(payment)))

    async def book_fees(self, connection: Connection) -> None:
        sql = "SELECT * FROM gas WHERE network = ? AND at > ? AND paid_wei IS NULL"
        for row in self._database.rows(sql, connection.network.name, self._core.clock.now() - DAY):
            paid = await connection.chain.fee_paid(row["transaction_hash"])
            self._database.update("gas", row["id"], paid_wei=paid)

    def _hold(
        self, connection: Connection, signer: Signer, payment: Payment, price: int, nonce: int
    ) -> None:
        self._check_cap(connection, payment.kind, price)
        raw, transaction_hash = signer.sign_submission(
            payment.authorization, payment.signature, nonce=nonce, gas=_GAS_LIMIT, price=price
        )
        self._database.insert(
            "gas",
            at=self._core.clock.now(),
            network=payment.network,
            payment=payment.id,
            raw_transaction=raw,
            transaction_hash=transaction_hash,
            held_wei=price * _GAS_LIMIT,
        )
        self._core.audit.record(
            "signature", f"transaction {transaction_hash} for {payment.receipt}"
        )

    def _check_cap(self, connection: Connection, kind: Kind, price: int) -> None:
        cap = int(self._core.settings.treasury.max_gas_daily_eth * _WEI_PER_ETH)
        spent = self.spent_wei(connection.network.name, self._core.clock.now() - DAY)
        if kind is not Kind.WITHDRAWAL and spent + price * _GAS_LIMIT > cap:
            raise AutomatonError(
                f"Gas of up to {eth(price * _GAS_LIMIT)} ETH is refused: "
                f"treasury.max_gas_daily_eth allows {eth(max(cap - spent, 0))} now."
            )

    def _raw(self, payment: Payment) -> str | None:
        sql = "SELECT raw_transaction FROM gas WHERE payment = ?"
        raw: str | None = self._database.value(sql, payment.id)
        return raw
