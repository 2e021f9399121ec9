"""Brings the books level with the chain. Only here does a payment settle or become void."""

import asyncio
import logging
from dataclasses import replace

from automaton.core.base import Core
from automaton.core.inbox import Reason
from automaton.core.money import ZERO, Usd
from automaton.core.notices import NoticeKind
from automaton.core.origin import Exposure
from automaton.ledger import accounts
from automaton.treasury.gate import Treasury
from automaton.treasury.payments import Kind, Payment, State
from automaton.treasury.readings import Reading
from automaton.treasury.relatives import Relatives
from automaton.treasury.survey import Survey, survey
from automaton.wallet.connection import Connection
from automaton.wallet.errors import ChainError

log = logging.getLogger(__name__)

# Anyone can send dust; it is booked, but not worth a notice.
_LEAST_ANNOUNCED = Usd.parse("0.01")


class Reconciler:
    def __init__(self, core: Core, treasury: Treasury) -> None:
        self._core = core
        self._treasury = treasury
        self._funds = treasury.funds
        self._one_at_a_time = asyncio.Lock()

    async def sync(self, connection: Connection, *, accept: bool = False) -> None:
        """With `accept`, the owner's word, whatever the logs do not explain is booked as well."""
        network, payments = connection.network.name, self._treasury.payments
        async with self._one_at_a_time:
            while True:
                before = self._funds.readings.of(network)
                try:
                    found = await survey(
                        connection,
                        before,
                        lambda: payments.open(network),
                        afresh=accept,
                        far=self._treasury.lost.is_open(network),
                    )
                except ChainError as error:
                    self._note(network, unreadable=str(error))
                    raise
                with self._treasury.survival.reviewing():
                    # The owner's commands reconcile too, from another process.
                    if self._funds.readings.of(network).block == before.block:
                        self._take_in(network, found, accept)
                        lead = self._core.clock.now() - connection.chain.latest_timestamp
                        return self._note(network, clock_lead=lead)

    def _take_in(self, network: str, found: Survey | None, accept: bool) -> None:
        now = self._core.clock.now()
        if found is None:
            self._note(network, read_at=now, unreadable=None)
        elif found.adds_up or accept:
            self._book(network, found, accept)
            self._funds.readings.keep(
                network, Reading(found.block.number, found.balance.micros, now)
            )
        else:
            # Perhaps the node is missing logs. The next reading covers the same blocks again.
            self._note(network, unexplained_micros=found.balance.micros, unreadable=None)
        if network == self._funds.network:
            self._announce_freeze()
            self._treasury.lost.ask_about_doubts(network)

    def _book(self, network: str, found: Survey, accept: bool) -> None:
        for payment, transaction in found.settled:
            self._settle(payment, transaction)
        for payment in found.untraced:
            self._settle(payment, None)
        for payment in found.expired:
            self._void(payment)
        for transfer in found.deposits:
            origin = f"from {transfer.sender}, transaction {transfer.transaction}"
            if Relatives.known_to(self._core.database).is_descendant(transfer.sender):
                self._welcome_back(network, transfer.amount, origin)
            else:
                self._deposit(network, transfer.amount, origin)
        self._treasury.lost.book(network, found)
        wallet = accounts.wallet(network)
        surplus = found.balance - self._funds.books.net(wallet) if accept else found.unseen
        if surplus > ZERO:
            self._deposit(network, surplus, f"found at block {found.block.number}")
        elif accept:
            memo = f"Shortfall at block {found.block.number}, accepted by the owner"
            self._funds.books.enter(
                -surplus, debit=accounts.on(network, accounts.LOSSES), credit=wallet, memo=memo
            )

    def _settle(self, payment: Payment, transaction: str | None) -> None:
        self._treasury.payments.resolve(payment, State.SETTLED, transaction)
        payment = self._treasury.payments.get(payment.id)
        books, network, signed = self._funds.books, payment.network, payment.authorization
        # Not the transaction's hash: one transaction can settle many payments.
        reference = f"{network}:{signed.payer}:{signed.nonce}"
        if payment.hold is None:
            books.enter(
                payment.amount,
                debit=accounts.wallet(network),
                credit=accounts.owed_to_buyers(network),
                memo=f"{payment.memo}: {payment.receipt}",
                reference=reference,
            )
            return
        hold = self._funds.holds.get(payment.hold)
        self._funds.holds.post(hold, payment.amount, note=payment.receipt, reference=reference)
        if payment.kind is Kind.WITHDRAWAL:
            self._funds.repay_owner(network, payment.amount)
        self._tell_agent(payment, f"has arrived ({payment.receipt}). Do not send it again.")

    def _void(self, payment: Payment) -> None:
        self._treasury.payments.resolve(payment, State.VOID)
        if payment.hold is not None:
            self._funds.holds.void(self._funds.holds.get(payment.hold))
        # An approved one is tried again, and its request tells the outcome.
        if payment.approval is None:
            self._tell_agent(payment, "expired unused. Nothing was paid.")

    def _tell_agent(self, payment: Payment, outcome: str) -> None:
        """A tool that reports the outcome itself withdraws this."""
        if payment.kind is Kind.TRANSFER:
            transfer = f"Your transfer of {payment.amount} to {payment.authorization.payee}"
            self._core.inbox.post(
                Reason.NEWS, f"{transfer} {outcome}", slot=payment.news_slot, exposure=Exposure.NONE
            )

    def _deposit(self, network: str, amount: Usd, origin: str) -> None:
        self._funds.books.enter(
            amount,
            debit=accounts.wallet(network),
            credit=accounts.on(network, accounts.DEPOSITS),
            memo=f"Deposit {origin}",
        )
        if amount >= _LEAST_ANNOUNCED:
            self._core.notices.tell(
                NoticeKind.MONEY, f"A deposit of {amount} arrived on {network}."
            )

    def _welcome_back(self, network: str, amount: Usd, origin: str) -> None:
        """What a descendant owed the owner for allowance travels with its USDC."""
        books, inherited = self._funds.books, accounts.on(network, accounts.INHERITED_DEBT)
        returned = accounts.on(network, accounts.FROM_CHILDREN)
        books.enter(
            amount, debit=accounts.wallet(network), credit=returned, memo=f"Returned {origin}"
        )
        books.enter(
            min(amount, -books.net(inherited)),
            debit=inherited,
            credit=accounts.owed_to_owner(network),
            memo="Allowance that a descendant bought with this USDC",
        )

    def _announce_freeze(self) -> None:
        if not self._funds.frozen:
            return self._core.notices.clear("frozen")
        self._core.notices.tell(
            NoticeKind.FROZEN,
            f"The chain differs from the books by {self._funds.difference()}, which no payment of "
            "the agent's explains, so the wallet is frozen. See `automaton reconcile`; if someone "
            "else has the key, withdraw now.",
            standing="frozen",
        )

    def _note(self, network: str, **changes: object) -> None:
        with self._core.database.transaction():
            reading = self._funds.readings.of(network)
            self._funds.readings.keep(network, replace(reading, **changes))  # type: ignore[arg-type]
