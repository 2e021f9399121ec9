"""Cleaning up: a descendant ends, its money goes back, and only then is its place given up."""

from automaton.core.approvals import Approvals
from automaton.core.errors import AutomatonError
from automaton.core.usd import Usd
from automaton.features.children.coordinator import RootCoordinator
from automaton.features.children.hosts import Hosts, attending
from automaton.features.children.messages import ROOT
from automaton.features.children.protocol import Payout, ReturnFunds, RpcRequest
from automaton.features.children.registry import Member
from automaton.features.children.stages import ChildStage
from automaton.features.children.sync import ChildSync
from automaton.money.keys import Keyring
from automaton.money.payments import Payments


class Teardown:
    def __init__(self, head: RootCoordinator, hosts: Hosts, visits: ChildSync) -> None:
        self._head = head
        self._core = head.core
        self._register = head.register
        self._hosts = hosts
        self._visits = visits

    async def wind_up(self, member_id: str) -> Payout | None:
        """It only stops while it has children of its own. Hold the member's lock."""
        member = self._register.get(member_id)
        if member.stage is ChildStage.CLEANED_UP:
            return None
        assert member.leaving
        host, payout = self._hosts(member.host), None
        in_doubt = self._register.birth_in_doubt(member) and not host.keeps_keys
        if in_doubt and (proof := await host.challenge(member.id)):
            self._register.note(member.id, address=proof.address, constitution=proof.constitution)
            self._head.kin.tell_treasury()
            member = self._register.get(member.id)
        # Until its wallet was verified nobody was told its address, so it can hold nothing.
        if member.address:
            await host.stop(member.id, for_good=False)
        if member.stage not in (ChildStage.STOPPED, ChildStage.FAILED):
            self._register.move(member.id, ChildStage.STOPPED, "to be cleaned up")
        if self._register.living(member.id):
            return None
        if member.address:
            payout = await self._settle(member)
        if payout and payout.gas_left and not host.keeps_keys:
            raise AutomatonError("Its key still holds ETH. Export the key, and take that out.")
        await host.remove(member.id)
        with self._core.database.transaction():
            self._head.forward_post(member)
            self._register.move(member.id, ChildStage.CLEANED_UP, (payout and payout.receipt) or "")
            self._core.notices.clear(f"child:{member.id}")
            Approvals(self._core).mirror(member.id, member.name, [])
            self._tell_parent(member, payout)
            self._head.kin.tell_treasury()
        return payout

    async def _settle(self, member: Member) -> Payout:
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
        host, heir = self._hosts(member.host), self._head.heir_of(member)
        await self._visits.pay(member.id)
        bequest = ReturnFunds(heir=heir.id if heir else ROOT, with_debt=owner is None)
        await host.ask(member.id, RpcRequest(ask=bequest))
        await self._visits.pay(member.id)
        if heir and owner is None:
            # It must know of the debt before the USDC comes.
            async with attending(self._core.home, heir.id):
                await self._visits.pay(heir.id)
        heirs_address = heir.address if heir else Keyring(self._core).addresses()[member.network]
        to = None if member.network == "none" else owner or heirs_address
        payout = await host.withdraw(member.id, to, last=True)
        await self._visits.pay(member.id)
        return payout

    async def _await_last_funding(self, member: Member) -> None:
        """After this its parent knows not to fund it, and has nothing on the way to it."""
        core = self._core
        if member.parent == ROOT:
            payments = Payments(core.database, core.clock).open(member.network)
            paying = [payment.authorization.payee for payment in payments]
        else:
            async with attending(core.home, member.parent):
                report = await self._visits.pay(member.parent)
                if member.address in report.paying:
                    report = await self._visits.pay(member.parent, read_chain=True)
            paying = report.paying
        if member.address in paying:
            raise AutomatonError("A payment to it has no known outcome yet.")

    def _tell_parent(self, member: Member, payout: Payout | None) -> None:
        usdc = f", with {Usd(payout.micros)} of USDC" if payout and payout.micros else ""
        text = f"is cleaned up, and what it had left has been returned{usdc}."
        if not self._register.has_been(member.id, ChildStage.HEALTHY):
            reason = next(
                (
                    t.reason
                    for t in self._register.history(member.id)
                    if t.stage is ChildStage.FAILED
                ),
                "",
            )
            text = f"was not born, and any money has been returned. {reason}"
        self._register.note(member.id, problem=None)
        self._head.tell_parent(member, text)
