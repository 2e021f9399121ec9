"""Takes a descendant one step after another towards where it should be.

Each step is done before it is recorded and is safe to repeat, so a crash only delays it.
"""

import logging

from automaton.agent.constitution import digest
from automaton.core.clock import MINUTE, backoff
from automaton.core.errors import explain
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control
from automaton.features.children.coordinator import RootCoordinator
from automaton.features.children.hosts import Hosts
from automaton.features.children.local_host import LOCAL, error_log_of
from automaton.features.children.messages import ROOT
from automaton.features.children.protocol import Birth, Descent, RpcRequest, SyncReport
from automaton.features.children.registry import Member
from automaton.features.children.stages import ChildStage
from automaton.features.children.sync import ChildSync
from automaton.features.children.teardown import Teardown
from automaton.money.keys import Keyring

log = logging.getLogger(__name__)

_MOST_ATTEMPTS = 3
_START_SECONDS = MINUTE
_FUNDING_MINUTES = 60


class Lifecycle:
    def __init__(self, head: RootCoordinator, hosts: Hosts, visits: ChildSync) -> None:
        self._head = head
        self._core = head.core
        self._register = head.register
        self._hosts = hosts
        self._visits = visits

    async def advance(self, member_id: str) -> None:
        """Hold the member's lock."""
        try:
            for _ in ChildStage:
                before = self._register.get(member_id)
                await self._step(before)
                after = self._register.get(member_id)
                if (after.stage, after.held) == (before.stage, before.held):
                    break
        except Exception as error:
            # Whatever goes wrong with one member, the process that tends it lives on.
            self._set_back(self._register.get(member_id), explain(error))
            self._wait(self._register.get(member_id))
        self._head.sort_post()

    def observe(self, member_id: str, report: SyncReport) -> None:
        """Record what a visit found."""
        member, control = self._register.get(member_id), report.figures.control
        if member.stage.being_born or member.stage is ChildStage.FAILED:
            return
        if control.ends_process and not report.running:
            if member.stage is not ChildStage.STOPPED:
                self._move(member, ChildStage.STOPPED, member.held or "by the owner")
            if control is Control.RETIRED:
                self._head.send_off(member, "the owner retired it")
        elif report.answering and member.stage in (ChildStage.STARTING, ChildStage.UNHEALTHY):
            self._recover(member)
        elif not report.answering and member.stage is ChildStage.HEALTHY:
            problem = "It does not answer." if report.running else "Its process has ended."
            self._register.move(member.id, ChildStage.UNHEALTHY, problem)
            self._register.note(member.id, problem=problem)

    async def _step(self, member: Member) -> None:
        if member.stage is ChildStage.CLEANED_UP:
            return
        if member.leaving:
            await Teardown(self._head, self._hosts, self._visits).wind_up(member.id)
            return
        if member.stage.being_born:
            if self._head.position_due(member) is Control.ACTIVE:
                await self._birth_step(member)
            return
        report = await self._visits.pay(member.id)
        if report.running and report.figures.control.ends_process:
            await self._hosts(member.host).stop(member.id, for_good=False)
            report = await self._visits.pay(member.id)
        self.observe(member.id, report)
        if not report.figures.control.ends_process:
            await self._keep_running(self._register.get(member.id), running=report.running)

    async def _birth_step(self, member: Member) -> None:
        host = self._hosts(member.host)
        match member.stage:
            case ChildStage.REQUESTED:
                await host.prepare(member.id)
                self._move(member, ChildStage.SANDBOX_CREATED)
            case ChildStage.SANDBOX_CREATED:
                await host.ask(member.id, RpcRequest(ask=self._birth_of(member)))
                self._move(member, ChildStage.RUNTIME_READY)
            case ChildStage.RUNTIME_READY:
                await self._verify(member)
            case ChildStage.WALLET_VERIFIED:
                self._await_funding(member.id)
            case ChildStage.FUNDED:
                await self._visits.pay(member.id)
                await self._start(self._register.get(member.id))

    def _birth_of(self, member: Member) -> Birth:
        ancestors = self._register.ancestors(member.id)
        own_address = Keyring(self._core).addresses()[member.network]
        descent = Descent(
            id=member.id,
            parent=member.parent,
            parent_name=ancestors[0].name if ancestors else self._core.settings.name,
            parent_address=(ancestors and ancestors[0].address) or own_address,
            depth=len(ancestors) + 1,
        )
        return Birth(
            descent=descent,
            name=member.name,
            genesis=member.genesis,
            network=member.network,
            terms=self._visits.terms_for(member),
        )

    async def _verify(self, member: Member) -> None:
        if (proof := await self._hosts(member.host).challenge(member.id)) is None:
            return self._fail(member, "It could not prove that it holds its wallet's key.")
        if proof.constitution != digest(self._visits.terms_for(member).constitution):
            return self._fail(member, "Its constitution is not the family's.")
        with self._core.database.transaction():
            self._register.note(member.id, address=proof.address, constitution=proof.constitution)
            self._move(member, ChildStage.WALLET_VERIFIED, proof.address)
            self._head.kin.tell_treasury()
            if member.parent != ROOT:
                self._register.note(member.parent, visited_at=0)

    def _await_funding(self, member_id: str) -> None:
        """Its parent's gate sends the money, and then says so. Paused minutes do not count."""
        with self._core.database.transaction():
            if (member := self._register.get(member_id)).stage is not ChildStage.WALLET_VERIFIED:
                return None
            if member.failures >= _FUNDING_MINUTES:
                return self._fail(member, "Its parent did not fund it within an hour.")
            retry_at = self._core.clock.now() + MINUTE
            self._register.note(member.id, failures=member.failures + 1, retry_at=retry_at)

    async def _keep_running(self, member: Member, *, running: bool) -> None:
        now = self._core.clock.now()
        match member.stage:
            case ChildStage.STARTING if now < member.since + _START_SECONDS * (member.failures + 1):
                # The longer it takes, the less often it is asked.
                return self._register.note(member.id, retry_at=now + (now - member.since) / 4)
            case ChildStage.STARTING:
                self._set_back(member, f"It did not start.{self._where_to_look(member)}")
            case ChildStage.HEALTHY:
                return None
            case ChildStage.UNHEALTHY if running:
                return self._set_back(member, "It does not answer.")
            case ChildStage.UNHEALTHY:
                self._set_back(member, f"Its process has ended.{self._where_to_look(member)}")
                self._wait(self._register.get(member.id))
        await self._start(self._register.get(member.id))

    def _where_to_look(self, member: Member) -> str:
        return f" See {error_log_of(self._core.home, member.id)}." if member.host == LOCAL else ""

    async def _start(self, member: Member) -> None:
        """Its own switch is set by now, so a stop that comes meanwhile keeps it from running."""
        if self._head.position_due(member).ends_process:
            return
        await self._hosts(member.host).start(member.id)
        if member.stage in (ChildStage.FUNDED, ChildStage.STOPPED):
            self._move(member, ChildStage.STARTING)

    def _move(self, member: Member, stage: ChildStage, reason: str = "") -> None:
        with self._core.database.transaction():
            # It may have been given up while its host was at work.
            if self._register.get(member.id).stage is member.stage:
                self._register.move(member.id, stage, reason)
                self._register.note(member.id, failures=0, retry_at=0, problem=None)

    def _recover(self, member: Member) -> None:
        with self._core.database.transaction():
            if not self._register.has_been(member.id, ChildStage.HEALTHY):
                self._head.tell_parent(member, f"is born and healthy, at {member.address}.")
                self._core.notices.tell(NoticeKind.FAMILY, f"The child {member.name} was born.")
            self._move(member, ChildStage.HEALTHY, "it answered")
            self._core.notices.clear(f"child:{member.id}")

    def _set_back(self, member: Member, problem: str) -> None:
        log.warning("child %s: %s", member.name, problem)
        with self._core.database.transaction():
            self._register.note(member.id, failures=member.failures + 1, problem=problem)
            if member.stage is ChildStage.HEALTHY:
                self._register.move(member.id, ChildStage.UNHEALTHY, problem)
            if member.failures + 1 < _MOST_ATTEMPTS:
                return
            kept = member.leaving or member.stage is ChildStage.STOPPED
            if kept or self._register.has_been(member.id, ChildStage.HEALTHY):
                state = "cannot be cleaned up" if member.leaving else "is unhealthy"
                text = f"The child {member.name} {state}, on the host {member.host}. {problem}"
                self._core.notices.tell(NoticeKind.FAULT, text, dedupe_key=f"child:{member.id}")
                if member.stage is ChildStage.STARTING and not member.leaving:
                    self._register.move(member.id, ChildStage.UNHEALTHY, problem)
            else:
                self._fail(member, problem)

    def _wait(self, member: Member) -> None:
        if member.failures:
            seconds = backoff(member.failures, first=5, longest=5 * MINUTE, factor=3)
            self._register.note(member.id, retry_at=self._core.clock.now() + seconds)

    def _fail(self, member: Member, problem: str) -> None:
        """One that never lived is rolled back: whatever it was given returns."""
        with self._core.database.transaction():
            if self._register.get(member.id).stage is ChildStage.STARTING:
                self._register.move(member.id, ChildStage.FAILED, problem)
            self._register.note(member.id, problem=problem)
            self._head.send_off(self._register.get(member.id), problem)
            text = f"The child {member.name} could not be born. {problem}"
            self._core.notices.tell(NoticeKind.FAULT, text)
