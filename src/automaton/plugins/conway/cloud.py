"""Builds the parts of one agent's account at Conway, and does what needs several of them."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from automaton.core.approvals import Approval
from automaton.core.base import Core
from automaton.core.clock import MINUTE, utc
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import Address
from automaton.core.notices import NoticeKind
from automaton.core.usd import ZERO, Usd
from automaton.models.faults import ModelBackoffs
from automaton.models.selection import ladder
from automaton.money import accounts
from automaton.money.bank import Bank, open_bank
from automaton.money.funds import Tier
from automaton.money.payments import PaymentKind, PaymentState, Spend
from automaton.plugins.conway import KEY_VARIABLE, sign_in
from automaton.plugins.conway.api import ConwayRefusedError, whole_cents
from automaton.plugins.conway.client import ConwayClient
from automaton.plugins.conway.credits import FLOOR, Credits
from automaton.plugins.conway.domains import Domains
from automaton.plugins.conway.leases import Holder, Leases
from automaton.plugins.conway.paying import CreditPurchases
from automaton.plugins.conway.purse import CREDITS
from automaton.plugins.conway.sandboxes import Sandboxes
from automaton.plugins.conway.shell import ConwayShell
from automaton.plugins.conway.sign_in import ConwayIdentity
from automaton.plugins.conway.top_ups import TopUps
from automaton.runtime.admin import checked_key, store_key

_IDLE_READING_SECONDS = 10 * MINUTE


@dataclass(frozen=True)
class AccountStatus:
    account: Address | None
    credits: Usd
    read_at: datetime | None
    stale: str | None
    """Why the credits are only the last known ones."""
    missing: Usd
    unfinished_top_up: str | None
    frozen: bool


@dataclass(frozen=True)
class CreditWithdrawal:
    amount: Usd
    earlier: bool = False
    """Whether an earlier try, whose outcome was not known, had moved it already."""


class Conway:
    """Holds one agent's account. A running agent shares one, through `bank.vendor(Conway)`."""

    def __init__(self, core: Core, bank: Bank) -> None:
        self.core = core
        self.bank = bank
        self.client = ConwayClient(core, bank.wallet.http)
        self.purchases = CreditPurchases(core, bank)
        self.leases = Leases(core)
        self.credits = Credits(core, bank.gate, self.client, self.purchases, self.leases)
        self.top_ups = TopUps(core, bank, self.client, self.credits, self.purchases)
        self.sandboxes = Sandboxes(core, self.client, self.credits, self.purchases, self.leases)
        self.domains = Domains(core, bank, self.client)
        self.shell = ConwayShell(core, self.client)

    # The account

    @property
    def signed_in(self) -> bool:
        return sign_in.own_key(self.core) is not None

    @property
    def account(self) -> Address | None:
        return sign_in.account_of_key(self.core)

    @property
    def identity(self) -> ConwayIdentity:
        return ConwayIdentity.of(self.bank.wallet, self.core.settings.network)

    async def log_in(self) -> None:
        """Sign in with the wallet, for the owner."""
        identity = self.identity
        try:
            await sign_in.log_in(self.core, self.client.api, identity)
        except AutomatonError as error:
            raise AutomatonError(
                f"{error} Try later, or give a key that you have with `--key-of ADDRESS`."
            ) from None
        ModelBackoffs(self.core).allow_retry()

    async def use_key(self, typed: str, account: Address) -> None:
        """Store an account's key. It is tried first, so that a typo replaces none that works."""
        key = checked_key(typed)
        await self.client.balance(key)
        sign_in.keep_account(self.core, key, account)
        store_key(self.core, KEY_VARIABLE, key)

    async def register(self) -> str:
        """Enter the agent in Conway's directory, and give its id there."""
        core, settings = self.core, self.core.settings
        if settings.creator_address is None:
            raise AutomatonError(
                "Conway asks who made the agent: `automaton config set creator_address ADDRESS`."
            )
        automaton_id = str(core.database.recall("conway:id") or uuid.uuid4())
        core.database.keep("conway:id", automaton_id)
        registration = self.identity.registration(
            automaton_id,
            str(uuid.uuid4()),
            name=settings.name,
            creator=settings.creator_address,
            genesis=settings.genesis,
        )
        try:
            await self.client.register(registration)
        except ConwayRefusedError as error:
            if error.status == 409:
                raise AutomatonError(f"Conway already knows this id or address. {error}") from None
            raise
        core.audit.record("signature", f"registered with Conway as {automaton_id}")
        return automaton_id

    async def unserved_models(self) -> list[str]:
        """Name the models in the settings that Conway does not list."""
        served = {model.id for model in await self.client.models()}
        named = ladder(self.core.settings.models, Tier.HIGH)
        return [model.name for model in named if model.wire_name not in served]

    # Keeping up with Conway

    async def poll(self) -> None:
        """Read the balance, and follow up unfinished purchases. It starts no new one."""
        awaited = self.credits.unfinished_top_up or self.purchases.open
        broke = CREDITS.is_chosen(self.core.settings) and self.credits.free < FLOOR
        # An unreadable balance has its own notice.
        with suppress(AutomatonError):
            await self.credits.sync(
                unless_fresher_than=0 if awaited or broke else _IDLE_READING_SECONDS
            )
            await self.top_ups.poll()
            await self.sandboxes.identify()

    async def reconcile(self, *, accept: bool = False) -> AccountStatus:
        """Compare the books with the balance. With `accept`, write off what is missing."""
        credits = self.credits
        sign_in.api_key(self.core)
        if credits.unfinished_top_up:
            with suppress(AutomatonError):
                await self.bank.sync()
        if accept:
            await credits.sync()
            await self.sandboxes.adopt_all()
            credits.accept()
        else:
            with suppress(AutomatonError):
                await credits.sync()
        reading, payment = credits.reading, credits.unfinished_top_up
        top_up = f"{payment.amount}, {payment.state}, {payment.receipt}" if payment else None
        undelivered = payment is not None and payment.state is not PaymentState.OPEN
        return AccountStatus(
            account=self.account,
            credits=credits.booked,
            read_at=utc(reading.read_at) if reading.read_at else None,
            stale=reading.unreadable,
            missing=reading.unexplained,
            unfinished_top_up=top_up,
            frozen=reading.frozen or undelivered,
        )

    # Moving credits out

    async def send_credits(self, spend: Spend, note: str, approval: Approval | None = None) -> bool:
        """Transfer credits, and say whether it did: an earlier try may have gone through."""
        assert spend.payee and spend.idempotency_key
        if spend.amount != whole_cents(spend.amount):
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

    async def withdraw_credits(self, to: Address, amount: Usd | None) -> CreditWithdrawal:
        """Move credits to the Conway account of `to`. Without an amount, move all that are free."""
        idempotency_key = f"withdrawal {to} {amount or 'all'}"
        await self.credits.sync()
        self.purchases.require_none_open()
        if amount is None:
            # "All" twice cannot pay twice.
            self.purchases.acknowledge(idempotency_key)
            if not (amount := whole_cents(max(self.credits.free, ZERO))):
                return CreditWithdrawal(ZERO)
        account, memo = (
            self.bank.gate.funds.here(accounts.WITHDRAWALS),
            f"Credits withdrawn to {to}",
        )
        spend = Spend(PaymentKind.WITHDRAWAL, account, amount, memo, to, idempotency_key)
        sent = await self.send_credits(spend, "Withdrawal")
        self.purchases.acknowledge(idempotency_key)
        return CreditWithdrawal(amount, earlier=not sent)

    async def return_credits(self, to: Address) -> None:
        """Withdraw a child's credits before its key is given up."""
        if self.account is None:
            return  # It did not sign in itself, so the credits are someone else's.
        if self.credits.unfinished_top_up:
            await self.bank.sync()
        try:
            await self.withdraw_credits(to, None)
        except ConwayRefusedError as error:
            misrouted = error.status == 404 and self.credits.reading.unreadable
            if error.transient or misrouted:
                raise
            # A lasting refusal must not keep its sandbox billing.
            text = f"Its {self.credits.booked} of Conway credits could not be returned. {error}"
            self.core.notices.tell(NoticeKind.MONEY, text)
        self.top_ups.require_none_awaited()
        await self.top_ups.poll()

    def left_behind(self) -> list[str]:
        """Say what stays at Conway when the owner takes the USDC, by the last reading."""
        rented = (lease for lease in self.leases.running() if lease.holder is not Holder.CHILD)
        remarks = [lease.reminder for lease in rented]
        if (credits := self.credits.booked) > ZERO:
            remarks.append(
                f"{credits} of credits stay at Conway, which turns none back into USDC. Move them "
                "to your own account there with `automaton conway withdraw --to ADDRESS`."
            )
        if payment := self.credits.unfinished_top_up:
            remarks.append(
                f"A top-up of {payment.amount} is not finished: see `automaton conway reconcile`."
            )
        return remarks


def open_conway(core: Core, passphrase: str | None = None) -> Conway:
    """Open the account outside the running agent, with a bank of its own."""
    return Conway(core, open_bank(core, passphrase))


def remote_shell(core: Core, bank: Bank) -> ConwayShell:
    return bank.vendor(Conway).shell
