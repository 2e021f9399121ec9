"""Writes to the registries: sign once, send as often as it takes, and let the chain say."""

from contextlib import suppress
from functools import partial
from urllib.parse import urljoin

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.errors import AutomatonError
from automaton.core.http import HttpRequest, NoReplyError
from automaton.money.bank import BLOCK_SECONDS, Bank
from automaton.money.contracts import ContractCall
from automaton.money.gas import Purpose, Transaction, TransactionOutcome, eth
from automaton.money.keys import Fee
from automaton.money.networks import ChainError
from automaton.money.wallet import Connection


class RegistryCalls:
    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._bank = bank
        self.transactions = bank.gas.transactions

    async def send(
        self, connection: Connection, call: ContractCall, purpose: Purpose
    ) -> Transaction:
        """Send a call, and raise unless it is mined. A repeated key gets the earlier one."""
        network, gas = connection.network, self._bank.gas
        await gas.book_fees(connection)
        transaction = self.transactions.standing(network.name, purpose.idempotency_key)
        if transaction is None:
            self._require_free_to_spend()
            fee = await self._affordable_fee(connection, call)
            sign = partial(self._bank.wallet.signer(network).sign_contract_call, call)
            with self._core.database.transaction():
                self._require_free_to_spend()
                transaction = gas.hold(network.name, purpose, fee, sign)
        trouble = await self._broadcast(connection, transaction)
        sent = await self._confirm(connection, transaction)
        if sent.outcome is TransactionOutcome.OPEN:
            raise AutomatonError(
                f"Transaction {sent.hash} is signed, but its outcome is unknown. It is resent "
                f"until the chain decides, and asking again signs nothing new. {trouble}".strip()
            )
        if sent.outcome.failed:
            self._core.inbox.withdraw(sent.news_slot)
            raise AutomatonError(
                f"Transaction {sent.hash} was {sent.outcome}, and changed nothing. Ask again."
            )
        return sent

    def open(self, network: str) -> list[Transaction]:
        return [each for each in self.transactions.open(network) if not each.is_payment]

    async def resend(self, connection: Connection) -> None:
        """Broadcast again what is open, and book what has been mined."""
        for transaction in self.open(connection.network.name):
            await self._broadcast(connection, transaction)
        await self._bank.gas.book_fees(connection)

    def _require_free_to_spend(self) -> None:
        gate = self._bank.gate
        gate.require_active()
        if gate.funds.frozen:
            raise AutomatonError(f"The wallet spends no gas now. {gate.funds.wallet_problem()}")

    async def _affordable_fee(self, connection: Connection, call: ContractCall) -> Fee:
        chain, network, address = connection.chain, connection.network, connection.address
        needed = await chain.estimate_gas(call.on(network) | {"from": address})
        # The registry may have changed a little by the time that the transaction is mined.
        fee = await self._bank.gas.fee_for(connection, needed + needed // 4)
        self._bank.gas.check_cap(network.name, fee.most_wei)
        if network.is_local and await chain.eth_balance(address) < fee.most_wei:
            await self._draw_from_faucet(connection, fee.most_wei)
        if await chain.eth_balance(address) < fee.most_wei:
            raise AutomatonError(
                f"This costs gas, and the wallet has too little ETH. Its owner can send "
                f"{eth(2 * fee.most_wei)} ETH to {address} on {network.title}."
            )
        return fee

    async def _draw_from_faucet(self, connection: Connection, wei: int) -> None:
        wanted = {"address": connection.address, "wei": str(wei)}
        with suppress(NoReplyError):
            url = urljoin(connection.chain.nodes.url, "faucet")
            await self._bank.wallet.http.send(HttpRequest.posting(url, wanted))

    async def _broadcast(self, connection: Connection, transaction: Transaction) -> str:
        """Broadcast it, and say what went wrong. It is safe to repeat: a nonce is spent once."""
        if transaction.outcome is not TransactionOutcome.OPEN:
            return ""
        try:
            with self._core.database.transaction():
                self._require_free_to_spend()
                if transaction.at <= self._core.clock.now() - DAY:
                    # Its hold has left the cap's window, but its gas would be spent today.
                    self._bank.gas.check_cap(transaction.network, transaction.wei)
                    self.transactions.count_from_now(transaction)
            await connection.chain.broadcast(transaction.raw)
        except AutomatonError as error:
            return str(error)
        return ""

    async def _confirm(self, connection: Connection, transaction: Transaction) -> Transaction:
        """Wait as long as confirmation should take. It may still be open after that."""
        for waits_left in range(2 * connection.chain.confirmations, -1, -1):
            with suppress(ChainError):
                await self._bank.gas.book_fees(connection)
            transaction = self.transactions.get(transaction.id)
            if transaction.outcome is not TransactionOutcome.OPEN or not waits_left:
                break
            await self._core.clock.sleep(BLOCK_SECONDS)
        return transaction
