"""What goes on behind the counter: reading the chain, closing orders, and the mind's queue."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Reason
from automaton.core.money import Usd
from automaton.core.text import excerpt
from automaton.shop.figures import thinking_account
from automaton.shop.orders import Order, Orders, Stage
from automaton.shop.services import Service, Services
from automaton.shop.settlement import Settlement
from automaton.shop.snapshot import laid_out
from automaton.shop.strangers_budget import StrangersBudget
from automaton.shop.workshop import THINKING_SHARE, Commission, Worker, WorkFailedError
from automaton.treasury.bank import Bank
from automaton.treasury.payments import State
from automaton.treasury.tab import Tab
from automaton.wallet.errors import ChainError

log = logging.getLogger(__name__)

_MOST_QUEUED = 10
_FAILURES_BEFORE_WAKE = 3
# Many sales share one reading of the chain.
_ROUND_GAP_SECONDS = 1
_FOLLOW_UP_ROUNDS = 15


class BackOffice:
    def __init__(self, core: Core, bank: Bank, worker: Worker) -> None:
        self._core = core
        self._bank = bank
        self._worker = worker
        self._orders = Orders(core.database, core.clock)
        self._services = Services(core.database)
        self._settlement = Settlement(core, bank)
        self._budget = StrangersBudget(core, bank.treasury.funds)
        self._failures: Counter[str] = Counter()
        self._running: dict[str, asyncio.Task[None]] = {}
        self._rounds_wanted = 0
        self._hurried = asyncio.Event()
        for order in self._orders.open():
            if order.stage is Stage.WORKING and order.thinking_micros is not None:
                self._orders.move(order, Stage.FAILED, remark="The work was interrupted.")

    def follow_up(self, *, hurry: bool = False) -> None:
        """An order has changed: look at the chain soon, and again until it has confirmed."""
        if hurry:
            self._hurried.set()
        self._rounds_wanted = _FOLLOW_UP_ROUNDS
        self._ensure("rounds", self._rounds)

    async def tend(self) -> None:
        """The heartbeat's round."""
        self._orders.forget_old_texts()
        if not self._orders.open():
            return
        await self._round()
        # These buyers were told "pending", and wait for us to try again.
        promised = [o for o in self._orders.open() if o.told and o.stage is not Stage.FAILED]
        payments = [self._bank.treasury.payments.get(order.payment) for order in promised]
        pending = [payment for payment in payments if payment.state is State.OPEN]
        if pending and (facilitator := self._bank.wallet.connect().facilitator):
            await asyncio.gather(
                *(facilitator.settle(p.authorization, p.signature) for p in pending)
            )
            await self._round()

    async def finish(self) -> None:
        """Wait until the mind's queue is empty, and close what can be closed."""
        if queue := self._running.get("queue"):
            await queue
        if self._orders.open():
            await self._round()

    async def close(self) -> None:
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    def refusal(self, service: Service, request: bytes) -> str | None:
        """Why the mind cannot take this order, known before any payment."""
        assert service.instructions
        try:
            self._bank.treasury.require_active()
            needed = self._worker.least_cost(service.instructions, request.decode(errors="replace"))
        except AutomatonError:
            return "The seller is not working now."
        if sum(order.stage is Stage.WORKING for order in self._orders.open()) >= _MOST_QUEUED:
            return "The seller is busy."
        if needed > service.price.scaled(THINKING_SHARE):
            return "The price does not cover the work on a request of this length."
        room = self._bank.treasury.room_to_think(thinking_account(service.name)).left
        if needed > min(room, self._tab(service.name, service.price).room.left):
            return "The seller cannot afford to take orders now."
        return None

    def note_outcome(self, service: str, failure: AutomatonError | None) -> None:
        """The agent is woken for a failing service, at most once a day, and never for a sale."""
        self._failures[service] = self._failures[service] + 1 if failure else 0
        core, key = self._core, f"service_failed:{service}"
        if self._failures[service] < _FAILURES_BEFORE_WAKE:
            return
        if core.clock.now() > (core.database.recall(key) or 0) + DAY:
            core.database.keep(key, core.clock.now())
            news = f"Your service {service} failed {_FAILURES_BEFORE_WAKE} orders in a row."
            core.inbox.post(Reason.NEWS, f"{news} The last: {excerpt(str(failure), 800)}", slot=key)
            core.process.nudge()

    def _tab(self, service: str, price: Usd) -> Tab:
        """Any order may end in a refund, so none gets more than the strangers' budget has left."""
        return self._budget.tab(thinking_account(service), price.scaled(THINKING_SHARE))

    def _ensure(self, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        task = self._running.get(name)
        if task is None or task.done():
            self._running[name] = asyncio.create_task(work())
            self._running[name].add_done_callback(_log_failure)

    async def _rounds(self) -> None:
        while self._rounds_wanted and self._orders.open():
            self._rounds_wanted -= 1
            self._hurried.clear()
            await self._round()
            with suppress(TimeoutError):
                async with asyncio.timeout(_ROUND_GAP_SECONDS):
                    await self._hurried.wait()

    async def _round(self) -> None:
        with suppress(ChainError):
            await self._bank.sync()
        await self._settlement.close_orders()
        # A sale may have revived the agent.
        self._core.process.nudge()
        if self._next_for_the_mind():
            self._ensure("queue", self._work_through_queue)

    def _next_for_the_mind(self) -> Order | None:
        """Costly work starts only when the chain itself shows the payment."""
        payments = self._bank.treasury.payments
        working = (order for order in self._orders.open() if order.stage is Stage.WORKING)
        return next((o for o in working if payments.get(o.payment).state is State.SETTLED), None)

    async def _work_through_queue(self) -> None:
        while order := self._next_for_the_mind():
            price = self._bank.treasury.payments.get(order.payment).amount
            tab = self._tab(order.service, price)
            self._orders.change(order, thinking_micros=0)
            try:
                result = await self._work_on(order, tab)
            except AutomatonError as error:
                cause = error.cause if isinstance(error, WorkFailedError) else "The work failed."
                self._orders.move(
                    order, Stage.FAILED, remark=cause, thinking_micros=tab.spent.micros
                )
                self.note_outcome(order.service, error)
            else:
                with self._core.database.transaction():
                    if self._orders.move(order, Stage.READY, thinking_micros=tab.spent.micros):
                        self._orders.set_text(order, result.encode())
                self.note_outcome(order.service, None)
            await self._settlement.close_orders()

    async def _work_on(self, order: Order, tab: Tab) -> str:
        service = self._services.get(order.service)
        if not service or not service.on_sale or not service.instructions:
            raise WorkFailedError("The service was withdrawn.")
        request = (self._orders.text(order) or b"").decode(errors="replace")
        with laid_out(self._services.files(service.name)) as folder:
            commission = Commission(service.instructions, request, order.payer, folder)
            return await self._worker.work(commission, tab)


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("the shop failed, and tries again at the next tick: %r", error)
