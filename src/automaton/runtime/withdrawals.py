"""Sends an agent's money to its owner. It works while the agent is dead, stopped or modelless."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.clock import span
from automaton.core.errors import AutomatonError
from automaton.core.fields import Address
from automaton.core.http import Http
from automaton.core.switch import Control
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.balance_check import STALE_SECONDS
from automaton.money.bank import Bank, Sent, open_bank
from automaton.money.gate import Gate
from automaton.money.keys import Keyring
from automaton.money.payments import Payment, PaymentKind, PaymentState, Spend
from automaton.money.salvage import leave_note
from automaton.money.wallet import Connection, Wallet
from automaton.runtime.control import halt_descendants, halt_one
from automaton.runtime.hooks import (
    BEFORE_WITHDRAWAL,
    FAMILY_MONEY,
    WITHDRAWAL_REMARKS,
    FamilyPayouts,
)


@dataclass
class Withdrawn(FamilyPayouts):
    """Holds what the descendants sent, and what this agent did."""

    own: Sent | None = None

    def add(self, payouts: FamilyPayouts) -> None:
        self.paid += payouts.paid
        self.unreached += payouts.unreached

    @contextmanager
    def own_part(self, core: Core) -> Iterator[None]:
        """Note a failure of this agent's own, so that it does not hide what the others sent."""
        try:
            yield
        except AutomatonError as error:
            if not (self.paid or self.unreached):
                raise
            self.unreached.insert(0, f"{core.settings.name} itself: {error}")
        finally:
            core.process.nudge()


def remarks(core: Core, *, retiring: bool) -> list[str]:
    """List what the owner should know before confirming, such as what stays behind."""
    return [remark for of in WITHDRAWAL_REMARKS for remark in of(core, retiring=retiring)]


def withdraw(core: Core, to: Address, amount: Usd | None, passphrase: str | None) -> Withdrawn:
    """Take an amount from this agent's wallet, or else all that is free in the family's."""
    taken = Withdrawn()
    if amount is None:
        for family in FAMILY_MONEY:
            taken.add(family.withdraw(core, to, passphrase))
    with taken.own_part(core):
        taken.own = asyncio.run(_refund_and_withdraw(core, open_bank(core, passphrase), to, amount))
    if not (taken.own or taken.paid or taken.unreached):
        raise AutomatonError(_why_nothing_is_free(core))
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
        raise AutomatonError(_why_nothing_is_free(core))
    return Withdrawn(own=sent)


def retire(core: Core, to: Address | None, passphrase: str | None) -> Withdrawn:
    """Stop all for good and take it all. Safe to run again, for whatever was left."""
    for family in FAMILY_MONEY:
        family.before_retiring(core, to)
    try:
        halt_one(core.home, Control.RETIRED, core.clock, by_owner=True)
    finally:
        halt_descendants(core.home, Control.RETIRED, core.clock)
    taken = Withdrawn()
    for family in FAMILY_MONEY:
        taken.add(family.retire(core, to, passphrase))
    with taken.own_part(core):
        taken.own = withdraw_retired(core, to, passphrase)
    return taken


def withdraw_retired(core: Core, to: Address | None, passphrase: str | None) -> Sent | None:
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


async def send_to_owner(bank: Bank, to: Address, amount: Usd | None) -> Sent | None:
    """Send an amount, or all that is free. Asked again, it resends what is still open."""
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


async def holds_real_gas(bank: Bank) -> bool:
    connection = bank.wallet.connect()
    return connection.network.real_money and bool(
        await connection.chain.eth_balance(connection.address)
    )


async def _refund_and_withdraw(
    core: Core, bank: Bank, to: Address, amount: Usd | None
) -> Sent | None:
    """Pay the wallet's debts first if no process runs, since nobody else would; then send."""
    if not core.process.running:
        for pay_debts in BEFORE_WITHDRAWAL:
            await pay_debts(core, bank)
    return await send_to_owner(bank, to, amount)


async def _wind_up(core: Core, bank: Bank, to: Address) -> Sent | None:
    connection = await bank.sync()
    # A sale or purchase of the last seconds is still short of its confirmations.
    await bank.confirm_all(bank.gate.payments.open(connection.network.name))
    for pay_debts in BEFORE_WITHDRAWAL:
        await pay_debts(core, bank)
    return await send_to_owner(bank, to, None)


def _stop_family(core: Core) -> list[str]:
    problems = []
    try:
        halt_one(core.home, Control.STOPPED, core.clock, by_owner=True)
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


def _why_nothing_is_free(core: Core) -> str:
    gate, network = Gate(core), core.settings.network
    text = "The wallet holds nothing that can be withdrawn now."
    for payment in gate.payments.open(network):
        if payment.kind is PaymentKind.WITHDRAWAL:
            until = core.zone.second(payment.authorization.valid_before)
            text += f" {payment.amount} is signed and open until {until}: {payment.memo}."
    if (age := gate.funds.cursors.of(network).clock_lead) > STALE_SECONDS:
        text += (
            f" The node's newest block is {span(age)} old: check `chain.rpc_url`, and the clock."
        )
    return text
