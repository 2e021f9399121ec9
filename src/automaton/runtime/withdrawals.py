"""The owner's hand in the wallet. All of it works while the agent is dead, stopped or modelless."""

import asyncio
import signal
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.clock import iso, span, utc
from automaton.core.errors import AutomatonError, InputError
from automaton.core.fields import Address
from automaton.core.http import Http
from automaton.core.switch import Control
from automaton.core.usd import ZERO, Usd
from automaton.models.faults import ModelBackoffs
from automaton.money import accounts
from automaton.money.balance_check import STALE_SECONDS
from automaton.money.bank import Bank, Sent, open_bank
from automaton.money.gate import Gate
from automaton.money.keys import Keyring
from automaton.money.payments import Payment, PaymentKind, PaymentState, Spend
from automaton.money.salvage import SalvagedSettings, leave_note
from automaton.money.wallet import Connection, Wallet
from automaton.runtime.control import halt_descendants, halt_one
from automaton.runtime.hooks import (
    BEFORE_WITHDRAWAL,
    FAMILY_MONEY,
    WITHDRAWAL_REMARKS,
    FamilyPayouts,
)


@dataclass(frozen=True)
class Reconciliation:
    block: int | None
    chain: Usd
    books: Usd
    difference: Usd
    frozen: bool
    open_payments: list[str]
    undelivered: list[str]


def export_key(
    core: Core, write: Callable[[str], None], network: str | None, unlock: str | None, lock: str
) -> None:
    keyring = Keyring(core, unlock)
    network = network or SalvagedSettings(core.home).current.network
    known = sorted({*keyring.addresses(), *Keyring.networks_in(core.home)})
    if known and network not in known:
        raise InputError(f"There are keys only for: {', '.join(known)}.")
    write(keyring.keystore(network, lock))
    # The key is out, even if the books cannot say so.
    with suppress(sqlite3.Error):
        keyring.mark_backed_up(network)
        core.audit.record("wallet", f"exported the key for {network}")


def reconcile(core: Core, *, accept: bool) -> Reconciliation:
    bank = open_bank(core)
    funds, payments = bank.gate.funds, bank.gate.payments
    asyncio.run(bank.reconcile(accept=accept))
    if accept:
        with core.database.transaction():
            for payment in payments.undelivered():
                payments.acknowledge(payment)
            core.notices.clear("undelivered")
            core.audit.record(
                "owner", "accepted the chain's balance, and wrote off the undelivered"
            )
            ModelBackoffs(core).allow_retry()
    core.process.nudge()
    reading = funds.readings.of(funds.network)
    return Reconciliation(
        block=reading.block,
        chain=Usd(reading.block_micros),
        books=funds.books.net(funds.wallet),
        difference=funds.difference(),
        frozen=funds.frozen,
        open_payments=[_described(payment) for payment in payments.open(funds.network)],
        undelivered=[_described(payment) for payment in payments.undelivered()],
    )


def empty(core: Core, to: Address | None, passphrase: str | None) -> Sent | None:
    """Take all that a retired agent has. Safe to run again, for money that was still in flight."""
    bank = open_bank(core, passphrase)
    gate = bank.gate
    gate.recover()
    gate.take_back(gate.funds.unspent_allowance())
    sent, funds = asyncio.run(_wind_up(core, bank, to)) if to else None, gate.funds
    if funds.books.net(funds.wallet) + funds.difference() or gate.payments.open(funds.network):
        raise AutomatonError(
            "The agent is retired, but some payments or refunds have no known outcome yet. "
            "Run the same command again in ten minutes."
        )
    for network in bank.wallet.keyring.addresses().keys() - {funds.network}:
        if left := funds.books.net(accounts.wallet(network)):
            raise AutomatonError(
                f"The agent is retired, but its wallet on {network} still holds {left}. Run "
                f"`automaton config set network {network}`, then retire it again."
            )
    return sent


async def holds_real_gas(bank: Bank) -> bool:
    connection = bank.wallet.connect()
    return connection.network.real_money and bool(
        await connection.chain.eth_balance(connection.address)
    )


async def _wind_up(core: Core, bank: Bank, to: Address) -> Sent | None:
    connection = await bank.sync()
    # A sale or purchase of the last seconds is still short of its confirmations.
    await bank.confirm_all(bank.gate.payments.open(connection.network.name))
    for pay_debts in BEFORE_WITHDRAWAL:
        await pay_debts(core, bank)
    return await send_to_owner(bank, to, None)


