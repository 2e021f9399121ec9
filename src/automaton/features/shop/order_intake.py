"""Takes an order from its payment to its answer, while the buyer's connection is held.

The same payment never buys twice, and nothing unpaid is handed over.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.routes import RequestRefusedError
from automaton.core.switch import Control
from automaton.features.shop.bodies import Body, has_room
from automaton.features.shop.capacity import Places, Shares
from automaton.features.shop.collection import Collector, PaymentPayload, loss_in, objection
from automaton.features.shop.declaration import HOLD_SECONDS
from automaton.features.shop.fulfilment import WorkFailedError
from automaton.features.shop.funnel import Funnel
from automaton.features.shop.funnel_store import REQUEST_SAMPLE_BYTES
from automaton.features.shop.listing import Listing
from automaton.features.shop.location import Location
from automaton.features.shop.losses import Loss, TurnedAwayError
from automaton.features.shop.order_request import OrderRequest, require_fitting
from automaton.features.shop.order_worker import BUYER_LEFT, OrderWorker, declined, loss_by
from automaton.features.shop.orders import Order, Orders, OrderStage
from automaton.features.shop.services import Service, Services
from automaton.features.shop.settlement import STOPPED
from automaton.money import accounts
from automaton.money.bank import Bank
from automaton.money.networks import ChainError
from automaton.money.payments import PaymentKind, Spend

_MOST_IN_PROGRESS, _MOST_FOR_ONE_SERVICE, _MOST_FOR_ONE_PAYER = 400, 300, 200
_SECONDS_TO_WAIT_FOR_DISK = 30
_MOST_BEING_SETTLED_FOR_ONE = 4
# With those that were refused, and must be watched until they expire.
_MOST_UNSETTLED_FOR_ONE = 8
_SECONDS_TO_SETTLE = 10
NO_SUCH_SERVICE = "There is no such service. The catalogue is at /."
_FRESH_SECONDS = 5 * MINUTE
_BUSY = "The seller is too busy to finish it in time."

HungUp = Callable[[], Awaitable[bool]]


@dataclass
class _Ticket:
    """Follows one purchase, for all the connections that sent a copy of it."""

    purchase: OrderRequest
    proven_payer: str | None
    """None for a contract wallet, whose signature only the facilitator can check."""
    deadline: float
    """By the event loop's time."""
    order_id: asyncio.Future[int]
    """Set when the buyer is to be answered."""
    connections: list[HungUp] = field(default_factory=list)
    vouched_for: bool = False
    """Whether the facilitator has found this payer good for the money."""

    async def is_abandoned(self) -> bool:
        return all([await hung_up() for hung_up in self.connections])


