"""Takes a descendant one step after another towards where it should be: born, running or gone.

Each step is done before it is recorded and is safe to repeat, so a crash only delays it.
"""

import logging

from automaton.agent.constitution import digest
from automaton.core.approvals import Approvals
from automaton.core.clock import MINUTE, backoff
from automaton.core.errors import AutomatonError, explain
from automaton.core.notices import NoticeKind
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.features.children.coordinator import RootCoordinator
from automaton.features.children.hosts import LOCAL, Hosts, error_log_of, member_lock
from automaton.features.children.protocol import (
    ROOT,
    Birth,
    ChildStage,
    Descent,
    Payout,
    ReturnFunds,
    RpcRequest,
    SyncReport,
)
from automaton.features.children.registry import Member
from automaton.features.children.sync import ChildSync
from automaton.money.keys import Keyring
from automaton.money.payments import Payments

log = logging.getLogger(__name__)

_MOST_ATTEMPTS = 3
_START_SECONDS = MINUTE
_FUNDING_MINUTES = 60


class Lifecycle:
    """Takes the steps of a birth, and keeps a child running."""

    def __init__(self, coordinator: RootCoordinator, hosts: Hosts, sync: ChildSync) -> None:
        self._coordinator = coordinator
        self._core = coordinator.core
        self._registry = coordinator.registry
        self._hosts = hosts
        self._sync = sync
        self.teardown = Teardown(coordinator, hosts, sync)

    async def advance(self, member_id: str) -> None:
        """Take every step that needs no wait. Hold the member's lock."""
        stage = self._registry.get(member_id).stage
        try:
            for _ in ChildStage:
                before = self._registry.get(member_id)
                await self._step(before)
                after = self._registry.get(member_id)
                if (after.stage, after.held) == (before.stage, before.held):
                    break
        except Exception as error:
            # Whatever goes wrong with one member, the process that runs this lives on.
            self._count_failure(self._registry.get(member_id), explain(error))
            self._back_off(self._registry.get(member_id))
        if self._registry.get(member_id).stage is not stage:
            self._core.process.nudge()  # The root's inbox may have news of it.

    def observe(self, member_id: str, report: SyncReport) -> None:
        """Move it to the stage that a sync found it in."""
        member, control = self._registry.get(member_id), report.figures.control
        if member.stage.being_born or member.stage is ChildStage.FAILED:
            return
        if control.ends_process and not report.running:
            if member.stage is not ChildStage.STOPPED:
                self._move(member, ChildStage.STOPPED, member.held or "by the owner")
            if control is Control.RETIRED:
                self._coordinator.mark_for_clean_up(member, "the owner retired it")
        elif report.answering and member.stage in (ChildStage.STARTING, ChildStage.UNHEALTHY):
            self._mark_healthy(member)
        elif not report.answering and member.stage is ChildStage.HEALTHY:
            problem = "It does not answer." if report.running else "Its process has ended."
            self._registry.move(member.id, ChildStage.UNHEALTHY, problem)
            self._registry.update(member.id, problem=problem)

    async def _step(self, member: Member) -> None:
        if member.stage is ChildStage.CLEANED_UP:
            return
        if member.leaving:
            await self.teardown.clean_up(member.id)
            return
        if member.stage.being_born:
            if self._coordinator.position_due(member) is Control.ACTIVE:
                await self._birth_step(member)
            return
        report = await self._sync.run(member.id)
        if report.running and report.figures.control.ends_process:
            await self._hosts(member.host).halt(member.id, Control.STOPPED)
            report = await self._sync.run(member.id)
        self.observe(member.id, report)
        if not report.figures.control.ends_process:
            await self._keep_running(self._registry.get(member.id), running=report.running)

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
                await self._sync.run(member.id)
                await self._start(self._registry.get(member.id))

    def _birth_of(self, member: Member) -> Birth:
        ancestors = self._registry.ancestors(member.id)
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
            terms=self._sync.terms_for(member),
        )

    async def _verify(self, member: Member) -> None:
        if (proof := await self._hosts(member.host).challenge(member.id)) is None:
            return self._fail(member, "It could not prove that it holds its wallet's key.")
        if proof.constitution != digest(self._sync.terms_for(member).constitution):
            return self._fail(member, "Its constitution is not the family's.")
        with self._core.database.transaction():
            self._registry.update(member.id, address=proof.address, constitution=proof.constitution)
            self._move(member, ChildStage.WALLET_VERIFIED, proof.address)
            self._coordinator.update_relatives()
            if member.parent != ROOT:
                self._registry.update(member.parent, visited_at=0)

    def _await_funding(self, member_id: str) -> None:
        """Count a minute that its parent has not paid in. Paused minutes do not count."""
        with self._core.database.transaction():
            if (member := self._registry.get(member_id)).stage is not ChildStage.WALLET_VERIFIED:
                return None
            if member.failures >= _FUNDING_MINUTES:
                return self._fail(member, "Its parent did not fund it within an hour.")
            retry_at = self._core.clock.now() + MINUTE
            self._registry.update(member.id, failures=member.failures + 1, retry_at=retry_at)

    async def _keep_running(self, member: Member, *, running: bool) -> None:
        now = self._core.clock.now()
        match member.stage:
            case ChildStage.STARTING if now < member.since + _START_SECONDS * (member.failures + 1):
                # The longer it takes, the less often it is asked.
                return self._registry.update(member.id, retry_at=now + (now - member.since) / 4)
            case ChildStage.STARTING:
                self._count_failure(member, f"It did not start.{self._where_to_look(member)}")
            case ChildStage.HEALTHY:
                return None
            case ChildStage.UNHEALTHY if running:
                return self._count_failure(member, "It does not answer.")
            case ChildStage.UNHEALTHY:
                self._count_failure(member, f"Its process has ended.{self._where_to_look(member)}")
                self._back_off(self._registry.get(member.id))
        await self._start(self._registry.get(member.id))

    def _where_to_look(self, member: Member) -> str:
        return f" See {error_log_of(self._core.home, member.id)}." if member.host == LOCAL else ""

    async def _start(self, member: Member) -> None:
        """Start its process. Its switch is set by now, so a stop that comes meanwhile holds."""
        if self._coordinator.position_due(member).ends_process:
            return
        await self._hosts(member.host).start(member.id)
        if member.stage in (ChildStage.FUNDED, ChildStage.STOPPED):
            self._move(member, ChildStage.STARTING)

    def _move(self, member: Member, stage: ChildStage, reason: str = "") -> None:
        with self._core.database.transaction():
            # It may have been given up while its host was at work.
            if self._registry.get(member.id).stage is member.stage:
                self._registry.move(member.id, stage, reason)
                self._registry.update(member.id, failures=0, retry_at=0, problem=None)

    def _mark_healthy(self, member: Member) -> None:
        with self._core.database.transaction():
            if not self._registry.has_been(member.id, ChildStage.HEALTHY):
                self._coordinator.tell_parent(member, f"is born and healthy, at {member.address}.")
                self._core.notices.tell(NoticeKind.FAMILY, f"The child {member.name} was born.")
            self._move(member, ChildStage.HEALTHY, "it answered")
            self._core.notices.clear(f"child:{member.id}")

    def _count_failure(self, member: Member, problem: str) -> None:
        log.warning("child %s: %s", member.name, problem)
        with self._core.database.transaction():
            self._registry.update(member.id, failures=member.failures + 1, problem=problem)
            if member.stage is ChildStage.HEALTHY:
                self._registry.move(member.id, ChildStage.UNHEALTHY, problem)
            if member.failures + 1 < _MOST_ATTEMPTS:
                return
            kept = member.leaving or member.stage is ChildStage.STOPPED
            if kept or self._registry.has_been(member.id, ChildStage.HEALTHY):
                state = "cannot be cleaned up" if member.leaving else "is unhealthy"
                text = f"The child {member.name} {state}, on the host {member.host}. {problem}"
                self._core.notices.tell(NoticeKind.FAULT, text, dedupe_key=f"child:{member.id}")
                if member.stage is ChildStage.STARTING and not member.leaving:
                    self._registry.move(member.id, ChildStage.UNHEALTHY, problem)
            else:
                self._fail(member, problem)

    def _back_off(self, member: Member) -> None:
        if member.failures:
            seconds = backoff(member.failures, first=5, longest=5 * MINUTE, factor=3)
            self._registry.update(member.id, retry_at=self._core.clock.now() + seconds)

    def _fail(self, member: Member, problem: str) -> None:
        """Roll back one that never lived: whatever it was given returns."""
        with self._core.database.transaction():
            if self._registry.get(member.id).stage is ChildStage.STARTING:
                self._registry.move(member.id, ChildStage.FAILED, problem)
            self._registry.update(member.id, problem=problem)
            self._coordinator.mark_for_clean_up(self._registry.get(member.id), problem)
            text = f"The child {member.name} could not be born. {problem}"
            self._core.notices.tell(NoticeKind.FAULT, text)


