"""Lives one life on the production path: a real home, runtime, sandbox, shop and chain."""

import asyncio
import shlex
import shutil
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from importlib.util import cache_from_source
from pathlib import Path
from typing import cast

from starlette.applications import Starlette

from automaton.agent.journal import Journal
from automaton.agent.wake_queue import WakeQueue
from automaton.core.address_guard import SimulatedHosts, simulating
from automaton.core.clock import DAY, ManualClock
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.notices import NoticeKind
from automaton.core.serving import free_port, listen, serving, url_of
from automaton.core.switch import Control
from automaton.core.usd import ZERO, Usd
from automaton.features.coding.public import owners_mirror
from automaton.features.shop.public import FunnelReports
from automaton.models.faults import ModelBackoffs
from automaton.models.selection import ladder
from automaton.money import accounts
from automaton.money.funds import Tier
from automaton.money.gate import Gate
from automaton.money.keys import Keyring
from automaton.plugins.practice.http import ERROR_HANDLERS
from automaton.plugins.practice.market import catalogue
from automaton.plugins.practice.market.paying import HttpCheckout
from automaton.plugins.practice.market.rivals import SELLERS
from automaton.plugins.practice.market.scripted import ScriptedSeller, run_market
from automaton.plugins.practice.market.simulation import Market
from automaton.plugins.practice.market.storefronts import storefronts
from automaton.plugins.practice.network import PracticeNetwork
from automaton.plugins.practice.trial.cap import capped
from automaton.plugins.practice.trial.fast_clock import DueTimes
from automaton.plugins.practice.trial.outcome import (
    LifeEvent,
    LifeFigures,
    LifeRecord,
    ServiceOutcome,
)
from automaton.plugins.practice.trial.owner import TrialOwner
from automaton.plugins.practice.trial.plan import TrialPlan
from automaton.runtime import admin
from automaton.runtime.redaction import known_secrets, without_secrets
from automaton.runtime.scheduler import Scheduler
from automaton.sandbox.shell import Shell

_HOSTS = frozenset(f"{seller}.localhost" for seller in SELLERS)
_PYPI = {"pypi.org", "files.pythonhosted.org"}
_WEEK = 7 * DAY
_A_MONDAY = 4 * DAY
_CHART_POINTS = 240
_MOST_SHOWN = 1000
_MOST_FAULTS, _FAULT_SECONDS = 6, 20


