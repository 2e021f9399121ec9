"""All of Conway Cloud for one agent."""

from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from automaton.conway.client import Client
from automaton.conway.credits import FLOOR, Credits
from automaton.conway.domains import Domains
from automaton.conway.leases import Leases
from automaton.conway.sandboxes import Sandboxes
from automaton.conway.shell import ConwayShell
from automaton.conway.sign_in import own_key
from automaton.conway.spending import CreditPurchases
from automaton.conway.top_ups import TopUps
from automaton.conway.wire import CENT
from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError, InputError
from automaton.policy.approvals import Approval
from automaton.treasury.bank import Bank
from automaton.treasury.payments import Kind, Spend

if TYPE_CHECKING:
    from automaton.conway.thinking import Thinking

_IDLE_READING_SECONDS = 10 * MINUTE


class Conway:
    def __init__(self, core: Core, bank: Bank) -> None:
        self.core = core
        self.bank = bank
        self.client = Client(core, bank.wallet.http)
        self.purchases = CreditPurchases(core, bank)
        self.leases = Leases(core)
        self.credits = Credits(core, bank.treasury, self.client, self.purchases, self.leases)
        self.top_ups = TopUps(core, bank, self.client, self.credits, self.purchases)
        self.sandboxes = Sandboxes(core, self.client, self.credits, self.purchases, self.leases)
        self.domains = Domains(core, bank, self.client)
        self.shell = ConwayShell(core, self.client)

    @cached_property
    def thinking(self) -> "Thinking":
        """The owner's commands load no model library."""
        from automaton.conway.thinking import Thinking

        return Thinking(self.core, self.bank, self.client, self.credits, self.top_ups)

    @property
    def signed_in(self) -> bool:
        return own_key(self.core) is not None

    async def send_credits(self, spend: Spend, note: str, approval: Approval | None = None) -> bool:
        """False if an earlier try at the same wish went through, and nothing more was sent."""
        assert spend.payee and spend.intent
        if spend.amount.micros % CENT.micros:
            raise InputError("Conway counts in whole cents. Use at most two decimals.")
        if not int(spend.payee, 16):
            raise InputError(f"{spend.payee} is nobody's address, so the credits would be lost.")
        await self.credits.sync()
        if self.purchases.went_through(spend.intent):
            return False
        if spend.kind is not Kind.WITHDRAWAL:
            self.credits.require_explained()
        send = partial(self.client.transfer, spend.payee, spend.amount, note)
        await self.purchases.make(spend, approval, send)
        return True

    async def tend(self) -> None:
        """The heartbeat's round. It buys nothing, and an unreadable balance has its own notice."""
        awaited = self.credits.unfinished_top_up or self.purchases.open
        broke = self.bank.treasury.funds.credits_count and self.credits.free < FLOOR
        with suppress(AutomatonError):
            await self.credits.sync(
                unless_fresher_than=0 if awaited or broke else _IDLE_READING_SECONDS
            )
            await self.top_ups.tend()
            await self.sandboxes.identify()
