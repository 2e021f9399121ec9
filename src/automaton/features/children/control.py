"""Carries the owner's switch and decisions to an agent's descendants, even while they are down."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from threading import current_thread
from typing import TypeVar

from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.features.children.hosts import (
    blocked_caller,
    home_of,
    is_born,
    local_children,
    locate,
    remote_children,
)
from automaton.features.children.liveness import Liveness
from automaton.features.children.protocol import ROOT, ChildStage, Descent
from automaton.features.children.registry import FamilyRegistry, Member, StopReason
from automaton.runtime.control import halt_one
from automaton.runtime.hooks import BEFORE_NETWORK_CHANGE, FamilyControl

T = TypeVar("T")


class Subtree:
    """Gives an owner's command the root's powers over one agent and all below it.

    A method that returns a list says there whom it could not reach.
    """

    def __init__(self, root: Core, top: str, passphrase: str | None) -> None:
        # Only a family needs these, and a stop should not wait for them to load.
        from automaton.features.children.local_host import hosts_of
        from automaton.features.children.reconciler import FamilyReconciler

        self.top = top
        self.hosts = hosts_of(root, passphrase)
        self.reconciler = FamilyReconciler(root, self.hosts)
        self.coordinator = self.reconciler.coordinator
        self.registry = self.coordinator.registry

    @property
    def own(self) -> list[Member]:
        """List the agent itself, unless it is the root."""
        return [] if self.top == ROOT else [self.registry.get(self.top)]

    @property
    def below(self) -> list[Member]:
        return self.registry.living(self.top)

    async def refresh(self, members: list[Member], *, owner_resumes: bool = False) -> list[str]:
        """Sync with them by generation, since a member's switch follows its parent's."""
        refresh_one = partial(self.reconciler.refresh, owner_resumes=owner_resumes)
        depths = {member.id: len(self.registry.ancestors(member.id)) for member in members}
        unreached = []
        for depth in sorted(set(depths.values())):
            unreached += await for_each((m for m in members if depths[m.id] == depth), refresh_one)
        return unreached

    async def halt(self, control: Control) -> list[str]:
        reached: list[Member] = []

        async def halt_member(member: Member) -> None:
            await self.hosts(member.host).halt(member.id, control)
            reached.append(member)

        # Only the switches matter here. Recording them may fail, as on a full disk.
        with suppress(sqlite3.Error):
            self._record_halt(control)
        placed = [member for member in self.below if member.stage is not ChildStage.REQUESTED]
        unreached = await for_each(placed, halt_member)
        with suppress(sqlite3.Error):
            await self.refresh([*self.own, *reached])
        return unreached

    async def resume(self) -> list[str]:
        for member in self.own + self.below:
            by_name = member.id == self.top and member.held is StopReason.PARENT
            if by_name or member.held is StopReason.CONSTITUTION:
                # Its terms go again, since a constitution is not replaced while it is changed.
                self.registry.update(member.id, held=None, terms=None)
            self.registry.update(member.id, retry_at=0)
        unreached = await self.refresh(self.own + self.below, owner_resumes=True)
        self.coordinator.core.process.nudge()
        changed = (m for m in self.own + self.below if m.held is StopReason.CONSTITUTION)
        return unreached + [f"{member.name} stays stopped: {member.held}." for member in changed]

    async def position_if_resumed(self) -> Control:
        [own] = self.own
        return self.coordinator.position_due(own if own.leaving else replace(own, held=None))

    def _record_halt(self, control: Control) -> None:
        """Record it, so that no later sync lifts it from those below."""
        for own in self.own:
            if figures := own.figures:
                halted = {"control": control.strictest(figures.control), "halted_by_owner": True}
                figures = figures.model_copy(update=halted)
                self.registry.update(own.id, figures=figures.model_dump_json())
        for member in self.below:
            self.registry.update(member.id, imposed=control.strictest(member.imposed))


def with_subtree(
    home: Home, clock: Clock, act: Callable[[Subtree], Awaitable[T]], passphrase: str | None = None
) -> T:
    """Act on an agent's subtree, on a thread of its own: the caller may be in an event loop."""
    caller = current_thread()

    async def work() -> T:
        blocked_caller.set(caller)
        root_home, top = locate(home)
        root = Core(root_home, clock)
        with closing(root.database):
            return await act(Subtree(root, top, passphrase))

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: asyncio.run(work())).result()


