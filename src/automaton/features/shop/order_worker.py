"""Does the work of orders, and carries on those whose buyers are no longer connected."""

import asyncio
import logging
import os
import time
from collections import Counter
from collections.abc import Coroutine, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    contextmanager,
    nullcontext,
    suppress,
)
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE
from automaton.core.clock_jumps import safe_now
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Reason
from automaton.core.text import excerpt
from automaton.features.shop.capacity import Durations, Places, StrangersBudget
from automaton.features.shop.collection import Collector
from automaton.features.shop.fulfilment import (
    THINKING_SHARE,
    ModelOrder,
    ModelWorker,
    WorkFailedError,
    laid_out,
    run_command,
)
from automaton.features.shop.listing import HOLD_SECONDS
from automaton.features.shop.orders import Event, Order, Orders, OrderStage
from automaton.features.shop.services import Service, Services, thinking_account
from automaton.features.shop.settlement import STOPPED, Settlement
from automaton.money.bank import BLOCK_SECONDS, Bank
from automaton.money.gate import NotActiveError
from automaton.money.limits import Cause
from automaton.money.networks import ChainError
from automaton.money.payments import Payment, PaymentState
from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.shell import Shell

log = logging.getLogger(__name__)

SLOW_SECONDS = 30 * MINUTE
BUYER_LEFT = "The buyer left before the work began."
_FAILURES_BEFORE_WAKE = 3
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
        self._thinking_places = Places(total=32, per_service=24, per_payer=4)
        self._slow_places = Places(total=16, per_service=10, per_payer=4)
        self.durations = Durations(core.clock)
        self._failures: Counter[str] = Counter()
        self._attended: set[int] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._following: asyncio.Task[None] | None = None
        self._rounds_wanted = 0

    def refusal(self, service: Service, request: bytes, payer: str | None) -> str | None:
        """Say why the model cannot take this order, which is known before any payment."""
        assert service.instructions
        if self.durations.is_too_slow(service, payer):
            return "This service cannot finish in time now."
        if payer and self._budget.is_spent_by(payer):
            return "Too many of your orders have failed today."
        try:
            needed = self._worker.least_cost(service.instructions, request.decode(errors="replace"))
            self._bank.gate.funds.living_tier()
        except AutomatonError:
            return STOPPED
        if needed > self._budget.most_for(service.price.scaled(THINKING_SHARE)):
            return "The price does not cover the work on a request of this length."
        # What running calls hold mostly comes back. What each accepted order needs does not.
        funds, account = self._bank.gate.funds, thinking_account(service.name)
        room = min(self._bank.gate.room_to_think(account).left, self._budget.left())
        thinking = (OrderStage.PENDING, OrderStage.QUEUED, OrderStage.WORKING)
        ahead = sum(o.stage in thinking and o.id in self._attended for o in self._orders.open())
        if needed.scaled(ahead + 1) > room + funds.holds.meant_for(Cause.ORDERS.account):
            if not ahead:
                self._budget.announce_shortage(needed)
            return "The seller cannot afford to take orders now."
        self._budget.end_shortage()
        return None

    def place_for(self, service: Service, payer: str) -> AbstractAsyncContextManager[None]:
        thinking = self._slow_places if service.slow else self._thinking_places
        return (self._command_places if service.command else thinking).one_for(service.name, payer)

    async def run_command(self, service: Service, request: bytes) -> bytes:
        with self._counting_failures(service.name):
            files = self._services.files(service.name)
            return await run_command(self._shell, service, files, request)

    async def work(self, order: Order, deadline: float | None, *, has_place: bool) -> None:
        """Take a paid order to its result, or fail it. A promised one has no `deadline` of ours."""
        service = self._services.get(order.service)
        limit = asyncio.timeout(SLOW_SECONDS) if deadline is None else asyncio.timeout_at(deadline)
        try:
            if not service or not service.on_sale:
                raise WorkFailedError("The service was withdrawn.")
            async with limit, nullcontext() if has_place else self.place_for(service, order.payer):
                request = self._orders.text(order) or b""
                if self._orders.apply(order, Event.STARTED):
                    result = await self._result_of(order, service, request)
                    self._orders.apply(order, Event.FINISHED, result=result)
                    self.durations.note_success(service)
        except TimeoutError:
            self._orders.apply(order, Event.FAILED, remark="The work took too long.")
            if service and deadline:
                self.durations.note_overrun(service, order.payer)
            advice = f"Work that needs over {HOLD_SECONDS} seconds must be published as slow."
            self._note_failure(order.service, WorkFailedError("It took too long.", advice))
        except AutomatonError as error:
            cause = error.cause if isinstance(error, WorkFailedError) else "The work failed."
            self._orders.apply(order, Event.FAILED, remark=cause)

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
        self._orders.forget_results(safe_now(self._core.database, self._core.clock))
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
                return

    async def close(self) -> None:
        tasks = [*self._tasks, *filter(None, [self._following])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _result_of(self, order: Order, service: Service, request: bytes) -> bytes:
        if not service.instructions:
            return await self.run_command(service, request)
        price, began = self._payments.get(order.payment).amount, time.monotonic()
        # Any order may end in a refund, so none gets more than the strangers' budget has left.
        budget = self._budget.budget(thinking_account(service.name), price.scaled(THINKING_SHARE))
        try:
            with (
                self._counting_failures(service.name),
                laid_out(self._services.files(service.name)) as folder,
            ):
                text = request.decode(errors="replace")
                model_order = ModelOrder(service.instructions, text, order.payer, folder)
                return (await self._worker.work(model_order, budget)).encode()
        finally:
            self.durations.note(service, time.monotonic() - began)
            self._orders.note_thinking(order, budget.spent)

    @contextmanager
    def _counting_failures(self, service: str) -> Iterator[None]:
        try:
            yield
        except (SandboxError, NotActiveError):
            raise  # Neither is the service's fault.
        except AutomatonError as error:
            self._note_failure(service, error)
            raise
        self._failures[service] = 0

    def _note_failure(self, service: str, failure: AutomatonError) -> None:
        """Wake the agent for a service that keeps failing, at most once a day."""
        self._failures[service] += 1
        core, key = self._core, f"service_failed:{service}"
        if self._failures[service] < _FAILURES_BEFORE_WAKE:
            return
        if core.clock.now() > (core.database.recall(key) or 0) + DAY:
            core.database.keep(key, core.clock.now())
            news = f"Your service {service} failed {_FAILURES_BEFORE_WAKE} orders in a row."
            core.inbox.post(Reason.NEWS, f"{news} The last: {excerpt(str(failure), 800)}", slot=key)
            core.process.nudge()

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
                self._orders.apply(order, Event.FAILED, remark=BUYER_LEFT)
            elif order.stage is OrderStage.WORKING:
                self._orders.apply(order, Event.FAILED, remark="The work was interrupted.")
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


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("the shop failed, and tries again at the next tick: %r", error)
