"""Does the work of orders, and carries on those whose buyers are no longer connected."""

import asyncio
import logging
import os
import time
from collections.abc import Coroutine, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, closing, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

from automaton.core.base import Core
from automaton.core.clock_jumps import safe_now
from automaton.core.errors import AutomatonError
from automaton.core.text import storable
from automaton.core.usd import ZERO, Usd
from automaton.features.shop.bodies import Body
from automaton.features.shop.capacity import Durations, OrderBudget, Places, StrangersBudget
from automaton.features.shop.collection import Collector
from automaton.features.shop.declaration import HOLD_SECONDS
from automaton.features.shop.fulfilment import (
    SLOW_SECONDS,
    SPENDING_SHARE,
    WorkFailedError,
    checked_result,
    run_command,
)
from automaton.features.shop.losses import Loss, TurnedAwayError
from automaton.features.shop.order_agent import ModelOrder, ModelWorker
from automaton.features.shop.order_api import OrderApi, obstacle_to_buying
from automaton.features.shop.orders import Event, Order, Orders, OrderStage
from automaton.features.shop.service_data import has_data
from automaton.features.shop.services import Service, Services, purchases_account, thinking_account
from automaton.features.shop.settlement import STOPPED, Settlement
from automaton.features.shop.snapshot import laid_out
from automaton.features.shop.warm_sandboxes import WarmSandboxes
from automaton.money.bank import BLOCK_SECONDS, Bank
from automaton.money.gate import NotActiveError
from automaton.money.limits import Cause, Headroom, Limit, OverLimitError
from automaton.money.networks import ChainError
from automaton.money.payments import Payment, PaymentKind, PaymentState, Spend
from automaton.sandbox.confinement import HaltedError
from automaton.sandbox.shell import Shell

log = logging.getLogger(__name__)

BUYER_LEFT = "The buyer left before the work began."
_WITHDRAWN = "The service was withdrawn."
_LEAST_MONEY = Usd.parse("0.001")
_FOLLOW_UP_ROUNDS = 15