def stands_alone(core: Core) -> bool:
    """Say whether an agent has no registry above it, and nobody in its own."""
    return locate(core.home)[1] == ROOT and not FamilyRegistry(core).living()


async def for_each(
    members: Iterable[Member], act: Callable[[Member], Awaitable[object]]
) -> list[str]:
    """Act on all at once, and return a sentence for each that could not be reached."""

    async def attempt(member: Member) -> str | None:
        try:
            await act(member)
        except (AutomatonError, sqlite3.Error, OSError) as error:
            return f"{member.name}, on the host {member.host}: {error}"
        return None

    return [problem for problem in await asyncio.gather(*map(attempt, members)) if problem]


def refresh(core: Core) -> list[str]:
    """Sync with every descendant, and say who could not be reached."""
    if stands_alone(core):
        return []
    return with_subtree(core.home, core.clock, lambda subtree: subtree.refresh(subtree.below))


class Descendants(FamilyControl):
    def note_halt(self, core: Core, control: Control, *, by_owner: bool) -> None:
        liveness = Liveness(core)
        if by_owner and Descent.of(core):
            liveness.note_halt_by_name(control)
        liveness.forget_own_pause()

    def halt(self, home: Home, control: Control, clock: Clock | None) -> list[str]:
        if not home.private.is_dir():
            return []
        root_home, top = locate(home)
        try:
            root = Core(root_home, clock)
            with closing(root.database):
                if not FamilyRegistry(root).living():
                    return []
            return with_subtree(home, root.clock, lambda subtree: subtree.halt(control))
        except (AutomatonError, sqlite3.Error) as error:
            if top == ROOT:
                return _halt_without_registry(home, control, clock, error)
            return [f"Any below it: the register in {root_home.root} cannot be read. {error}"]

    def require_free_to_resume(self, core: Core) -> None:
        root_home, top = locate(core.home)
        if top == ROOT or core.switch.position is Control.RETIRED:
            return
        position = with_subtree(core.home, core.clock, Subtree.position_if_resumed)
        if position is not Control.ACTIVE:
            raise AutomatonError(
                f"It stays {position}, since an ancestor is or it is being cleaned up. "
                f"See `automaton children` and `automaton resume` with --home {root_home.root}."
            )

    def note_resume(self, core: Core) -> None:
        if Descent.of(core):
            liveness = Liveness(core)
            liveness.note_contact()
            liveness.note_halt_by_name(None)
            liveness.forget_own_pause()

    def resume(self, core: Core) -> list[str]:
        return [] if stands_alone(core) else with_subtree(core.home, core.clock, Subtree.resume)

    def deliver_decision(self, core: Core, descendant: str) -> None:
        """Sync with it now. If that fails, the root's process delivers the decision later."""

        async def deliver(subtree: Subtree) -> None:
            await subtree.refresh([subtree.registry.get(descendant)])

        if not stands_alone(core):
            with_subtree(core.home, core.clock, deliver)

    def identify(self, core: Core, descendant: str) -> tuple[str, Address | None]:
        member = FamilyRegistry(core).get(descendant)
        return member.name, member.address


DESCENDANTS = Descendants()


def _halt_without_registry(
    home: Home, control: Control, clock: Clock | None, error: Exception
) -> list[str]:
    unreached = []
    for child in local_children(home):
        try:
            if is_born(home_of(home, child)):
                halt_one(home_of(home, child), control, clock)
        except (AutomatonError, OSError) as problem:
            unreached.append(f"{child}: {problem}")
    remote = (f"{child}: the register cannot be read. {error}" for child in remote_children(home))
    return [*unreached, *remote]


@BEFORE_NETWORK_CHANGE
def require_no_family(core: Core) -> None:
    if Descent.of(core) or FamilyRegistry(core).living():
        raise AutomatonError("A family lives on one network. Clean up the children first.")
