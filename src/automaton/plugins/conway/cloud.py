"""All of Conway Cloud for one agent."""

from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from automaton.core.approvals import Approval
from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError, InputError
from automaton.money.bank import Bank
from automaton.money.payments import PaymentKind, Spend
from automaton.plugins.conway.api import CENT
from automaton.plugins.conway.client import Client
from automaton.plugins.conway.credits import FLOOR, Credits
from automaton.plugins.conway.domains import Domains
from automaton.plugins.conway.leases import Leases
from automaton.plugins.conway.purse import CREDITS
from automaton.plugins.conway.sandboxes import Sandboxes
from automaton.plugins.conway.shell import ConwayShell
from automaton.plugins.conway.sign_in import own_key
from automaton.plugins.conway.spending import CreditPurchases
from automaton.plugins.conway.top_ups import TopUps

if TYPE_CHECKING:
    from automaton.plugins.conway.thinking import Thinking

_IDLE_READING_SECONDS = 10 * MINUTE


class Conway:
    def __init__(self, core: Core, bank: Bank) -> None:
        self.core = core
        self.bank = bank
        self.client = Client(core, bank.wallet.http)
        self.purchases = CreditPurchases(core, bank)
        self.leases = Leases(core)
        self.credits = Credits(core, bank.gate, self.client, self.purchases, self.leases)
        self.top_ups = TopUps(core, bank, self.client, self.credits, self.purchases)
        self.sandboxes = Sandboxes(core, self.client, self.credits, self.purchases, self.leases)
        self.domains = Domains(core, bank, self.client)
        self.shell = ConwayShell(core, self.client)

    @cached_property
    def thinking(self) -> "Thinking":
        """The owner's commands load no model library."""
        from automaton.plugins.conway.thinking import Thinking

        return Thinking(self.core, self.bank, self.client, self.credits, self.top_ups)

    @property
    def signed_in(self) -> bool:
        return own_key(self.core) is not None

    async def send_credits(self, spend: Spend, note: str, approval: Approval | None = None) -> bool:
        """False if an earlier try at the same wish went through, and nothing more was sent."""
        assert spend.payee and spend.idempotency_key
        if spend.amount.micros % CENT.micros:
            raise InputError("Conway counts in whole cents. Use at most two decimals.")
        if not int(spend.payee, 16):
            raise InputError(f"{spend.payee} is nobody's address, so the credits would be lost.")
        await self.credits.sync()
        if self.purchases.went_through(spend.idempotency_key):
            return False
        if spend.kind is not PaymentKind.WITHDRAWAL:
            self.credits.require_explained()
        send = partial(self.client.transfer, spend.payee, spend.amount, note)
        await self.purchases.make(spend, approval, send)
        return True

    async def poll(self) -> None:
        """The heartbeat's round. It buys nothing, and an unreadable balance has its own notice."""
        awaited = self.credits.unfinished_top_up or self.purchases.open
        broke = CREDITS.is_chosen(self.core.settings) and self.credits.free < FLOOR
        with suppress(AutomatonError):
            await self.credits.sync(
                unless_fresher_than=0 if awaited or broke else _IDLE_READING_SECONDS
            )
            await self.top_ups.poll()
            await self.sandboxes.identify()


def reseller(core: Core, bank: Bank) -> "Thinking":
    return bank.vendor(Conway).thinking


def remote_shell(core: Core, bank: Bank) -> ConwayShell:
    return bank.vendor(Conway).shell
