"""Takes the money out of an agent's descendants, for the owner or for a parent."""

import asyncio
import shlex
from collections.abc import Callable
from contextlib import suppress

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, SettingsError
from automaton.core.fields import Address
from automaton.core.home import Home
from automaton.core.usd import Usd
from automaton.features.children.control import Subtree, for_each, stands_alone, with_subtree
from automaton.features.children.hosts import home_of, local_children, member_lock, remote_children
from automaton.features.children.protocol import Descent, Payout
from automaton.features.children.registry import Member
from automaton.money.bank import open_bank
from automaton.money.networks import ChainError
from automaton.runtime.hooks import DescendantPayout, FamilyMoney, FamilyPayouts


class DescendantsMoney(FamilyMoney):
    def withdraw(self, core: Core, to: Address, passphrase: str | None) -> FamilyPayouts:
        payouts = FamilyPayouts()

        async def withdraw_all(subtree: Subtree) -> list[str]:
            async def withdraw_one(member: Member) -> None:
                if member.network != core.settings.network:
                    raise AutomatonError(f"Its wallet is on {member.network}.")
                host = subtree.hosts(member.host)
                _add(payouts, member, await host.withdraw(member.id, to, last=False))

            return await for_each((m for m in subtree.below if m.address), withdraw_one)

        try:
            if not stands_alone(core):
                payouts.unreached = with_subtree(core.home, core.clock, withdraw_all, passphrase)
        except SettingsError as error:
            payouts.unreached = [str(error), *self.out_of_reach(core.home)]
        return payouts

    def before_retiring(self, core: Core, to: Address | None) -> None:
        """Name the payee, since a root that sees it retired cleans it up and pays its parent."""

        async def name_payee(subtree: Subtree) -> None:
            for member in subtree.own + subtree.below:
                subtree.registry.update(member.id, payee=to)

        if Descent.of(core) and not stands_alone(core):
            with_subtree(core.home, core.clock, name_payee)

    def retire(self, core: Core, to: Address | None, passphrase: str | None) -> FamilyPayouts:
        _read_chain(core)
        if stands_alone(core):
            return FamilyPayouts()
        return _clean_up(core, lambda subtree: subtree.own or subtree.below, to, passphrase)

    def out_of_reach(self, home: Home) -> list[str]:
        folders = (shlex.quote(str(home_of(home, child).root)) for child in local_children(home))
        remote = remote_children(home)
        return [
            *(f"A child keeps its money: `automaton withdraw --home {each}`." for each in folders),
            *(f"The child {each} may still hold money: withdraw on its host." for each in remote),
        ]


DESCENDANTS_MONEY = DescendantsMoney()


def clean_up(core: Core, name: str, passphrase: str | None) -> FamilyPayouts:
    """End one descendant and all below it. What they have left returns to its parent."""
    _read_chain(core)
    return _clean_up(
        core, lambda subtree: [subtree.registry.named(name, subtree.top)], None, passphrase
    )


def _read_chain(core: Core) -> None:
    """Learn what became of any funding that was on its way to a child."""
    if core.settings.network != "none":
        with suppress(ChainError):
            asyncio.run(open_bank(core).sync())


def _clean_up(
    core: Core,
    choose: Callable[[Subtree], list[Member]],
    to: Address | None,
    passphrase: str | None,
) -> FamilyPayouts:
    payouts = FamilyPayouts()

    async def clean_up_all(subtree: Subtree) -> None:
        coordinator, teardown = subtree.coordinator, subtree.reconciler.lifecycle.teardown

        async def clean_up_one(member: Member) -> None:
            async with member_lock(coordinator.core.home, member.id):
                _add(payouts, member, await teardown.clean_up(member.id))

        coordinator.route_leftovers()
        chosen = choose(subtree)
        for member in chosen:
            coordinator.mark_for_clean_up(member, "the owner ended it", payee=to)
        leaving = {m.id: m for top in chosen for m in (top, *subtree.registry.living(top.id))}
        for member in reversed(leaving.values()):
            payouts.unreached += await for_each([member], clean_up_one)
        coordinator.core.process.nudge()

    with_subtree(core.home, core.clock, clean_up_all, passphrase)
    return payouts


def _add(payouts: FamilyPayouts, member: Member, payout: Payout | None) -> None:
    if payout and payout.micros:
        payouts.paid.append(DescendantPayout(member.name, Usd(payout.micros), payout.receipt))
