"""A node that has forgotten a receipt still has the logs, and they tell which sale was paid."""

import asyncio

import pytest

from automaton.core.usd import Usd
from automaton.money import accounts
from automaton.money.payments import PaymentKind, PaymentState, Spend
from automaton.money.signing import Authorization
from benchmarks.chain import Watched
from tests.simulation.chain import ELSEWHERE, MICROS, USED
from tests.simulation.node import NodeLimits

BUYER = "0x" + "4" * 40


@pytest.fixture
def wallet(tmp_path):
    wallet = Watched(tmp_path, NodeLimits(receipts=False))
    wallet.chain.deposit(BUYER, 10 * MICROS)
    asyncio.run(wallet.beat())
    return wallet


def order(wallet, number):
    """Returns the stored sale of $1, and its authorization as the chain takes it."""
    nonce, until = f"0x{number:064x}", int(wallet.clock.now()) + 300
    signed = Authorization(BUYER, wallet.me, Usd(MICROS), 0, until, nonce)
    spend = Spend(PaymentKind.SALE, accounts.INCOME, signed.amount, "Sale")
    sale = wallet.bank.gate.payments.add(wallet.funds.network, spend, signed, "0x")
    fields = {"from": BUYER, "to": wallet.me, "value": MICROS, "nonce": nonce}
    return sale, fields | {"validAfter": 0, "validBefore": until}


def states_after_a_while(wallet, *sales):
    async def wait():
        for _ in range(8):
            await wallet.beat()

    asyncio.run(wait())
    assert wallet.funds.cursors.of(wallet.funds.network).scanned_to is None
    return [wallet.bank.gate.payments.get(sale.id).state for sale in sales]


def test_a_nonce_spent_elsewhere_does_not_take_the_payment_beside_it(wallet):
    (cheating, elsewhere), (honest, paying) = order(wallet, 1), order(wallet, 2)
    wallet.chain.submit(elsewhere | {"to": ELSEWHERE})
    wallet.chain.submit(paying)
    assert states_after_a_while(wallet, cheating, honest) == [
        PaymentState.VOID,
        PaymentState.SETTLED,
    ]


@pytest.mark.parametrize("left_out", [0, 3])
def test_two_equal_sales_in_one_transaction_are_both_found(wallet, left_out):
    """The node at first leaves out the second one's use of its nonce."""
    (first, one), (second, other) = order(wallet, 1), order(wallet, 2)
    events, until = wallet.chain.events, wallet.clock.now() + left_out * 60

    def leaky_events(*blocks):
        for log in events(*blocks):
            hidden = log["topics"][::2] == [USED, other["nonce"]] and wallet.clock.now() < until
            yield from [] if hidden else [log]

    wallet.chain.events = leaky_events
    wallet.chain.submit(one)
    wallet.chain.submit(other)
    assert states_after_a_while(wallet, first, second) == [PaymentState.SETTLED] * 2
    assert wallet.funds.refundable() == Usd(2 * MICROS)
