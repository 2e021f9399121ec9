"""Decides when each descendant is due, and has the lifecycle advance it then."""

import asyncio
from contextlib import suppress

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.switch import Control
from automaton.features.children.coordinator import RootCoordinator
from automaton.features.children.hosts import BusyError, Hosts, member_lock
from automaton.features.children.lifecycle import Lifecycle
from automaton.features.children.protocol import ROOT, ChildStage
from automaton.features.children.registry import Member
from automaton.features.children.sync import ChildSync

_SOON_SECONDS = 0.5
# A slower host goes on in the background, so that it holds up nobody else's messages.
_ROUND_SECONDS = 5


class FamilyReconciler:
    """Works on the root's `core`, for all below `by`: a local descendant does its own part."""

    def __init__(self, core: Core, hosts: Hosts, *, by: str = ROOT) -> None:
        self._core = core
        self._by = by
        self._hosts = hosts
        self.coordinator = RootCoordinator(core)
        self.registry = self.coordinator.registry
        self.sync = ChildSync(self.coordinator, hosts, by=by)
        self.running: dict[str, asyncio.Task[None]] = {}
        self.lifecycle = Lifecycle(self.coordinator, hosts, self.sync)

    async def poll(self) -> float | None:
        """Do what is due for everyone below. Return when more will be."""
        for member in self._members():
            if member.id not in self.running and self._due_at(member) <= self._core.clock.now():
                self.running[member.id] = asyncio.create_task(self._advance(member))
        if self.running:
            await asyncio.wait(self.running.values(), timeout=_ROUND_SECONDS)
        for member_id in [each for each, task in self.running.items() if task.done()]:
            self.running.pop(member_id).result()
        soonest = self._core.clock.now() + _SOON_SECONDS
        return min((max(self._due_at(m), soonest) for m in self._members()), default=None)

    async def aclose(self) -> None:
        for task in self.running.values():
            task.cancel()
        await asyncio.gather(*self.running.values(), return_exceptions=True)
        self.running.clear()

    async def refresh(self, member: Member, *, owner_resumes: bool = False) -> None:
        """Sync with it now, and start nothing."""
        if member.address and member.stage is not ChildStage.CLEANED_UP:
            async with member_lock(self._core.home, member.id):
                if self.registry.get(member.id).stage is not ChildStage.CLEANED_UP:
                    report = await self.sync.run(member.id, owner_resumes=owner_resumes)
                    self.lifecycle.observe(member.id, report)

    def _members(self) -> list[Member]:
        members = self.registry.living(self._by)
        if self._by == ROOT:
            return members
        # It keeps to its own host, and leaves the routine syncs to the root.
        own = self.registry.get(self._by)
        return [
            member for member in members if member.host == own.host and self._needs_a_step(member)
        ]

    def _needs_a_step(self, member: Member) -> bool:
        if member.leaving:
            ended = member.stage in (ChildStage.STOPPED, ChildStage.FAILED)
            return not (ended and self.registry.living(member.id))
        if member.stage.being_born:
            return self.coordinator.position_due(member) is Control.ACTIVE
        stopped = member.stage is ChildStage.STOPPED
        to_start = stopped and member.figures and not member.figures.control.ends_process
        return (
            bool(to_start)
            or member.stage is ChildStage.STARTING
            or self.sync.has_updates_for(member)
        )

    def _due_at(self, member: Member) -> float:
        now = self._core.clock.now()
        if member.retry_at > now:
            return member.retry_at
        try:
            if self._needs_a_step(member):
                return now
            if member.leaving or member.stage.being_born:
                return now + MINUTE
            return min(member.visited_at, now) + self._hosts(member.host).sync_seconds
        except AutomatonError:
            return now  # The attempt records what is wrong.

    async def _advance(self, member: Member) -> None:
        with suppress(BusyError):
            async with member_lock(self._core.home, member.id, seconds=0):
                await self.lifecycle.advance(member.id)
