"""The owner's hand on an agent's descendants. It works while any of them is down."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.features.children.hosts import ever_attended, for_each, is_born
from automaton.features.children.liveness import Liveness
from automaton.features.children.local_host import home_of, local_children, root_of
from automaton.features.children.messages import ROOT
from automaton.features.children.protocol import Descent
from automaton.features.children.registry import FamilyRegistry, Member, StopReason
from automaton.features.children.stages import ChildStage
from automaton.runtime.control import halt_one
from automaton.runtime.hooks import BEFORE_NETWORK_CHANGE, FamilyControl

if TYPE_CHECKING:
    from automaton.features.children.reconciler import FamilyReconciler


T = TypeVar("T")


@dataclass(frozen=True)
class Reach:
    """A family as one of its agents sees it."""

    rounds: "FamilyReconciler"
    below: str

    @property
    def register(self) -> FamilyRegistry:
        return self.rounds.head.register

    @property
    def members(self) -> list[Member]:
        return self.register.living(self.below)

    @property
    def own(self) -> list[Member]:
        """The agent itself, unless it is the root."""
        return [] if self.below == ROOT else [self.register.get(self.below)]

    def note_halt(self, control: Control) -> None:
        """From here on, no visit lifts it from those below."""
        for own in self.own:
            if figures := own.figures:
                halted = {"control": control.strictest(figures.control), "halted_by_owner": True}
                figures = figures.model_copy(update=halted)
                self.register.note(own.id, figures=figures.model_dump_json())
        for member in self.members:
            self.register.note(member.id, imposed=control.strictest(member.imposed))

    async def visit(self, members: list[Member], *, owner_resumes: bool = False) -> list[str]:
        """By generation, since a member's switch follows its parent's."""
        depths = {member.id: len(self.register.ancestors(member.id)) for member in members}
        unreached = []
        for depth in sorted(set(depths.values())):
            generation = [member for member in members if depths[member.id] == depth]
            unreached += await for_each(
                generation, partial(self.rounds.look_in_on, owner_resumes=owner_resumes)
            )
        return unreached


def deliver_decision(core: Core, descendant: str) -> None:
    """So that it does not wait for the root's process. If this fails, that delivers it."""

    async def deliver(reach: Reach) -> None:
        await reach.visit([reach.register.get(descendant)])

    within(core, deliver, None)


def halt(home: Home, control: Control, clock: Clock | None) -> list[str]:
    async def halt_all(reach: Reach) -> list[str]:
        # Only the switches matter here. Recording them may fail, as on a full disk.
        with suppress(sqlite3.Error):
            reach.note_halt(control)
        placed = [member for member in reach.members if member.stage is not ChildStage.REQUESTED]
        reached: list[Member] = []

        async def halt_member(member: Member) -> None:
            host = reach.rounds.hosts(member.host)
            if control.ends_process:
                await host.stop(member.id, for_good=control is Control.RETIRED)
            else:
                await host.pause(member.id)
            reached.append(member)

        unreached = await for_each(placed, halt_member)
        with suppress(sqlite3.Error):
            await reach.visit([*reach.own, *reached])
        return unreached

    if not home.private.is_dir():
        return []
    root, below = locate(home)
    try:
        core = Core(root, clock)
        with closing(core.database):
            return (
                _reaching(root, below, core.clock, halt_all)
                if FamilyRegistry(core).living()
                else []
            )
    except (AutomatonError, sqlite3.Error) as error:
        if below == ROOT:
            return _halt_without_register(home, control, clock, error)
        return [f"Any below it: the register in {root.root} cannot be read. {error}"]


def require_free_to_resume(core: Core) -> None:
    """A descendant goes no further than its ancestors."""

    async def due(reach: Reach) -> Control:
        [own] = reach.own
        return reach.rounds.head.position_due(own if own.leaving else replace(own, held=None))

    root, below = locate(core.home)
    if below == ROOT or core.switch.position is Control.RETIRED:
        return
    if (position := _reaching(root, below, core.clock, due)) is not Control.ACTIVE:
        raise AutomatonError(
            f"It stays {position}, since an ancestor is or it is being cleaned up. "
            f"See `automaton children` and `automaton resume` with --home {root.root}."
        )