class OrderIntake:
    def __init__(self, core: Core, bank: Bank, collector: Collector, worker: OrderWorker) -> None:
        self._core = core
        self._bank = bank
        self._collector = collector
        self._worker = worker
        self._payments = bank.gate.payments
        self._orders = Orders(core.database, core.clock)
        self._services = Services(core.database)
        self._tickets: dict[tuple[str, str], _Ticket] = {}
        self._tickets_by_order: dict[int, _Ticket] = {}
        self._large = Places(total=32, per_service=24, per_payer=4)
        self._funnel = Funnel(core)
        self._settling = Shares(_MOST_BEING_SETTLED_FOR_ONE)

    def listing(self) -> Listing:
        return Listing.of(self._core, self._bank.wallet.connect(), Location(self._core).url)

    def require_on_sale(self, name: str) -> Service:
        if (service := self._services.get(name)) is None or not service.on_sale:
            raise RequestRefusedError(404, NO_SUCH_SERVICE)
        return service

    async def admit_large(self, name: str, payload: PaymentPayload, until: AsyncExitStack) -> None:
        """Give a request a place on the disk, but only one that comes with a good payment."""
        if not self._is_repeat(payload):
            self._acceptable(name, payload)
            await self._collector.verify(payload)
        async with _declining_at(asyncio.get_running_loop().time() + _SECONDS_TO_WAIT_FOR_DISK):
            await until.enter_async_context(self._large.one_for(name, payload.authorization.payer))
        if not has_room(self._core.home):
            raise declined(
                "The seller has no room for it.", Loss.OUTAGE, "The disk is nearly full."
            ).of(None if self._is_repeat(payload) else payload.authorization.payer)

    async def take(self, purchase: OrderRequest, hung_up: HungUp) -> Order:
        """Return the order once it has ended, or has been promised. Copies share one ticket."""
        signed = purchase.payload.authorization
        if (ticket := self._tickets.get((signed.payer, signed.nonce))) is None:
            ticket = self._open_ticket(purchase)
        elif ticket.purchase != purchase:
            raise RequestRefusedError(409, "This payment belongs to another request.")
        ticket.connections.append(hung_up)
        return self._orders.get(await asyncio.shield(ticket.order_id))

    async def expect_another(self, name: str) -> None:
        """Get ready once a buyer has their answer, since orders come in runs."""
        self._worker.expect_order(name)

    def _open_ticket(self, purchase: OrderRequest) -> _Ticket:
        loop, signed = asyncio.get_running_loop(), purchase.payload.authorization
        network = self._bank.wallet.connect().network
        payer = (
            signed.payer if signed.signed_by_payer(network, purchase.payload.signature) else None
        )
        others = self._tickets.values()
        if (
            len(others) >= _MOST_IN_PROGRESS
            or sum(t.purchase.service == purchase.service for t in others) >= _MOST_FOR_ONE_SERVICE
            or sum(t.proven_payer == payer for t in others) >= _MOST_FOR_ONE_PAYER
        ):
            self._funnel.note_loss(purchase.service, Loss.BUSY, _BUSY, payer=None, request=b"")
            raise declined(_BUSY, Loss.BUSY)
        ticket = _Ticket(purchase, payer, loop.time() + HOLD_SECONDS, loop.create_future())
        self._tickets[signed.payer, signed.nonce] = ticket
        self._worker.start(self._attend(ticket))
        return ticket

    async def _attend(self, ticket: _Ticket) -> None:
        """Serve the ticket in a task of its own, which outlives the buyer's connection."""
        try:
            order = await self._serve_until_stopped(ticket)
        except Exception as error:
            if ticket.order_id.done():
                raise
            ticket.order_id.set_exception(error)
            if isinstance(error, TurnedAwayError):
                self._note_loss(ticket, error.loss, error.detail)
        else:
            _answer(ticket, order)
        finally:
            ticket.order_id.cancel()
            signed = ticket.purchase.payload.authorization
            del self._tickets[signed.payer, signed.nonce]
            self._orders.release(ticket.purchase.body)

    def _note_loss(self, ticket: _Ticket, loss: Loss, detail: str) -> None:
        purchase = ticket.purchase
        payer = purchase.payload.authorization.payer if ticket.vouched_for else None
        request = purchase.body.read(REQUEST_SAMPLE_BYTES)
        self._funnel.note_loss(purchase.service, loss, detail, payer=payer, request=request)

    async def _serve_until_stopped(self, ticket: _Ticket) -> Order:
        """Serve the ticket. If the process ends first, fail its order, so that it is refunded."""
        try:
            return await self._serve(ticket)
        except asyncio.CancelledError:
            if ticket.order_id.done():
                raise
        if (order := self._earlier(ticket.purchase)) is None:
            raise declined(STOPPED, Loss.PAUSED)
        if not order.promised:
            self._worker.fail(order, Loss.PAUSED, STOPPED)
        return order

    async def _serve(self, ticket: _Ticket) -> Order:
        if order := self._earlier(ticket.purchase):
            return await self._serve_again(order, ticket)
        async with AsyncExitStack() as until_done, AsyncExitStack() as until_settled:
            service, result = await self._prepare(ticket, until_settled, until_done)
            if await ticket.is_abandoned():
                raise TurnedAwayError(408, "The buyer hung up.", Loss.BUYER_LEFT)
            if (order := self._place(ticket, service, result)) is None:
                # A copy with another signature got there first.
                await until_settled.aclose()
                await until_done.aclose()
                return await self._serve(ticket)
            until_done.enter_context(self._worker.attending(order))
            self._tickets_by_order[order.id] = ticket
            until_done.callback(self._tickets_by_order.pop, order.id)
            await self._collector.collect(order, ticket.deadline, ticket.is_abandoned, first=True)
            await until_settled.aclose()
            if (order := self._orders.get(order.id)).stage is OrderStage.REFUSED:
                self._note_loss(ticket, loss_in(order), order.remark)
            return await self._see_through(order, ticket, has_place=not service.works_on_credit)

    async def _serve_again(self, order: Order, ticket: _Ticket) -> Order:
        """Answer a buyer who has sent an earlier order again."""
        payload = ticket.purchase.payload
        by_identifier = self._payments.get(order.payment).authorization != payload.authorization
        if by_identifier and ticket.proven_payer is None:
            # The new signature only proves the buyer, and is never settled.
            await self._collector.verify(payload)
        if first := self._tickets_by_order.get(order.id):
            first.connections += ticket.connections
            await asyncio.shield(first.order_id)
        elif not self._worker.attends(order):
            with self._worker.attending(order):
                if self._orders.get(order.id).stage.awaits_payment:
                    await self._collector.collect(order, ticket.deadline, ticket.is_abandoned)
                await self._see_through(order, ticket, has_place=False)
        return order

    async def _prepare(
        self, ticket: _Ticket, until_settled: AsyncExitStack, until_done: AsyncExitStack
    ) -> tuple[Service, Body | None]:
        """Do all that comes before payment. Returns the result too, if it was made on credit."""
        purchase, payload = ticket.purchase, ticket.purchase.payload
        service, payer = self._acceptable(purchase.service, payload), payload.authorization.payer
        needed_seconds = _SECONDS_TO_SETTLE + self._worker.durations.seconds_after_payment(service)
        async with _declining_at(ticket.deadline - needed_seconds):
            await self._require_books()
            # A buyer who has just paid is spared the check: at worst a few commands run in vain.
            trusted = (
                service.works_on_credit and ticket.proven_payer and self._collector.trusts(payer)
            )
            if not trusted:
                self._worker.expect_order(service.name)
                await self._collector.verify(payload)
            ticket.vouched_for = True
            await require_fitting(service, purchase.body)
            self._worker.require_able(service, purchase.body, payer)
            if not service.works_on_credit:
                await until_done.enter_async_context(self._worker.place_for(service, payer))
            await until_settled.enter_async_context(self._settling.of(payer))
            on_credit = service.works_on_credit and self._orders.has_credit(payer)
            if trusted and not on_credit:
                await self._collector.verify(payload)
            if self._orders.count_unsettled(payer) >= _MOST_UNSETTLED_FOR_ONE:
                unsettled = "Too many of your payments are unsettled. Try again later."
                raise TurnedAwayError(429, unsettled, Loss.PAYER_LIMIT)
            if not on_credit or await ticket.is_abandoned():
                await purchase.body.flush()
                return service, None
            result = await self._run_on_credit(service, purchase)
            until_done.callback(self._orders.release, result)
            return service, result

    def _acceptable(self, name: str, payload: PaymentPayload) -> Service:
        service, connection = self.require_on_sale(name), self._bank.wallet.connect()
        if connection.facilitator is None:
            raise declined("The seller has no facilitator, and cannot take payments.", Loss.OUTAGE)
        if self._core.switch.position is not Control.ACTIVE:
            raise declined(STOPPED, Loss.PAUSED)
        if reason := objection(payload, connection.address, service.price, self._core.clock.now()):
            raise TurnedAwayError(402, reason, Loss.BAD_PAYMENT)
        return service

    async def _require_books(self) -> None:
        """Decline while a payment could be neither booked nor refunded."""
        with suppress(ChainError):
            await self._bank.sync(unless_fresher_than=_FRESH_SECONDS)
        if self._bank.gate.funds.wallet_problem():
            raise declined("The seller cannot read the chain.", Loss.OUTAGE)

    async def _run_on_credit(self, service: Service, purchase: OrderRequest) -> Body:
        payer = purchase.payload.authorization.payer
        try:
            async with self._worker.place_for(service, payer):
                return await self._worker.run_command(service.name, purchase.body, None)
        except WorkFailedError as error:
            text = f"{error.cause.rstrip('.')}. Nothing was charged."
            raise TurnedAwayError(422, text, error.loss, str(error)) from None
        except (AutomatonError, OSError) as error:
            raise declined("The seller cannot run it now.", loss_by(error), str(error)) from None

    def _place(self, ticket: _Ticket, service: Service, result: Body | None) -> Order | None:
        """Store the order with its payment. None if the same purchase is stored already."""
        purchase = ticket.purchase
        payload, signed = purchase.payload, purchase.payload.authorization
        if result is None and not self._earlier(purchase):
            # Time has passed, and other orders may have taken what this one needs.
            now_on_sale = self._acceptable(purchase.service, payload)
            self._worker.require_able(now_on_sale, purchase.body, signed.payer)
        with self._core.database.transaction():
            if self._earlier(purchase):
                return None
            network = self._bank.wallet.connect().network.name
            memo = f"{signed.payer} paid for {service.name}"
            sale = Spend(PaymentKind.SALE, accounts.wallet(network), signed.amount, memo)
            return self._orders.add(
                result or purchase.body,
                service=service.name,
                payment=self._payments.add(network, sale, signed, payload.signature).id,
                payer=signed.payer,
                identifier=payload.identifier,
                request_hash=purchase.request_hash,
                seconds=asyncio.get_running_loop().time() + HOLD_SECONDS - ticket.deadline,
                token=secrets.token_urlsafe(24),
                stage=OrderStage.PENDING if result is None else OrderStage.UNSETTLED,
            )

    async def _see_through(self, order: Order, ticket: _Ticket, *, has_place: bool) -> Order:
        """Do the work of an order that is paid, or promise one that cannot be answered yet."""
        order, service = self._orders.get(order.id), self._services.get(order.service)
        present = not await ticket.is_abandoned()
        slow = order.stage is OrderStage.QUEUED and service and service.slow
        if present and (slow or order.stage.awaits_payment):
            self._orders.promise(order)
        if (order := self._orders.get(order.id)).stage is not OrderStage.QUEUED:
            return order
        if order.promised:
            _answer(ticket, order)
            await self._worker.work(order, None, has_place=has_place)
        elif present:
            await self._worker.work(order, ticket.deadline, has_place=has_place)
        else:
            self._worker.fail(order, Loss.BUYER_LEFT, BUYER_LEFT)
        return order

    def _is_repeat(self, payload: PaymentPayload) -> bool:
        network, signed = self._core.settings.network, payload.authorization
        payment = self._payments.by_nonce(network, signed)
        if payment is not None:
            return payment.signature == payload.signature
        return self._orders.by_identifier(signed.payer, payload.identifier) is not None

    def _earlier(self, purchase: OrderRequest) -> Order | None:
        payload, signed = purchase.payload, purchase.payload.authorization
        if payment := self._payments.by_nonce(self._bank.wallet.connect().network.name, signed):
            order = self._orders.by_payment(payment.id)
            same = (payment.authorization, payment.signature) == (signed, payload.signature)
            # The chain shows all of a payment but its identifier, which guards the result.
            same = same and order is not None and order.identifier in (None, payload.identifier)
        elif order := self._orders.by_identifier(signed.payer, payload.identifier):
            same = True
        else:
            return None
        if not (same and order and order.request_hash == purchase.request_hash):
            raise RequestRefusedError(
                409, "This payment or its identifier belongs to another request."
            )
        return order


def _answer(ticket: _Ticket, order: Order) -> None:
    if not ticket.order_id.done():
        ticket.order_id.set_result(order.id)


@asynccontextmanager
async def _declining_at(deadline: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout_at(deadline):
            yield
    except TimeoutError:
        raise declined(_BUSY, Loss.BUSY) from None
