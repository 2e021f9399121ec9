"""Taking money out of an agent and all below it."""

import asyncio
import shlex
from collections.abc import Callable
from contextlib import suppress

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, SettingsError
from automaton.core.fields import Address
from automaton.core.home import Home
from automaton.core.usd import Usd
from automaton.features.children.admin import named
from automaton.features.children.control import Reach, within
from automaton.features.children.hosts import attending, ever_attended, for_each
from automaton.features.children.local_host import home_of, local_children
from automaton.features.children.protocol import Descent, Payout
from automaton.features.children.registry import Member
from automaton.features.children.teardown import Teardown
from automaton.money.bank import open_bank
from automaton.money.networks import ChainError
from automaton.runtime.hooks import DescendantPayout, FamilyMoney, FamilyPayouts


class DescendantsMoney:
    def withdraw(self, core: Core, to: Address, passphrase: str | None) -> FamilyPayouts:
        taken = FamilyPayouts()

        async def from_family(reach: Reach) -> list[str]:
            async def take(member: Member) -> None:
                if member.network != core.settings.network:
                    raise AutomatonError(f"Its wallet is on {member.network}.")
                host = reach.rounds.hosts(member.host)
                _note(taken, member, await host.withdraw(member.id, to, last=False))

            return await for_each((member for member in reach.members if member.address), take)

        try:
            taken.unreached = within(core, from_family, [], passphrase=passphrase)
        except SettingsError as error:
            taken.unreached = [str(error), *children_left(core.home)]
        return taken

    def before_retiring(self, core: Core, to: Address | None) -> None:
        """Name the payee, since a root that sees it retired cleans it up and pays its parent."""

        async def name_payee(reach: Reach) -> None:
            for member in (*reach.own, *reach.members):
                reach.register.note(member.id, payee=to)

        if Descent.of(core):
            within(core, name_payee, None)

    def retire(self, core: Core, to: Address | None, passphrase: str | None) -> FamilyPayouts:
        return _wind_up(core, lambda reach: reach.own or reach.members, to, passphrase)

    def out_of_reach(self, home: Home) -> list[str]:
        return children_left(home)


DESCENDANTS_MONEY: FamilyMoney = DescendantsMoney()


def _note(taken: FamilyPayouts, member: Member, payout: Payout | None) -> None:
    if payout and payout.micros:
        taken.paid.append(DescendantPayout(member.name, Usd(payout.micros), payout.receipt))


def children_left(home: Home) -> list[str]:
    """Say how to empty each descendant that the home's folders show. Needs no books."""
    local = local_children(home)
    folders = (shlex.quote(str(home_of(home, child).root)) for child in local)
    elsewhere = (child for child in ever_attended(home) if child not in local)
    return [
        *(f"A child keeps its money: `automaton withdraw --home {each}`." for each in folders),
        *(f"The child {child} may still hold money: withdraw on its host." for child in elsewhere),
    ]


def clean_up(core: Core, name: str, passphrase: str | None) -> FamilyPayouts:
    """One descendant and all below it. What they have left returns to its parent."""
    return _wind_up(
        core,
        lambda reach: [named(reach.register.listed(reach.below), name)],
        None,
        passphrase,
        even_if_childless=True,
    )


def _wind_up(
    core: Core,
    choose: Callable[[Reach], list[Member]],
    to: Address | None,
    passphrase: str | None,
    *,
    even_if_childless: bool = False,
) -> FamilyPayouts:
    taken = FamilyPayouts()

    async def wind_up_all(reach: Reach) -> list[str]:
        head, unreached = reach.rounds.head, []
        estate, chosen = Teardown(head, reach.rounds.hosts, reach.rounds.visits), choose(reach)
        for member in chosen:
            head.send_off(member, "the owner ended it", payee=to)

        async def wind_up(member: Member) -> None:
            async with attending(head.core.home, member.id):
                _note(taken, member, await estate.wind_up(member.id))

        leaving = {m.id: m for top in chosen for m in (top, *reach.register.living(top.id))}
        for member in reversed(leaving.values()):
            unreached += await for_each([member], wind_up)
        head.sort_post()
        head.core.process.nudge()
        return unreached

    if core.settings.network != "none":
        # To learn what became of any funding that was on its way to a child.
        with suppress(ChainError):
            asyncio.run(open_bank(core).sync())
    taken.unreached = within(
        core, wind_up_all, [], passphrase=passphrase, even_if_childless=even_if_childless
    )
    return taken