async def refund_and_withdraw(
    core: Core, bank: Bank, to: Address, amount: Usd | None
) -> Sent | None:
    """While no process runs, nobody else would refund the orders that it left."""
    if not core.process.running:
        for pay_debts in BEFORE_WITHDRAWAL:
            await pay_debts(core, bank)
    return await send_to_owner(bank, to, amount)


def why_nothing_is_free(core: Core) -> str:
    gate, network = Gate(core), core.settings.network
    text = "The wallet holds nothing that can be withdrawn now."
    for payment in gate.payments.open(network):
        if payment.kind is PaymentKind.WITHDRAWAL:
            until = iso(utc(payment.authorization.valid_before))
            text += f" {payment.amount} is signed and open until {until}: {payment.memo}."
    if (age := gate.funds.readings.of(network).clock_lead) > STALE_SECONDS:
        text += (
            f" The node's newest block is {span(age)} old: check `chain.rpc_url`, and the clock."
        )
    return text


async def send_to_owner(bank: Bank, to: Address, amount: Usd | None) -> Sent | None:
    gate = bank.gate
    connection = await bank.sync()
    idempotency_key = f"withdrawal {to} {amount or 'all'}"
    everything = max(gate.funds.withdrawable(), ZERO)
    earlier = gate.payments.unfinished(connection.network.name, idempotency_key)
    if earlier and amount is None and earlier.state is PaymentState.SETTLED and everything:
        # "All" twice cannot pay twice, and more has come in since.
        gate.payments.acknowledge(earlier)
    elif not earlier and not (amount or everything):
        return None
    account, memo = gate.funds.here(accounts.WITHDRAWALS), f"Withdrawal to {to}"
    spend = Spend(PaymentKind.WITHDRAWAL, account, amount or everything, memo, to, idempotency_key)
    sent = await bank.send(spend)
    if sent.payment.state is not PaymentState.SETTLED:
        raise AutomatonError(
            f"The withdrawal of {sent.payment.amount} is signed but not confirmed; the same "
            f"command again resends it and cannot pay twice. {sent.trouble or ''}".strip()
        )
    gate.payments.acknowledge(sent.payment)
    return sent


def _described(payment: Payment) -> str:
    return f"{payment.amount} {payment.kind}, {payment.memo}, {payment.receipt}"


@dataclass
class Withdrawn(FamilyPayouts):
    own: Sent | None = None

    def add(self, payouts: FamilyPayouts) -> None:
        self.paid += payouts.paid
        self.unreached += payouts.unreached

    @contextmanager
    def own_part(self, core: Core) -> Iterator[None]:
        """A failure here must not hide what became of the rest of the family."""
        try:
            yield
        except AutomatonError as error:
            if not (self.paid or self.unreached):
                raise
            self.unreached.insert(0, f"{core.settings.name} itself: {error}")
        finally:
            core.process.nudge()


def withdraw(core: Core, to: Address, amount: Usd | None, passphrase: str | None) -> Withdrawn:
    """An amount comes from this agent's wallet. Without one, all that is free in every wallet."""
    taken = Withdrawn()
    if amount is None:
        for family in FAMILY_MONEY:
            taken.add(family.withdraw(core, to, passphrase))
    with taken.own_part(core):
        taken.own = asyncio.run(refund_and_withdraw(core, open_bank(core, passphrase), to, amount))
    if not (taken.own or taken.paid or taken.unreached):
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
        return problems + halt_descendants(core.home, Control.STOPPED, core.clock)
    except (AutomatonError, OSError) as error:
        return [*problems, f"Its descendants could not be stopped: {error}"]


def retire(core: Core, to: Address | None, passphrase: str | None) -> Withdrawn:
    """Stop all for good and take it all. Safe to run again, for whatever was left."""
    for family in FAMILY_MONEY:
        family.before_retiring(core, to)
    try:
        halt_one(core.home, Control.RETIRED, core.clock, by_name=True)
    finally:
        halt_descendants(core.home, Control.RETIRED, core.clock)
    taken = Withdrawn()
    for family in FAMILY_MONEY:
        taken.add(family.retire(core, to, passphrase))
    with taken.own_part(core):
        taken.own = empty(core, to, passphrase)
    return taken


def remarks(core: Core, *, retiring: bool) -> list[str]:
    """List what the owner should know before confirming, such as what stays behind."""
    return [remark for of in WITHDRAWAL_REMARKS for remark in of(core, retiring=retiring)]
