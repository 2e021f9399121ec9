"""Keeps a running agent in touch with its family."""

import logging
import math
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress

from automaton.agent.component import Component, Instructions, Kernel
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.core.workers import Routine, Workers
from automaton.features.children.coordinator import RootCoordinator
from automaton.features.children.family_view import FamilyView
from automaton.features.children.hosts import root_of
from automaton.features.children.liveness import Liveness
from automaton.features.children.local_host import hosts_of
from automaton.features.children.permits import Permits
from automaton.features.children.protocol import ROOT, ChildStage, Descent, Permit
from automaton.features.children.reconciler import FamilyReconciler
from automaton.features.children.spawn import Spawner

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
# Longer than the root waits between two syncs on any host.
_PERMIT_SECONDS = 75
_FUNDING_RETRY_SECONDS = 5
_MOST_ROUNDS = 100


class Family(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        core, bank = self.core, kernel.resources.bank
        self._passphrase = bank.wallet.keyring.passphrase_in_use
        self._reconciler: FamilyReconciler | None = None
        self.view = FamilyView(core) if Descent.of(core) else RootCoordinator(core)
        self.spawner = Spawner(self.view, bank)
        self._liveness = Liveness(core) if self.view.descent else None
        if self._liveness:
            self._liveness.pulse(first=True)
            bank.ask_for_permit = self._ask_for_permit

    def start(self) -> None:
        if isinstance(self.view, RootCoordinator):
            self.view.route_leftovers()

    def instruct(self, instructions: Instructions) -> None:
        if descent := self.view.descent:
            instructions.parent = descent.parent_name

    def routines(self, workers: Workers) -> Sequence[Routine]:
        return [Routine(self.poll_until_stable)]

    def before_tick(self) -> None:
        self.before_thinking()

    def before_thinking(self) -> None:
        if self._liveness:
            self._liveness.pause_if_forgotten()

    async def poll(self) -> float | None:
        """Exchange what is due with the family, and fund newborns. Return when more will be."""
        if self._liveness:
            self._liveness.pulse()
        self.core.notices.log_from_other_processes()
        next_at = await self._exchange()
        if self.core.switch.position is not Control.ACTIVE or not self.spawner.unfunded():
            return next_at
        if await self.spawner.fund_newborns():
            next_at = await self._exchange()
        return min(next_at or math.inf, self.core.clock.now() + _FUNDING_RETRY_SECONDS)

    async def poll_until_stable(self) -> float | None:
        """Poll until nothing more changes without a wait. Return when more will be due."""
        for _ in range(_MOST_ROUNDS):
            before = self.view.descendants()
            next_at = await self.poll()
            slow = self._reconciler and self._reconciler.running
            if not slow and [d.stage for d in before] == [d.stage for d in self.view.descendants()]:
                break
        return next_at

    async def until(self, done: Callable[[], object], seconds: float) -> bool:
        """Poll until `done` says so or the time is up, and say whether it did."""
        deadline = self.core.clock.now() + seconds
        while True:
            await self.poll()
            if done() or self.core.clock.now() >= deadline:
                return bool(done())
            await self.core.clock.sleep(_LOOK_SECONDS)

    async def aclose(self) -> None:
        if self._reconciler:
            await self._reconciler.aclose()
        up = (ChildStage.STARTING, ChildStage.HEALTHY)
        names = ", ".join(each.name for each in self.view.living() if each.stage in up)
        if names and not self.core.switch.position.ends_process:
            log.info("its descendants keep running until `automaton stop`: %s", names)

    def _reconciler_at(self, home: Home) -> FamilyReconciler:
        if self._reconciler is None:
            root = self.core if self.view.id == ROOT else Core(home, self.core.clock)
            self._reconciler = FamilyReconciler(
                root, hosts_of(root, self._passphrase), by=self.view.id
            )
        return self._reconciler

    async def _exchange(self) -> float | None:
        """Run the reconciler. A local descendant does too, since the root's process may be down."""
        if self.view.id == ROOT:
            return await self._reconciler_at(self.core.home).poll()
        if (root := root_of(self.core.home)) is None:
            return None
        # The root's files may be damaged, or the root busy with it. It tries again.
        with suppress(AutomatonError, sqlite3.Error, OSError):
            reconciler = self._reconciler_at(root)
            await self._sync_with_root(reconciler)
            next_at = await reconciler.poll()
            await self._sync_with_root(reconciler)
            return next_at
        return None

    async def _sync_with_root(self, reconciler: FamilyReconciler) -> None:
        registry = reconciler.registry
        own = registry.get(self.view.id)
        if (
            self.view.outbox.waiting()
            or any(notice.id > own.notices_after for notice in self.core.notices.latest(1))
            or self.view.descendants() != [m.as_descendant for m in registry.listed(own.id)]
            or reconciler.sync.has_updates_for(own)
        ):
            await reconciler.refresh(own)

    async def _ask_for_permit(self, amount: Usd) -> None:
        permits = Permits(self.core.database, self.core.clock)
        asked = self.view.send(ROOT, Permit(micros=amount.micros, asked_at=self.core.clock.now()))
        try:
            await self.until(lambda: permits.answer_to(asked), _PERMIT_SECONDS)
        finally:
            self.view.outbox.remove(asked)
        if (answer := permits.answer_to(asked)) is None:
            raise AutomatonError(
                "The root of your family, whose caps cover you, did not answer. Nothing was signed."
            )
        if answer.refusal:
            raise AutomatonError(answer.refusal)
