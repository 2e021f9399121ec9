"""Taking money out of an agent and all below it."""

import asyncio
import shlex
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, SettingsError
from automaton.core.fields import Address
from automaton.core.home import Home
from automaton.core.http import Http
from automaton.core.switch import Control
from automaton.core.usd import Usd
from automaton.features.children import control
from automaton.features.children.admin import named
from automaton.features.children.control import Reach, within
from automaton.features.children.hosts import attending, ever_attended, for_each
from automaton.features.children.local_host import home_of, local_children
from automaton.features.children.protocol import Descent, Payout
from automaton.features.children.registry import Member
from automaton.features.children.teardown import Teardown
from automaton.money.bank import Bank, Sent, open_bank
from automaton.money.gate import Gate
from automaton.money.keys import Keyring
from automaton.money.networks import ChainError
from automaton.money.payments import Payment
from automaton.money.salvage import leave_note
from automaton.money.wallet import Connection, Wallet
from automaton.runtime.control import halt_one
from automaton.runtime.withdrawals import (
    empty,
    refund_and_withdraw,
    send_to_owner,
    why_nothing_is_free,
)


@dataclass(frozen=True)
class FromDescendant:
    name: str
    amount: Usd
    receipt: str | None


@dataclass
class Withdrawn:
    own: Sent | None = None
    family: list[FromDescendant] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)

    def note(self, member: Member, payout: Payout | None) -> None:
        if payout and payout.micros:
            self.family.append(FromDescendant(member.name, Usd(payout.micros), payout.receipt))

    @contextmanager
    def own_part(self, core: Core) -> Iterator[None]:
        """A failure here must not hide what became of the rest of the family."""
        try:
            yield
        except AutomatonError as error:
            if not (self.family or self.unreached):
                raise
            self.unreached.insert(0, f"{core.settings.name} itself: {error}")
        finally:
            core.process.nudge()


def left_behind(core: Core) -> list[str]:
    """What neither `withdraw` nor `retire` can take or end."""
    if core.database.recall("conway:credits") is None:
        return []
    from automaton.plugins.conway import admin

    return admin.left_behind(core)


def withdraw(core: Core, to: Address, amount: Usd | None, passphrase: str | None) -> Withdrawn:
    """An amount comes from this agent's wallet. Without one, all that is free in every wallet."""
    taken = Withdrawn()

    async def from_family(reach: Reach) -> list[str]:
        async def take(member: Member) -> None:
            if member.network != core.settings.network:
                raise AutomatonError(f"Its wallet is on {member.network}.")
            host = reach.rounds.hosts(member.host)
            taken.note(member, await host.withdraw(member.id, to, last=False))

        return await for_each((member for member in reach.members if member.address), take)

    if amount is None:
        try:
            taken.unreached = within(core, from_family, [], passphrase=passphrase)
        except SettingsError as error:
            taken.unreached = [str(error), *children_left(core.home)]
    with taken.own_part(core):
        taken.own = asyncio.run(refund_and_withdraw(core, open_bank(core, passphrase), to, amount))
    if not (taken.own or taken.family or taken.unreached):
        raise AutomatonError(why_nothing_is_free(core))
    return taken


def withdraw_without_books(
    core: Core, to: Address, passphrase: str | None, warn: Callable[[str], None]
) -> Withdrawn:
    """Stop the agent and take its whole wallet. `core` has its books in memory.

    Whatever an earlier run signed, the two together cannot take more than everything.
    """

    class NotingBank(Bank):
        async def submit(self, connection: Connection, payment: Payment) -> str | None:
            if not leave_note(core.home, payment):
                warn(
                    "This withdrawal cannot be noted anywhere. If the books come back, they will "
                    "call it unexplained until `automaton reconcile --accept`."
                )
            return await super().submit(connection, payment)

    keyring, network = Keyring(core, passphrase), core.settings.network
    if network != "none":
        # Or empty books would take a missing key for a new network, and make one.
        keyring.require_key(network)
    bank = NotingBank(core, Gate(core), Wallet(core, keyring, Http()))
    bank.wallet.connect()
    for problem in _stop_family(core):
        warn(problem)
    sent = asyncio.run(send_to_owner(bank, to, None))
    if sent is None:
        raise AutomatonError(why_nothing_is_free(core))
    return Withdrawn(own=sent)


def children_left(home: Home) -> list[str]:
    """Say how to empty each descendant that the home's folders show. Needs no books."""
    local = local_children(home)
    folders = (shlex.quote(str(home_of(home, child).root)) for child in local)
    elsewhere = (child for child in ever_attended(home) if child not in local)
    return [
        *(f"A child keeps its money: `automaton withdraw --home {each}`." for each in folders),
        *(f"The child {child} may still hold money: withdraw on its host." for child in elsewhere),
    ]


def _stop_family(core: Core) -> list[str]:
    problems = []
    try:
        halt_one(core.home, Control.STOPPED, core.clock, by_name=True)
    except (AutomatonError, OSError) as error:
        with suppress(OSError):
            core.process.signal(signal.SIGKILL)
        problems.append(
            f"The stop could not be recorded ({error}), so keep the agent from being started again."
        )
    try:
        return problems + control.halt(core.home, Control.STOPPED, core.clock)
    except (AutomatonError, OSError) as error:
        return [*problems, f"Its descendants could not be stopped: {error}"]


def retire(core: Core, to: Address | None, passphrase: str | None) -> Withdrawn:
    """Stop all for good and take it all. Safe to run again, for whatever was left."""

    async def name_payee(reach: Reach) -> None:
        for member in (*reach.own, *reach.members):
            reach.register.note(member.id, payee=to)

    if Descent.of(core):
        # First, since a root that sees it retired cleans it up, and would pay its parent.
        within(core, name_payee, None)
    try:
        halt_one(core.home, Control.RETIRED, core.clock, by_name=True)
    finally:
        control.halt(core.home, Control.RETIRED, core.clock)
    taken = _wind_up(core, lambda reach: reach.own or reach.members, to, passphrase)
    with taken.own_part(core):
        taken.own = empty(core, to, passphrase)
    return taken


def clean_up(core: Core, name: str, passphrase: str | None) -> Withdrawn:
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
) -> Withdrawn:
    taken = Withdrawn()

    async def wind_up_all(reach: Reach) -> list[str]:
        head, unreached = reach.rounds.head, []
        estate, chosen = Teardown(head, reach.rounds.hosts, reach.rounds.visits), choose(reach)
        for member in chosen:
            head.send_off(member, "the owner ended it", payee=to)

        async def wind_up(member: Member) -> None:
            async with attending(head.core.home, member.id):
                taken.note(member, await estate.wind_up(member.id))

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
