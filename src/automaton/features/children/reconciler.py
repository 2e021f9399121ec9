"""The root's round of its family."""

import asyncio
from contextlib import suppress

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.switch import Control
from automaton.features.children.coordinator import RootCoordinator
from automaton.features.children.hosts import BusyError, Hosts, attending
from automaton.features.children.lifecycle import Lifecycle
from automaton.features.children.messages import ROOT
from automaton.features.children.registry import Member
from automaton.features.children.stages import ChildStage
from automaton.features.children.sync import ChildSync

_SOON_SECONDS = 0.5
# A slower host goes on in the background, so that it holds up nobody else's letters.
_ROUND_SECONDS = 5


class FamilyReconciler:
    """`core` is the root's. `by` makes the round: a local descendant makes its own part of it."""

    def __init__(self, core: Core, hosts: Hosts, *, by: str = ROOT) -> None:
        self._core = core
        self._by = by
        self.hosts = hosts
        self.head = RootCoordinator(core)
        self.visits = ChildSync(self.head, hosts, by=by)
        self.under_way: dict[str, asyncio.Task[None]] = {}
        self._lifecycle = Lifecycle(self.head, hosts, self.visits)

    async def poll(self) -> float | None:
        """Do what is due for everyone below. Returns when more will be."""
        self.head.sort_post()
        for member in self._charges():
            if member.id not in self.under_way and self._due_at(member) <= self._core.clock.now():
                self.under_way[member.id] = asyncio.create_task(self._advance(member))
        if self.under_way:
            await asyncio.wait(self.under_way.values(), timeout=_ROUND_SECONDS)
        for member_id in [each for each, task in self.under_way.items() if task.done()]:
            self.under_way.pop(member_id).result()
        soonest = self._core.clock.now() + _SOON_SECONDS
        return min((max(self._due_at(m), soonest) for m in self._charges()), default=None)

    async def aclose(self) -> None:
        for task in self.under_way.values():
            task.cancel()
        await asyncio.gather(*self.under_way.values(), return_exceptions=True)
        self.under_way.clear()

    async def look_in_on(self, member: Member, *, owner_resumes: bool = False) -> None:
        """A visit that starts nothing."""
        if member.address and member.stage is not ChildStage.CLEANED_UP:
            async with attending(self._core.home, member.id):
                if self.head.register.get(member.id).stage is not ChildStage.CLEANED_UP:
                    report = await self.visits.pay(member.id, owner_resumes=owner_resumes)
                    self._lifecycle.observe(member.id, report)

    def _charges(self) -> list[Member]:
        members = self.head.register.living(self._by)
        if self._by == ROOT:
            return members
        # It keeps to its own host, and leaves the routine visits to the root.
        own = self.head.register.get(self._by)
        return [
            member for member in members if member.host == own.host and self._in_transit(member)
        ]

    def _in_transit(self, member: Member) -> bool:
        if member.leaving:
            ended = member.stage in (ChildStage.STOPPED, ChildStage.FAILED)
            return not (ended and self.head.register.living(member.id))
        if member.stage.being_born:
            return self.head.position_due(member) is Control.ACTIVE
        stopped = member.stage is ChildStage.STOPPED
        to_start = stopped and member.figures and not member.figures.control.ends_process
        return (
            bool(to_start)
            or member.stage is ChildStage.STARTING
            or self.visits.has_something_for(member)
        )

    def _due_at(self, member: Member) -> float:
        now = self._core.clock.now()
        if member.retry_at > now:
            return member.retry_at
        try:
            if self._in_transit(member):
                return now
            if member.leaving or member.stage.being_born:
                return now + MINUTE
            return min(member.visited_at, now) + self.hosts(member.host).visit_seconds
        except AutomatonError:
            return now  # The attempt records what is wrong.

    async def _advance(self, member: Member) -> None:
        with suppress(BusyError):
            async with attending(self._core.home, member.id, patience=0):
                await self._lifecycle.advance(member.id)
