"""Makes a restored home safe to run, so that nothing done after its backup is done again."""

import asyncio
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from automaton.agent.journal import Journal
from automaton.core.approvals import Approvals
from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.inbox import Reason
from automaton.core.switch import Control
from automaton.core.text import Exposure
from automaton.core.usd import Usd
from automaton.core.zones import Zone
from automaton.features.backup.lost_time import RefundClaim
from automaton.features.backup.recovery import RestoreRecovery
from automaton.features.shop.public import TEXT, Body, Event, Order, Orders, OrderStage, Settlement
from automaton.money.bank import Bank, open_bank
from automaton.money.gate import Gate
from automaton.money.keys import Keyring
from automaton.money.networks import ChainError
from automaton.runtime.hooks import AFTER_RESTORE

_VOID = "It is void, since you were restored from a backup. It may have been carried out before."


@dataclass(frozen=True)
class RestoredAgent:
    name: str
    home: Path
    address: str | None
    control: Control
    wallet: Usd | None
    """None unless the books have been compared with a chain."""
    held: Usd
    problem: str | None
    """Why the wallet spends nothing yet."""
    notices: list[str]


def make_safe(core: Core, taken_at: float, *, books_kept: bool) -> None:
    """Guard against doing twice what was done since. With `books_kept`, all of that is known.

    Needs no chain, so it is done before the home can be used.
    """
    gate, keyring = Gate(core), Keyring(core)
    with core.database.transaction():
        gate.recover()
        Approvals(core).void_all(_VOID)
        _doubt_calls(core)
        for network in keyring.addresses():
            keyring.mark_backed_up(network)
        if books_kept:
            when = core.zone.minute(taken_at)
            news = f"Your files and memories were put back to how they were at {when}."
            core.inbox.post(Reason.NEWS, news, slot="restore", exposure=Exposure.NONE)
        else:
            for guard_against_repeats in AFTER_RESTORE:
                guard_against_repeats(core)
            recovery = RestoreRecovery(core, gate.funds, gate.payments)
            claims = _suspend_orders(core, recovery)
            for network in keyring.addresses().keys() - {"none"}:
                recovery.begin(network, claims.get(network, []))
        core.audit.record("owner", f"restored from a backup of {Zone().minute(taken_at)}")


def catch_up(home: Home, clock: Clock) -> RestoredAgent:
    """Bring the books level with the chain, and say how the agent stands.

    If the chain cannot be read now, its next reading does the same, and precedes any payment.
    """
    core = Core(home, clock)
    with closing(core.database):
        bank, network = open_bank(core), core.settings.network
        funds, wallet, problem = bank.gate.funds, None, None
        newest_before = core.notices.newest_id()
        if network != "none":
            try:
                asyncio.run(bank.reconcile())
                wallet, problem = funds.books.net(funds.wallet), funds.wallet_problem()
            except ChainError as error:
                problem = str(error)
        return RestoredAgent(
            name=core.settings.name,
            home=home.root,
            address=bank.wallet.keyring.addresses().get(network),
            control=core.switch.position,
            wallet=wallet,
            held=funds.held(),
            problem=problem,
            notices=[notice.text for notice in core.notices.after(newest_before)],
        )


def close_order(core: Core, number: int, *, refund: bool, passphrase: str | None) -> Order:
    """Take the owner's word on an order that a restore left in doubt."""
    return asyncio.run(_close_order(core, open_bank(core, passphrase), number, refund))


async def _close_order(core: Core, bank: Bank, number: int, refund: bool) -> Order:
    # A refund of it may be in blocks that nobody has read since the owner was asked.
    await bank.reconcile()
    network, orders = core.settings.network, Orders(core.database, core.clock)
    recovery = RestoreRecovery(core, bank.gate.funds, bank.gate.payments)
    with core.database.transaction():
        claim = next((c for c in recovery.in_doubt(network) if c.order_id == number), None)
        if claim is None:
            raise AutomatonError(
                f"Order {number} does not wait for your word. `automaton status` shows any that do."
            )
        recovery.decide(network, claim, refund=refund)
        core.notices.clear("refund")
        if not refund:
            gone = b"The result was delivered earlier, and is no longer stored."
            orders.apply(
                orders.get(number),
                Event.DELIVERED_BEFORE_RESTORE,
                remark="",
                result=Body(core.home, gone, TEXT),
            )
        core.audit.record(
            "owner", f"order {number} is {'owed a refund' if refund else 'delivered'}"
        )
    await Settlement(core, bank).close_orders()
    return orders.get(number)


def _doubt_calls(core: Core) -> None:
    """Mark the waiting tool calls as started, so that they are reported as cut off, and not run."""
    journal = Journal(core.database, core.clock)
    wake = journal.open_wake()
    for call in wake.turns[-1].calls if wake and wake.turns else []:
        call.started = True
        journal.save_call(call)


def _suspend_orders(core: Core, recovery: RestoreRecovery) -> dict[str, list[RefundClaim]]:
    """Fail the open orders, since each may have been refunded. Give their claims, by network."""
    orders, claims = Orders(core.database, core.clock), dict[str, list[RefundClaim]]()
    for order in orders.open():
        if order.stage is OrderStage.READY:
            continue
        network = recovery.payments.get(order.payment).network
        # The backup may itself be of a restored agent.
        doubted = any(c.order_id == order.id and c.in_doubt for c in recovery.lost.claims(network))
        in_doubt = doubted or order.stage not in (OrderStage.FAILED, OrderStage.REFUSED)
        claims.setdefault(network, []).append(RefundClaim(order.id, order.payment, in_doubt))
        orders.apply(order, Event.FAILED, remark="The seller was restored from a backup.")
    return claims