class Teardown:
    """Ends a descendant and sends its money back. Only then is its place given up."""

    def __init__(self, coordinator: RootCoordinator, hosts: Hosts, sync: ChildSync) -> None:
        self._coordinator = coordinator
        self._core = coordinator.core
        self._registry = coordinator.registry
        self._hosts = hosts
        self._sync = sync

    async def clean_up(self, member_id: str) -> Payout | None:
        """Clean it up, or only stop it while it has children. Hold the member's lock."""
        member = self._registry.get(member_id)
        if member.stage is ChildStage.CLEANED_UP:
            return None
        assert member.leaving
        host, payout = self._hosts(member.host), None
        in_doubt = member.birth_in_doubt and not member.address and not host.keeps_keys
        if in_doubt and (proof := await host.challenge(member.id)):
            self._registry.update(member.id, address=proof.address, constitution=proof.constitution)
            self._coordinator.update_relatives()
            member = self._registry.get(member.id)
        # Until its wallet was verified nobody was told its address, so it can hold nothing.
        if member.address:
            await host.halt(member.id, Control.STOPPED)
        if member.stage not in (ChildStage.STOPPED, ChildStage.FAILED):
            self._registry.move(member.id, ChildStage.STOPPED, "to be cleaned up")
        if self._registry.living(member.id):
            return None
        if member.address:
            payout = await self._empty(member)
        if payout and payout.gas_left and not host.keeps_keys:
            raise AutomatonError("Its key still holds ETH. Export the key, and take that out.")
        await host.remove(member.id)
        with self._core.database.transaction():
            self._coordinator.return_undelivered(member)
            self._registry.move(member.id, ChildStage.CLEANED_UP, (payout and payout.receipt) or "")
            self._core.notices.clear(f"child:{member.id}")
            Approvals(self._core).mirror(member.id, member.name, [])
            self._tell_parent(member, payout)
            self._coordinator.update_relatives()
        return payout

    async def _empty(self, member: Member) -> Payout:
        try:
            await self._await_last_funding(member)
        except AutomatonError as error:
            if member.payee is None:
                raise
            # The owner's money does not wait for a parent that may never answer.
            sent = Usd((await self._return_money(member)).micros)
            raise AutomatonError(
                f"It sent {sent}, and stays in case more is on its way from its parent. {error}"
            ) from None
        return await self._return_money(member)

    async def _return_money(self, member: Member) -> Payout:
        owner = member.payee
        host, heir = self._hosts(member.host), self._coordinator.heir_of(member)
        await self._sync.run(member.id)
        request = ReturnFunds(heir=heir.id if heir else ROOT, with_debt=owner is None)
        await host.ask(member.id, RpcRequest(ask=request))
        await self._sync.run(member.id)
        if heir and owner is None:
            # It must know of the debt before the USDC comes.
            async with member_lock(self._core.home, heir.id):
                await self._sync.run(heir.id)
        heirs_address = heir.address if heir else Keyring(self._core).addresses()[member.network]
        to = None if member.network == "none" else owner or heirs_address
        payout = await host.withdraw(member.id, to, last=True)
        await self._sync.run(member.id)
        return payout

    async def _await_last_funding(self, member: Member) -> None:
        """Tell its parent not to fund it, and raise while a payment to it is on its way."""
        core = self._core
        if member.parent == ROOT:
            payments = Payments(core.database, core.clock).open(member.network)
            paying = [payment.authorization.payee for payment in payments]
        else:
            async with member_lock(core.home, member.parent):
                report = await self._sync.run(member.parent)
                if member.address in report.paying:
                    report = await self._sync.run(member.parent, read_chain=True)
            paying = report.paying
        if member.address in paying:
            raise AutomatonError("A payment to it has no known outcome yet.")

    def _tell_parent(self, member: Member, payout: Payout | None) -> None:
        usdc = f", with {Usd(payout.micros)} of USDC" if payout and payout.micros else ""
        text = f"is cleaned up, and what it had left has been returned{usdc}."
        if not self._registry.has_been(member.id, ChildStage.HEALTHY):
            steps = self._registry.history(member.id)
            reason = next((step.reason for step in steps if step.stage is ChildStage.FAILED), "")
            text = f"was not born, and any money has been returned. {reason}"
        self._registry.update(member.id, problem=None)
        self._coordinator.tell_parent(member, text)