class OrderWorker:
    def __init__(
        self, core: Core, bank: Bank, shell: Shell, worker: ModelWorker, collector: Collector
    ) -> None:
        self._core = core
        self._bank = bank
        self._shell = shell
        self._worker = worker
        self._collector = collector
        self._payments = bank.gate.payments
        self._orders = Orders(core.database, core.clock)
        self._services = Services(core.database)
        self._settlement = Settlement(core, bank)
        self._budget = StrangersBudget(core, bank.gate.funds)
        commands = max(8, 4 * (os.cpu_count() or 1))
        self._command_places = Places(total=commands, per_service=commands * 3 // 4, per_payer=2)
        self._spending_places = Places(total=32, per_service=24, per_payer=4)
        self._slow_places = Places(total=16, per_service=10, per_payer=4)
        self.durations = Durations(core.clock)
        self._warm = WarmSandboxes(core, shell)
        self._attended: set[int] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._following: asyncio.Task[None] | None = None
        self._rounds_wanted = 0

    def require_able(self, service: Service, request: Body, payer: str) -> None:
        """Decline an order whose work could not be done or paid for."""
        if service.refresh and not has_data(self._core.home, service):
            raise declined("The service's data is not ready yet.", Loss.OUTAGE)
        if service.spends:
            if self.durations.is_too_slow(service, payer):
                raise declined("This service cannot finish in time now.", Loss.TOO_SLOW)
            if self._budget.is_spent_by(payer):
                raise declined("Too many of your orders have failed today.", Loss.PAYER_LIMIT)
            if obstacle := obstacle_to_buying(self._bank.gate, service):
                raise declined("The seller cannot buy what it needs now.", Loss.OUTAGE, obstacle)
            self._require_money(service, request)

    def expect_order(self, name: str) -> None:
        if (service := self._services.get(name)) and service.on_sale:
            self._warm.warm(service)

    def place_for(self, service: Service, payer: str) -> AbstractAsyncContextManager[None]:
        paid_first = self._slow_places if service.slow else self._spending_places
        places = self._command_places if service.works_on_credit else paid_first
        return places.one_for(service.name, payer)

    async def run_command(self, name: str, request: Body, budget: OrderBudget | None) -> Body:
        """Run the service as it is now, which may not be as it was when the order came."""
        if not (service := self._services.get(name)) or not (service.on_sale and service.command):
            raise WorkFailedError(_WITHDRAWN, loss=Loss.PAUSED)
        if budget is None and (running := self._warm.take(service, request)):
            return await running
        api = (
            OrderApi(self._core, self._bank, self._worker.ask, service, budget) if budget else None
        )
        files = self._services.files(name)
        return await run_command(self._core, self._shell, service, files, request, api)

    async def work(self, order: Order, deadline: float | None, *, has_place: bool) -> None:
        """Take a paid order to its result, or fail it. A promised one has no `deadline` of ours."""
        service = self._services.get(order.service)
        limit = asyncio.timeout(SLOW_SECONDS) if deadline is None else asyncio.timeout_at(deadline)
        try:
            if not service or not service.on_sale:
                raise WorkFailedError(_WITHDRAWN, loss=Loss.PAUSED)
            async with limit, nullcontext() if has_place else self.place_for(service, order.payer):
                if self._orders.apply(order, Event.STARTED):
                    with closing(await self._result_of(order, service)) as result:
                        self._orders.apply(order, Event.FINISHED, result=result)
                    self.durations.note_success(service)
        except TimeoutError:
            if service and deadline:
                self.durations.note_overrun(service, order.payer)
            advice = f"Work that needs over {HOLD_SECONDS} seconds must be published as slow."
            self.fail(order, Loss.TOO_SLOW, "The work took too long.", advice)
        except WorkFailedError as error:
            self.fail(order, error.loss, error.cause, str(error))
        except (AutomatonError, OSError) as error:
            self.fail(order, loss_by(error), "The work failed.", str(error))

    def fail(self, order: Order, loss: Loss, remark: str, detail: str = "") -> None:
        """Have the order refunded. The buyer is told the `remark`, and not the `detail`."""
        self._settlement.fail(order, loss, remark, detail)

    @contextmanager
    def attending(self, order: Order) -> Iterator[None]:
        """Keep the heartbeat's hands off the order, and follow the chain for it afterwards."""
        self._attended.add(order.id)
        try:
            yield
        finally:
            self._attended.remove(order.id)
        self._follow_up()

    def attends(self, order: Order) -> bool:
        return order.id in self._attended

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Run it in a task that `finish` waits for, and that `close` ends."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(_log_failure)

    async def poll(self) -> None:
        """Do the heartbeat's round: send promised payments again, and close what can be closed."""
        self._orders.forget_results(
            safe_now(self._core.database, self._core.clock), self._core.home
        )
        await self._round()
        promised = [o for o in self._unattended() if o.promised and o.stage.awaits_payment]
        if promised:
            await asyncio.gather(*map(self._collector.settle, promised))
            await self._round()
            self._follow_up()

    async def finish(self) -> None:
        """Wait for the work that is under way, and for the chain to confirm what it can."""
        for _ in range(2):  # Closing an order can start its work.
            while self._tasks:
                await asyncio.wait(self._tasks)
            if unconfirmed := self._unconfirmed():
                await self._bank.confirm(unconfirmed[-1])
            await self._round()
            if not self._tasks:
                break
        await _ended([*self._warm.unused(), *filter(None, [self._following])])

    async def close(self) -> None:
        await _ended([*self._tasks, *filter(None, [self._following])])
        await _ended(self._warm.tasks)

    def _require_money(self, service: Service, request: Body) -> None:
        gate, account = self._bank.gate, thinking_account(service.name)
        funds, needed = gate.funds, max(service.example_cost, _LEAST_MONEY)
        if service.instructions:
            try:
                funds.living_tier()
                first = self._worker.first_call(service, request.whole().decode(errors="replace"))
            except AutomatonError as error:
                raise declined(STOPPED, Loss.NO_BUDGET, str(error)) from None
            if first.likely > self._budget.most_for(service.price.scaled(SPENDING_SHARE)):
                too_long = "The price does not cover the work on a request of this length."
                raise declined(too_long, Loss.PRICE_TOO_LOW, f"It would need {first.likely}.")
            needed = first.worst
        bought = purchases_account(funds.network)
        purchase = Spend(PaymentKind.PURCHASE, bought, needed)
        own = gate.room_for(purchase) if service.may_buy else gate.room_to_think(account)
        room = min(own, Headroom(self._budget.left(), Limit.STRANGERS))
        # What running calls hold mostly comes back. What each accepted order needs does not.
        held = funds.holds.meant_for(Cause.ORDERS.account)
        spending = (OrderStage.PENDING, OrderStage.QUEUED, OrderStage.WORKING)
        ahead = sum(o.stage in spending and o.id in self._attended for o in self._orders.open())
        # The cap on one purchase binds each order alone.
        orders = 1 if room.limit is Limit.X402_PAYMENT else ahead + 1
        if needed.scaled(orders) > room.left + held:
            if not ahead:
                self._budget.announce_shortage(needed)
            why = f"It needs {needed}, and {room.limit} allows {max(room.left, ZERO)}."
            raise declined("The seller cannot afford to take orders now.", Loss.NO_BUDGET, why)
        self._budget.end_shortage()

    async def _result_of(self, order: Order, service: Service) -> Body:
        if (request := self._orders.body(order, self._core.home)) is None:
            raise WorkFailedError("The request was lost.", loss=Loss.OUTAGE)
        with closing(request):
            if not service.spends:
                return await self.run_command(service.name, request, None)
            price, began = self._payments.get(order.payment).amount, time.monotonic()
            budget = self._budget_for(service, request, price)
            try:
                if service.command:
                    return await self.run_command(service.name, request, budget)
                return await self._think(order, service, request, budget)
            finally:
                self.durations.note(service, time.monotonic() - began)
                # A sale pays back no more than its price.
                self._orders.note_spending(order, min(budget.thought, price), budget.bought)

    def _budget_for(self, service: Service, request: Body, paid: Usd) -> OrderBudget:
        """Any order may end in a refund, so none gets more than the strangers' budget has left."""
        account = thinking_account(service.name)
        if service.command:
            return self._budget.budget(account, min(service.order_budget, paid))
        first = self._worker.first_call(service, request.whole().decode(errors="replace"))
        most = paid.scaled(SPENDING_SHARE)
        return self._budget.budget(account, most, leeway=first.worst - first.likely)

    async def _think(
        self, order: Order, service: Service, request: Body, budget: OrderBudget
    ) -> Body:
        with laid_out(self._services.files(service.name)) as folder:
            text = request.whole().decode(errors="replace")
            began = partial(self._orders.note_wake, order)
            model_order = ModelOrder(service, text, order.payer, folder, began)
            reply = await self._worker.work(model_order, budget)
        return await checked_result(service, Body(self._core.home, storable(reply).encode()))

    def _follow_up(self) -> None:
        """Look at the chain now, and at each block until it has confirmed what orders wait for."""
        self._rounds_wanted = _FOLLOW_UP_ROUNDS
        if self._following is None or self._following.done():
            self._following = asyncio.create_task(self._follow_the_chain())
            self._following.add_done_callback(_log_failure)

    async def _follow_the_chain(self) -> None:
        """Many sales share one reading."""
        while self._rounds_wanted and any(
            o.stage is not OrderStage.REFUSED for o in self._unattended()
        ):
            self._rounds_wanted -= 1
            await self._round()
            await asyncio.sleep(BLOCK_SECONDS)

    async def _round(self) -> None:
        if not self._orders.open():
            return
        if self._unconfirmed():
            with suppress(ChainError):
                await self._bank.sync()
        self._settlement.follow_the_books()
        for order in self._unattended():
            if order.stage is OrderStage.QUEUED and order.promised:
                self._attended.add(order.id)
                self.start(self._keep_promise(order))
            elif order.stage is OrderStage.QUEUED:
                self.fail(order, Loss.BUYER_LEFT, BUYER_LEFT)
            elif order.stage is OrderStage.WORKING:
                self.fail(order, Loss.OUTAGE, "The work was interrupted.")
        # A sale may have revived the agent.
        self._core.process.nudge()
        await self._settlement.refund_failures()

    async def _keep_promise(self, order: Order) -> None:
        with self.attending(order):
            await self.work(order, None, has_place=False)

    def _unattended(self) -> list[Order]:
        return [order for order in self._orders.open() if order.id not in self._attended]

    def _unconfirmed(self) -> list[Payment]:
        """Find the payments that are expected on the chain, and not yet seen there."""
        expected = (order for order in self._orders.open() if order.stage is not OrderStage.REFUSED)
        payments = (self._payments.get(order.payment) for order in expected)
        return [payment for payment in payments if payment.state is PaymentState.OPEN]


def declined(text: str, loss: Loss, detail: str = "") -> TurnedAwayError:
    return TurnedAwayError(503, f"{text} Nothing was charged.", loss, detail or text)


def loss_by(error: Exception) -> Loss:
    """Sort an error that kept the work from being done, and is not the service's own."""
    if isinstance(error, HaltedError | NotActiveError):
        return Loss.PAUSED
    return Loss.NO_BUDGET if isinstance(error, OverLimitError) else Loss.OUTAGE


async def _ended(tasks: Iterable[asyncio.Task[Any]]) -> None:
    await asyncio.gather(*(task for task in tasks if task.cancel()), return_exceptions=True)


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("the shop failed, and tries again at the next tick: %r", error)
