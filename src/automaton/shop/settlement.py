"""Ends every paid order in one of two ways: delivered and booked as revenue, or refunded."""

import asyncio
import logging

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.control import Control
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.ledger import accounts
from automaton.memory.relationships import Dealing, Relationships
from automaton.shop.figures import sales_account
from automaton.shop.orders import Order, Orders, Stage
from automaton.shop.services import Services
from automaton.treasury.bank import Bank
from automaton.treasury.payments import Kind, Payment, Spend, State, refund_intent
from automaton.treasury.tiers import Tier

log = logging.getLogger(__name__)

UNCOLLECTED_SECONDS = 10 * MINUTE
UNFINISHED_SECONDS = 30 * MINUTE


class Settlement:
    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._bank = bank
        self._treasury = bank.treasury
        self._orders = Orders(core.database, core.clock)
        self._services = Services(core.database)
        self._relationships = Relationships(core)
        self._one_at_a_time = asyncio.Lock()

    async def close_orders(self) -> None:
        """Goes by the books, so call it after the chain has been read. Safe to repeat."""
        async with self._one_at_a_time:
            if not (waiting := self._orders.open()):
                return
            with self._treasury.survival.reviewing():
                for order in waiting:
                    self._advance(self._orders.get(order.id))
            for order in self._orders.open():
                payment = self._treasury.payments.get(order.payment)
                if order.stage is Stage.FAILED and payment.state is State.SETTLED:
                    await self._refund(order, payment)

    def _advance(self, order: Order) -> None:
        payment = self._treasury.payments.get(order.payment)
        if payment.state is State.VOID:
            # The identifier is free again, since this purchase never happened.
            self._orders.move(order, Stage.UNPAID, identifier=None)
        elif payment.state is State.SETTLED:
            if order.stage is Stage.READY and order.told:
                self._book(order, payment)
            elif reason := self._reason_to_give_up(order):
                self._orders.move(order, Stage.FAILED, remark=reason)

    def _reason_to_give_up(self, order: Order) -> str | None:
        age, control = self._core.clock.now() - order.at, self._core.switch.position
        if order.stage is Stage.READY and (age > UNCOLLECTED_SECONDS or control is Control.RETIRED):
            return "The result was not collected."
        if order.stage is Stage.WORKING:
            if control is not Control.ACTIVE or self._treasury.funds.tier() is Tier.DEAD:
                return "The seller cannot work now."
            if age > UNFINISHED_SECONDS:
                return "The work took too long."
        return None

    def _book(self, order: Order, payment: Payment) -> None:
        books = self._treasury.funds.books
        if not books.accounts(accounts.on(payment.network, accounts.INCOME)):
            text = f"A first sale: {order.service}, for {payment.amount}."
            self._core.notices.tell(NoticeKind.MONEY, text)
        books.enter(
            payment.amount,
            debit=accounts.owed_to_buyers(payment.network),
            credit=sales_account(payment.network, order.service),
            memo=f"Order {order.id} delivered",
            reference=f"order:{order.id}",
        )
        self._orders.move(order, Stage.DELIVERED)
        self._services.count(order.service, delivered=1)
        self._relationships.record(order.payer, Dealing.ORDER_DELIVERED)
        log.debug("order %s: sold %s for %s", order.id, order.service, payment.amount)

    async def _refund(self, order: Order, paid: Payment) -> None:
        if paid.network != self._treasury.funds.network:
            return None
        # Its intent is never concluded, so a second refund finds the first.
        refund = Spend(
            kind=Kind.REFUND,
            account=accounts.owed_to_buyers(paid.network),
            amount=paid.amount,
            memo=f"Refund of order {order.id}",
            payee=paid.authorization.payer,
            intent=refund_intent(order.id),
        )
        try:
            sent = await self._bank.send(refund)
            trouble = None if sent.payment.state is State.SETTLED else sent.trouble or "It is sent."
        except AutomatonError as error:
            trouble = str(error)
        if trouble:
            text = f"A refund has not arrived yet, and is tried again. {trouble}"
            return self._core.notices.tell(NoticeKind.FAULT, text, standing="refund")
        with self._core.database.transaction():
            if self._orders.move(order, Stage.REFUNDED):
                self._services.count(order.service, refunded=1)
                self._relationships.record(order.payer, Dealing.ORDER_REFUNDED)
            self._core.notices.clear("refund")
        log.info("order %s: refunded %s. %s", order.id, paid.amount, order.remark)
