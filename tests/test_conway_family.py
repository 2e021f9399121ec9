"""Families that use Conway. `peers/test_conway_children.py` has a child that lives there."""

import asyncio

import pytest

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.owner.hosts import hosts_of
from tests.support.conway import at_conway
from tests.support.family import Family
from tests.support.market import new_address
from tests.support.provider import Raw


@pytest.fixture
def family(owner, conway, monkeypatch, closing):
    at_conway(owner, conway, "50", cents=3000)
    owner.set(models__payment="conway", lineage__require_approval="false")
    return closing(Family(owner, monkeypatch))


def test_a_set_up_that_always_fails_rents_once_and_what_still_bills_stays_in_sight(family, conway):
    family.root.set(lineage__host="conway")
    conway.faults.lose_reply, conway.faults.deletion_withdrawn = {"create_sandbox"}, True
    conway.faults.refuse["exec"] = Raw(200, {"stderr": "No space left", "exit_code": 1})
    family.spawn("Bo")
    family.root.live(10 * MINUTE, step=5 * MINUTE)
    [id_] = conway.machines
    assert (conway.calls["create_sandbox"], conway.calls["exec"]) == (1, 2)
    status = family.root.do("status")
    assert f"sandbox delete {id_}" in status and "cannot be cleaned up" in status

    conway.faults.deletion_withdrawn = False
    family.root.wait(5 * MINUTE)
    assert (family.statuses(), conway.machines) == ({"Bo": "cleaned_up"}, {})
    assert family.root.wallet == 50


def test_a_childs_sandbox_obeys_the_limits(family, conway):
    family.root.set(lineage__host="conway", treasury__minimum_reserve=25)
    assert "Conway credits, and $8.00 is refused: treasury.minimum_reserve" in family.spawn("Bo")
    assert conway.calls["create_sandbox"] == 0


def test_no_sandbox_is_rented_for_a_child_that_could_not_reach_its_chain(family):
    family.root.set(conway__api_url="https://conway.example")
    host = hosts_of(Core(Home.at(family.root.home)))("conway")
    with pytest.raises(AutomatonError, match="could not reach the practice network"):
        asyncio.run(host.prepare("bo"))


def test_a_local_child_has_its_own_account_and_its_credits_come_back(family, conway, monkeypatch):
    ada, friend = family.root, new_address()
    monkeypatch.setenv("CONWAY_API_KEY", next(iter(conway.keys)))
    ada.set(conway__sandbox_id="roots-own", sandbox__backend="conway", treasury__payees=friend)
    ada.set(models__critical="google:gemini-2.5-flash", treasury__max_hourly_transfer=7)
    family.spawn("Bo", "6")
    bo = family["Bo"]
    assert "conway.sandbox_id is not set" in bo.use("exec", command="true")
    address = bo.status["address"]
    assert conway.cents[address] > 490
    assert "Sent $1.00" in bo.use("transfer_credits", to_address=friend, amount_usd="1")
    assert "Sent $0.50" in ada.use("transfer_credits", to_address=friend, amount_usd="0.5")
    ada.set(treasury__max_hourly_transfer=2)
    assert "For the whole family" in bo.use("transfer_credits", to_address=friend, amount_usd="1")

    together, calls = conway.cents[address] + conway.cents[ada.address], conway.calls["chat"]
    ada.use("clean_up_child", name="Bo")
    assert conway.cents[ada.address] == together - (conway.calls["chat"] - calls)