def resume(core: Core) -> list[str]:
    async def resume_all(reach: Reach) -> list[str]:
        for member in (*reach.own, *reach.members):
            by_name = member.id == reach.below and member.held is StopReason.PARENT
            if by_name or member.held is StopReason.CONSTITUTION:
                # Its terms go again, since a constitution is not replaced while it is changed.
                reach.register.note(member.id, held=None, terms=None)
            reach.register.note(member.id, retry_at=0)
        unreached = await reach.visit([*reach.own, *reach.members], owner_resumes=True)
        reach.rounds.head.core.process.nudge()
        changed = (m for m in (*reach.own, *reach.members) if m.held is StopReason.CONSTITUTION)
        return unreached + [f"{member.name} stays stopped: {member.held}." for member in changed]

    return within(core, resume_all, [])


def within(
    core: Core,
    act: Callable[[Reach], Awaitable[T]],
    otherwise: T,
    *,
    passphrase: str | None = None,
    even_if_childless: bool = False,
) -> T:
    home, below = locate(core.home)
    if below == ROOT and not even_if_childless and not FamilyRegistry(core).living():
        return otherwise
    return _reaching(home, below, core.clock, act, passphrase)


def locate(home: Home) -> tuple[Home, str]:
    """The home with the register. A child on another host has none, and stands alone."""
    root = root_of(home)
    return (root, home.root.name) if root else (home, ROOT)


def _reaching(
    home: Home,
    below: str,
    clock: Clock,
    act: Callable[[Reach], Awaitable[T]],
    passphrase: str | None = None,
) -> T:
    """On a thread and a connection of its own, since the caller may be in an event loop."""
    # Only a family needs these, and a stop should not wait for them to load.
    from automaton.features.children.host_choice import hosts_of
    from automaton.features.children.reconciler import FamilyReconciler

    async def work() -> T:
        root = Core(home, clock)
        with closing(root.database):
            return await act(Reach(FamilyReconciler(root, hosts_of(root, passphrase)), below))

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: asyncio.run(work())).result()


def _halt_without_register(
    home: Home, control: Control, clock: Clock | None, error: Exception
) -> list[str]:
    unreached, local = [], local_children(home)
    for child in local:
        try:
            if is_born(home_of(home, child)):
                halt_one(home_of(home, child), control, clock)
        except (AutomatonError, OSError) as problem:
            unreached.append(f"{child}: {problem}")
    elsewhere = (child for child in ever_attended(home) if child not in local)
    return unreached + [f"{child}: the register cannot be read. {error}" for child in elsewhere]


class Descendants:
    """Carries the owner's switch and decisions to an agent's descendants, for the kernel."""

    halt = staticmethod(halt)
    require_free_to_resume = staticmethod(require_free_to_resume)
    resume = staticmethod(resume)
    deliver_decision = staticmethod(deliver_decision)

    def note_halt(self, core: Core, control: Control, *, by_owner: bool) -> None:
        if by_owner and Descent.of(core):
            Liveness(core).note_halt_by_name(control)
        Liveness(core).hand_switch_back()

    def note_resume(self, core: Core) -> None:
        if Descent.of(core):
            liveness = Liveness(core)
            liveness.hear()
            liveness.note_halt_by_name(None)
            liveness.hand_switch_back()

    def identify(self, core: Core, descendant: str) -> tuple[str, Address | None]:
        member = FamilyRegistry(core).get(descendant)
        return member.name, member.address


DESCENDANTS: FamilyControl = Descendants()


@BEFORE_NETWORK_CHANGE
def require_no_family(core: Core) -> None:
    if Descent.of(core) or FamilyRegistry(core).living():
        raise AutomatonError("A family lives on one network. Clean up the children first.")
