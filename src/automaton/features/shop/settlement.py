"""Ends every paid order in one of two ways: delivered and booked, or refunded."""

import asyncio
import logging

from automaton.core.base import Core
from automaton.core.contacts import Dealing, record_dealing
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control
from automaton.features.shop.funnel import Funnel
from automaton.features.shop.funnel_store import REQUEST_SAMPLE_BYTES
from automaton.features.shop.losses import Loss
from automaton.features.shop.orders import (
    EVENT_OF_PAYMENT,
    RESULTS_KEPT_DAYS,
    Event,
    Order,
    Orders,
    OrderStage,
)
from automaton.features.shop.services import Services, sales_account
from automaton.money import accounts, bookings
from automaton.money.bank import Bank
from automaton.money.insiders import Insider, insider_at
from automaton.money.payments import Payment, PaymentKind, PaymentState, Spend, refund_key
from automaton.runtime.hooks import BEFORE_NETWORK_CHANGE, BEFORE_WITHDRAWAL, WITHDRAWAL_REMARKS

log = logging.getLogger(__name__)

STOPPED = "The seller is not working now."
_MOST_REFUNDS_AT_ONCE = 4
_NOT_REVENUE = {
    Insider.OWNER: "Not revenue: the owner paid, so it is a deposit.",
    Insider.DESCENDANT: "Not revenue: a descendant paid, so it is money that came back.",
    Insider.RELATIVE: "Not revenue: a relative paid, so it is a move inside the family.",
}


class Settlement:
    def __init__(self, core: Core, bank: Bank) -> None:
        self._core = core
        self._bank = bank
        self._gate = bank.gate
        self._orders = Orders(core.database, core.clock)
        self._services = Services(core.database)
        self._funnel = Funnel(core)
        self._one_at_a_time = asyncio.Lock()

    async def close_orders(self) -> None:
        """Book and refund what can be. Call it after the chain has been read; safe to repeat."""
        self.follow_the_books()
        await self.refund_failures()

    def follow_the_books(self) -> None:
        """Apply to each open order what the chain has proven about its payment."""
        with self._gate.survival.reviewing():
            for order in self._orders.open():
                self._advance(order)

    def fail(self, order: Order, loss: Loss, remark: str, detail: str = "") -> None:
        """Have the order refunded, and count it. The buyer is told the `remark` alone."""
        with self._core.database.transaction():
            body = self._orders.body(order, self._core.home)
            request = body.read(REQUEST_SAMPLE_BYTES) if body else b""
            if self._orders.apply(order, Event.FAILED, remark=remark):
                self._funnel.note_loss(
                    order.service, loss, detail or remark, payer=order.payer, request=request
                )

    async def refund_failures(self) -> None:
        async with self._one_at_a_time:
            failed = (order for order in self._orders.open() if order.stage is OrderStage.FAILED)
            paid = ((order, self._gate.payments.get(order.payment)) for order in failed)
            owed = [
                (order, payment) for order, payment in paid if payment.state is PaymentState.SETTLED
            ]
            # Each waits for its confirmations.
            for start in range(0, len(owed), _MOST_REFUNDS_AT_ONCE):
                async with asyncio.TaskGroup() as refunds:
                    for order, payment in owed[start : start + _MOST_REFUNDS_AT_ONCE]:
                        refunds.create_task(self._refund(order, payment))

    def _advance(self, order: Order) -> None:
        payment = self._gate.payments.get(order.payment)
        if order.stage is OrderStage.UNSETTLED and self._core.switch.position is Control.RETIRED:
            # Its result has not left, and now never can.
            self.fail(order, Loss.PAUSED, STOPPED)
        if event := EVENT_OF_PAYMENT.get(payment.state):
            self._orders.apply(order, event)
        if payment.state is PaymentState.SETTLED:
            self._book(order, payment)
        halted = self._core.switch.position is not Control.ACTIVE
        if halted and self._orders.get(order.id).stage in (OrderStage.QUEUED, OrderStage.WORKING):
            self.fail(order, Loss.PAUSED, STOPPED)

    def _book(self, order: Order, payment: Payment) -> None:
        insider = insider_at(self._core, order.payer)
        if not self._orders.apply(order, Event.BOOKED, remark=insider and _NOT_REVENUE[insider]):
            return
        if insider:
            bookings.book_insiders_order(self._gate.funds, payment, insider, order=order.id)
        else:
            self._book_revenue(order, payment)

    def _book_revenue(self, order: Order, payment: Payment) -> None:
        books = self._gate.funds.books
        if not books.accounts(accounts.on(payment.network, accounts.INCOME)):
            text = f"A first sale: {order.service}, for {payment.amount}."
            self._core.notices.tell(NoticeKind.MONEY, text)
        account = sales_account(payment.network, order.service)
        bookings.book_sale(self._gate.funds, payment, account=account, order=order.id)
        self._services.count(order.service, delivered=1)
        self._funnel.note_sale(order.service, order.payer, order.seconds)
        record_dealing(self._core, order.payer, Dealing.ORDER_DELIVERED)
        log.debug("order %s: sold %s for %s", order.id, order.service, payment.amount)

    async def _refund(self, order: Order, paid: Payment) -> None:
        if paid.network != self._gate.funds.network:
            return None
        # Its key is never acknowledged, so a second refund finds the first.
        refund = Spend(
            kind=PaymentKind.REFUND,
            account=accounts.owed_to_buyers(paid.network),
            amount=paid.amount,
            memo=f"Refund of order {order.id}",
            payee=paid.authorization.payer,
            idempotency_key=refund_key(order.id),
        )
        try:
            sent = await self._bank.send(refund)
            arrived, trouble = sent.payment.state is PaymentState.SETTLED, sent.trouble
        except AutomatonError as error:
            arrived, trouble = False, str(error)
        if not arrived:
            if not trouble:
                return None  # It waits for its confirmations.
            text = f"A refund has not arrived yet, and is tried again. {trouble}"
            return self._core.notices.tell(NoticeKind.FAULT, text, dedupe_key="refund")
        with self._core.database.transaction():
            if self._orders.apply(order, Event.REFUNDED) and not insider_at(
                self._core, order.payer
            ):
                self._services.count(order.service, refunded=1)
                record_dealing(self._core, order.payer, Dealing.ORDER_REFUNDED)
            self._core.notices.clear("refund")
        log.info("order %s: refunded %s. %s", order.id, paid.amount, order.remark)


@BEFORE_NETWORK_CHANGE
def require_no_open_orders(core: Core) -> None:
    if Orders(core.database, core.clock).open():
        raise AutomatonError(
            f"Payments or orders on {core.settings.network} are still open. "
            "Let the agent run until they are not."
        )


@BEFORE_WITHDRAWAL
async def close_open_orders(core: Core, bank: Bank) -> None:
    if Orders(core.database, core.clock).open():
        await bank.sync()
        await Settlement(core, bank).close_orders()


@WITHDRAWAL_REMARKS
def uncollected_results(core: Core, *, retiring: bool) -> list[str]:
    if not retiring or not (results := Orders(core.database, core.clock).count_results()):
        return []
    return [
        f"Buyers can still collect {results:,} paid results, which retiring ends. To let them, "
        f"withdraw the services and keep it running for {RESULTS_KEPT_DAYS} days."
    ]