class TrialLife:
    def __init__(
        self, plan: TrialPlan, seed: int, home: Home, owners: Home, tell: Callable[[str], None]
    ) -> None:
        self._plan = plan
        self._seed = seed
        self._tell = tell
        # On a Monday, so that schedules replay, and in the past, so that the dashboard can show it.
        latest = int(time.time()) - plan.days * DAY
        self._born_at = float(latest - (latest - _A_MONDAY) % _WEEK)
        self._clock = ManualClock(self._born_at)
        self._core = plan.create_agent(home, owners, seed, self._clock)
        self._gate = Gate(self._core)
        self._journal = Journal(self._core.database, self._clock)
        self._listing_payments = ZERO
        self._faults_in_a_row = 0
        self._answers: dict[str, int] = {}

    async def live(self) -> LifeRecord:
        """Live to the last day, or until it is cancelled or the model stays down."""
        try:
            async with AsyncExitStack() as world:
                await self._live_in(world)
        except asyncio.CancelledError:
            cast(asyncio.Task[None], asyncio.current_task()).uncancel()
            self._gate.recover()
        return LifeRecord(await self._figures(), self._balances(), self._events())

    def keep_in(self, folder: Path) -> None:
        """Move the home there, retired, without the owner's key, and named for what it is."""
        core, root, plan = self._core, self._core.home.root, self._plan
        market = "INVENTED demand" if plan.demand_is_invented else "simulated market"
        name = f"{core.settings.name} (trial, {market})"
        for key, value in {"name": name, "models.base_url": "", "shop.public_url": ""}.items():
            admin.change_setting(core, key, value)
        core.switch.engage(Control.RETIRED)
        core.home.forget_secrets()
        self.close()
        folder.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(root, folder)

    def close(self) -> None:
        self._core.database.close()

    async def _live_in(self, world: AsyncExitStack) -> None:
        core, clock, plan = self._core, self._clock, self._plan
        network = world.enter_context(closing(PracticeNetwork(clock)))
        node, street = world.enter_context(listen(0)), world.enter_context(listen(0))
        node_port, port = node.getsockname()[1], street.getsockname()[1]
        market = Market(
            network.bazaar,
            self._seed,
            plan.demand,
            self._born_at,
            lambda seller: f"http://{seller}.localhost:{port}",
            HttpCheckout(network, clock),
        )
        world.callback(lambda: self._answers.update(sorted(market.outside_orders.items())))
        await market.open()
        rivals = Starlette(
            routes=[storefronts(market.rivals, network.settler, clock)],
            exception_handlers=ERROR_HANDLERS,
        )
        world.enter_context(simulating(SimulatedHosts(_HOSTS, port, closed_port=node_port)))
        world.enter_context(capped(core.home, plan.cap))
        await world.enter_async_context(serving(network.app, node))
        await world.enter_async_context(serving(rivals, street))
        self._set_up(url_of(node))
        await self._require_hidden_checks()
        network.faucet(Keyring(core).addresses()["practice"], plan.budget)
        agent, owner = Scheduler(core), TrialOwner(core, network, _HOSTS)
        await world.enter_async_context(agent.open_for_business())
        await self._pass_the_days(agent, owner, market)

    async def _pass_the_days(self, agent: Scheduler, owner: TrialOwner, market: Market) -> None:
        clock, due, told_day = self._clock, DueTimes(self._core), 0
        due_at, end = self._born_at, self._born_at + self._plan.days * DAY
        while True:
            clock.advance(max(0, min(due_at, market.next_at, end) - clock.now()))
            is_over = clock.now() >= end
            if is_over or due_at <= clock.now() or await market.step():
                await agent.run_until_idle()
                while await owner.attend():
                    self._listing_payments = owner.listing_payments
                    await agent.run_until_idle()
                due_at = due.next_at()
                if not await self._model_may_answer():
                    return
            if (day := int(self._days())) > told_day:
                told_day, books = day, self._gate.funds.profit_and_loss()
                self._tell(
                    f"Day {day}: balance {self._gate.funds.balance()}, "
                    f"revenue {books.revenue}, expenses {books.expenses}"
                )
            if is_over:
                return

    async def _model_may_answer(self) -> bool:
        """Wait out a model's fault in real time, or its days would be gone in a moment."""
        core, obstacle = self._core, self._obstacle()
        if obstacle and not self._journal.turn_count():
            raise AutomatonError(
                f"The agent could not think. {obstacle} "
                "A trial needs a model that answers, and a --budget and --cap that pay for a call."
            )
        models = ladder(core.settings.models, Tier.HIGH) if obstacle else []
        if not any(map(ModelBackoffs(core).holding, models)):
            self._faults_in_a_row = 0
            return True
        self._faults_in_a_row += 1
        if self._faults_in_a_row == _MOST_FAULTS:
            return False
        self._tell(f"Waiting {_FAULT_SECONDS} seconds. {obstacle}")
        await asyncio.sleep(_FAULT_SECONDS)
        return True

    def _set_up(self, node: str) -> None:
        mirror, port = owners_mirror(), free_port()
        hosts = mirror.hosts
        if "pypi.org" in hosts or not (mirror.settings.get("index-url") or mirror.no_index):
            hosts |= _PYPI
        for key, value in {
            "chain.rpc_url": f"{node}/rpc",
            "chain.facilitator_url": f"{node}/facilitator",
            "sandbox.network": ",".join(sorted(hosts)) or "none",
            "shop.port": str(port),
            "shop.public_url": f"http://127.0.0.1:{port}",
        }.items():
            admin.change_setting(self._core, key, value)

    async def _require_hidden_checks(self) -> None:
        """Refuse to start without a sandbox, or with one that shows the buyers' checks."""
        shell = Shell(self._core)
        # PYTHONPYCACHEPREFIX puts the compiled file far from its source.
        for file in (catalogue.__file__, cache_from_source(catalogue.__file__)):
            checks = Path(file).resolve()
            if (await shell.run(f"head -c1 {shlex.quote(str(checks))}", 30)).succeeded:
                raise AutomatonError(
                    f"The agent could read its buyers' checks in {checks.parent}, since the sandbox"
                    " shows that folder. Install automaton elsewhere, as `uv tool install` does."
                )

    def _days(self, at: float | None = None) -> float:
        return min(((at or self._clock.now()) - self._born_at) / DAY, self._plan.days)

    def _obstacle(self) -> str | None:
        blocked = WakeQueue(self._core, self._gate.funds).blocked
        # An owner who followed that advice would fund their own agent, with real money.
        return self._masked(blocked.text.partition(" Fund the agent")[0]) if blocked else None

    def _masked(self, text: str) -> str:
        return without_secrets(text, known_secrets(self._core.home, self._core.settings))

    async def _figures(self) -> LifeFigures:
        funds, days = self._gate.funds, self._days()
        books = funds.profit_and_loss()
        upkeep = self._core.settings.upkeep_per_day.scaled(int(days))
        scripted = await run_market(self._seed, self._plan.demand, days, ScriptedSeller())
        funnel = [
            ServiceOutcome(
                name=each.service.name,
                price=each.service.price,
                on_sale=each.service.on_sale,
                **each.in_all.steps,
                returning_buyers=each.in_all.returning_buyers,
                revenue=each.in_all.margin.revenue,
            )
            for each in FunnelReports(self._core, funds).all(withdrawn=True)
        ]
        return LifeFigures(
            seed=self._seed,
            days=round(days, 2) if days % 1 else int(days),
            alive=funds.balance() >= ZERO,
            revenue=books.revenue,
            expenses=books.expenses,
            profit=books.profit,
            by_category=books.by_category,
            balance=funds.balance(),
            listing_payments=self._listing_payments,
            real_cost=funds.books.net(accounts.INFERENCE),
            turns=self._journal.turn_count(),
            obstacle=self._obstacle(),
            funnel=funnel,
            answers=self._answers,
            baselines={"doing_nothing": -upkeep, "scripted_seller": scripted.revenue - upkeep},
            interrupted=days < self._plan.days,
        )

    def _balances(self) -> list[Usd]:
        step = (self._clock.now() - self._born_at) / _CHART_POINTS
        moments = (self._born_at + step * n for n in range(1, _CHART_POINTS))
        funds = self._gate.funds
        return [self._plan.budget, *map(funds.balance, moments), funds.balance()]

    def _events(self) -> list[LifeEvent]:
        turns = [
            LifeEvent(
                self._days(turn.at.timestamp()),
                f"turn {turn.id}, {turn.cause}, {turn.cost}",
                turn.text,
                tuple((call.tool, call.arguments, call.result or "") for call in turn.calls),
            )
            for turn in self._journal.latest_turns(_MOST_SHOWN)
        ]
        notices = [
            LifeEvent(self._days(each.at.timestamp()), each.kind, self._masked(each.text))
            for each in self._core.notices.latest(_MOST_SHOWN)
            if each.kind not in (NoticeKind.MESSAGE, NoticeKind.DIGEST)
        ]
        return sorted([*turns, *notices], key=lambda event: event.day)
