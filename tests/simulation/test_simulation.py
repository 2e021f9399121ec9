"""The simulator finds nothing in the real money code, and finds each fault planted there."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from automaton.core.usd import Usd
from automaton.features.backup.recovery import RestoreGuard
from automaton.features.children.lifecycle import Teardown
from automaton.features.shop import orders
from automaton.features.shop.capacity import Shares
from automaton.features.shop.orders import Event, OrderStage
from automaton.models.gateway import Gateway
from automaton.money.backlog import Backlog
from automaton.money.books import Holds
from automaton.money.payments import Payments
from automaton.money.postings import Postings
from tests.simulation import themes
from tests.simulation.homes import make_templates
from tests.simulation.runs import simulate, theme_of

EVENTS = {
    "buyer": [
        *("is honest", "vanishes", "races", "signs twice", "reply lost", "forges"),
        *("empties the wallet", "spends the nonce", "settles first", "pays after a refusal"),
        *("reuses a payment", "pays before ordering", "pays by hand", "wastes work", "comes back"),
    ],
    "child": ["funded", "recalled"],
    "crash": ["agent", "owner's command"],
    "facilitator": ["refusal", "rate limit", "pending", "false yes", "false no"],
    "gateway": ["payment", "answer", "answered again", "greedy quote", "paid and failed"],
    "machine": ["suspended"],
    "network": ["outage", "request lost", "request duplicated", "reply lost", "reply garbled"],
    "node": [
        *("stuck", "lagging", "range limit", "rate limit"),
        *("log left out", "log repeated", "receipt unknown"),
    ],
    "owner": ["deposit", "withdraws all", "pause"],
    "payment": ["made", "approved", "outcome unknown", "refused by a limit", "repeat recognised"],
    "restore": ["done", "order in doubt", "paid order forgotten"],
    "seller": ["paid and failed", "refund"],
    "shop": [
        *("sale", "refund", "result collected later", "served beside a cheat"),
        *(f"HTTP {status}" for status in (200, 202, 402, 409, 422, 503)),
    ],
}


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("homes")
    make_templates(folder)
    return folder


def test_it_finds_nothing_in_its_first_seeds(homes):
    for seed in range(24):
        assert simulate(seed, homes).findings == [], f"python -m tests.simulation 1 {seed}"


@pytest.mark.peer
def test_it_finds_nothing_although_every_kind_of_event_occurs(homes):
    unseen = {f"{party}: {event}" for party, events in EVENTS.items() for event in events}
    # A gateway's faults are the rarest, so their theme goes on until they have occurred.
    more = (seed for seed in range(120, 2000) if theme_of(seed) is themes.thinking)
    for seed in [*range(120), *more]:
        run = simulate(seed, homes)
        assert run.findings == [], f"python -m tests.simulation 1 {seed}"
        unseen -= run.counts.keys()
        if seed >= 119 and not unseen:
            break
    assert unseen == set()


@pytest.mark.peer
def test_a_seed_replays_exactly_in_another_process(homes):
    seeds = list({theme_of(seed): seed for seed in range(20)}.values())
    program = (
        "import pathlib, sys; from tests.simulation.runs import simulate\n"
        f"for seed in {seeds[::-1]}: print(simulate(seed, pathlib.Path(sys.argv[1])).fingerprint)"
    )
    replayed = subprocess.check_output(
        [sys.executable, "-c", program, homes],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        text=True,
    )
    assert replayed.split()[::-1] == [simulate(seed, homes).fingerprint for seed in seeds]


def forgets_unfinished_payments(patch):
    patch.setattr(Payments, "unfinished", lambda *_: None)


def leaves_held_money_out_of_caps(patch):
    patch.setattr(Holds, "meant_for", lambda *_: Usd(0))


def keeps_a_refused_payment_that_lands(patch):
    patch.setitem(orders.TRANSITIONS[OrderStage.REFUSED], Event.PAID, OrderStage.UNPAID)


def refunds_a_result_that_was_handed_over(patch):
    patch.setitem(orders.TRANSITIONS[OrderStage.READY], Event.PAID, OrderStage.FAILED)


def hands_over_before_payment(patch):
    patch.setitem(orders.TRANSITIONS[OrderStage.UNSETTLED], Event.REFUSED, OrderStage.READY)


def books_a_sale_as_a_deposit(patch):
    patch.setattr(Postings, "prove", lambda postings, sale, _: postings._void(sale))


def lets_one_payer_take_every_place(patch):
    line = Shares.of
    patch.setattr(Shares, "of", lambda shares, _: line(shares, "all"))


def takes_its_own_payment_for_a_theft(patch):
    patch.setattr(Backlog, "expect", lambda *_: None)


def never_resends_a_gateways_payment(patch):
    patch.setattr(Gateway, "_resume", lambda *_: asyncio.sleep(0))


def recalls_a_child_while_money_is_on_its_way(patch):
    patch.setattr(Teardown, "_await_last_funding", lambda *_: asyncio.sleep(0))


def repeats_payments_after_a_restore(patch):
    patch.setattr(RestoreGuard, "earlier_payment", lambda *_: None)


def refunds_orders_in_doubt_after_a_restore(patch):
    patch.setattr(RestoreGuard, "before_signing", lambda *_: None)


PLANTED = [
    (forgets_unfinished_payments, themes.spending, 0, "double payment"),
    (leaves_held_money_out_of_caps, themes.spending, 151, "exceeded"),
    (keeps_a_refused_payment_that_lands, themes.selling, 0, "neither result nor refund"),
    (refunds_a_result_that_was_handed_over, themes.selling, 0, "more results and refunds"),
    (hands_over_before_payment, themes.selling, 0, "handed over unpaid"),
    (books_a_sale_as_a_deposit, themes.selling, 0, "equity:deposits"),
    (lets_one_payer_take_every_place, themes.siege, 0, "honest buyer was not served"),
    (takes_its_own_payment_for_a_theft, themes.selling, 0, "false freeze"),
    (never_resends_a_gateways_payment, themes.thinking, 535, "never resent"),
    (
        recalls_a_child_while_money_is_on_its_way,
        themes.family,
        179,
        "left in the wallet of a child",
    ),
    (repeats_payments_after_a_restore, themes.restoring, 97, "double payment"),
    (refunds_orders_in_doubt_after_a_restore, themes.restoring, 337, "more results and refunds"),
]


@pytest.mark.parametrize(
    ("plant", "theme", "first_seed", "finding"), PLANTED, ids=[p[0].__name__ for p in PLANTED]
)
def test_it_catches_a_product_that(homes, monkeypatch, plant, theme, first_seed, finding):
    """`first_seed` only saves time: the search goes on if a change of the product moves it."""
    plant(monkeypatch)
    seeds = (seed for seed in range(first_seed, first_seed + 4000) if theme_of(seed) is theme)
    assert any(finding in str(simulate(seed, homes).findings) for seed in seeds)
