"""A running agent's dealings with its family."""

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
from automaton.features.children.family_view import FamilyView
from automaton.features.children.host_choice import hosts_of
from automaton.features.children.liveness import Liveness
from automaton.features.children.local_host import root_of
from automaton.features.children.messages import ROOT, Permit
from automaton.features.children.reconciler import FamilyReconciler
from automaton.features.children.spawn import Spawner
from automaton.features.children.stages import ChildStage

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
# Longer than the root leaves any host unvisited.
_PERMIT_SECONDS = 75
_FUNDING_RETRY_SECONDS = 5
_MOST_ROUNDS = 100


class Family(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        core, bank = self.core, kernel.resources.bank
        self._passphrase = bank.wallet.keyring.passphrase_in_use
        self._rounds: FamilyReconciler | None = None
        self.kin = FamilyView(core)
        self.parenthood = Spawner(core, bank, self.kin)
        self._presence = Liveness(core) if self.kin.descent else None
        if self._presence:
            self._presence.pulse(first=True)
            bank.ask_for_permit = self._ask_for_permit

    def instruct(self, instructions: Instructions) -> None:
        if descent := self.kin.descent:
            instructions.parent = descent.parent_name

    def routines(self, workers: Workers) -> Sequence[Routine]:
        return [Routine(self.settle)]

    def before_tick(self) -> None:
        self.before_thinking()

    def before_thinking(self) -> None:
        if self._presence:
            self._presence.pause_if_forgotten()

    async def poll(self) -> float | None:
        """Returns when there will be more to do."""
        if self._presence:
            self._presence.pulse()
        self.core.notices.log_those_told_elsewhere()
        next_at = await self._exchange()
        if self.core.switch.position is not Control.ACTIVE or not self.parenthood.wishes():
            return next_at
        if await self.parenthood.fund_newborns():
            next_at = await self._exchange()
        return min(next_at or math.inf, self.core.clock.now() + _FUNDING_RETRY_SECONDS)

    async def settle(self) -> float | None:
        """Tends until nothing more changes without a wait. Returns when there will be more."""
        for _ in range(_MOST_ROUNDS):
            before = self.kin.descendants()
            next_at = await self.poll()
            slow = self._rounds and self._rounds.under_way
            if not slow and [d.stage for d in before] == [d.stage for d in self.kin.descendants()]:
                break
        return next_at

    async def until(self, done: Callable[[], object], seconds: float) -> bool:
        """Keep up the exchange with the family while waiting for it."""
        deadline = self.core.clock.now() + seconds
        while True:
            await self.poll()
            if done() or self.core.clock.now() >= deadline:
                return bool(done())
            await self.core.clock.sleep(_LOOK_SECONDS)

    async def aclose(self) -> None:
        if self._rounds:
            await self._rounds.aclose()
        up = (ChildStage.STARTING, ChildStage.HEALTHY)
        names = ", ".join(each.name for each in self.kin.living() if each.stage in up)
        if names and not self.core.switch.position.ends_process:
            log.info("its descendants keep running until `automaton stop`: %s", names)

    def _rounds_at(self, home: Home) -> FamilyReconciler:
        if self._rounds is None:
            root = self.core if self.kin.id == ROOT else Core(home, self.core.clock)
            self._rounds = FamilyReconciler(root, hosts_of(root, self._passphrase), by=self.kin.id)
        return self._rounds

    async def _exchange(self) -> float | None:
        """A local descendant need not wait for the root's process, which may be down."""
        if self.kin.id == ROOT:
            return await self._rounds_at(self.core.home).poll()
        if (root := root_of(self.core.home)) is None:
            return None
        # The root's files may be damaged, or the root busy with it. It tries again.
        with suppress(AutomatonError, sqlite3.Error, OSError):
            rounds = self._rounds_at(root)
            await self._call_home(rounds)
            next_at = await rounds.poll()
            await self._call_home(rounds)
            return next_at
        return None

    async def _call_home(self, rounds: FamilyReconciler) -> None:
        register = rounds.head.register
        own = register.get(self.kin.id)
        if (
            self.kin.postbox.waiting()
            or any(notice.id > own.notices_after for notice in self.core.notices.latest(1))
            or self.kin.descendants() != [m.as_descendant for m in register.listed(own.id)]
            or rounds.visits.has_something_for(own)
        ):
            await rounds.look_in_on(own)

    async def _ask_for_permit(self, amount: Usd) -> None:
        asked = self.kin.write(ROOT, Permit(micros=amount.micros, asked_at=self.core.clock.now()))
        try:
            await self.until(lambda: self.kin.answer_to(asked), _PERMIT_SECONDS)
        finally:
            self.kin.postbox.remove(asked)
        if (answer := self.kin.answer_to(asked)) is None:
            raise AutomatonError(
                "The root of your family, whose caps cover you, did not answer. Nothing was signed."
            )
        if answer.refusal:
            raise AutomatonError(answer.refusal)
