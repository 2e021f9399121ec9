"""Families that use Conway. `peers/test_conway_children.py` has a child that lives there."""

import asyncio

import pytest

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.features.children.local_host import hosts_of
from tests.support.conway import at_conway, refusal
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
    assert id_ in status and "cannot be cleaned up" in status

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


def test_a_births_approval_names_the_rent_at_any_depth(family):
    family.spawn("Bo", "10")
    family.root.set(lineage__host="conway", lineage__require_approval="true")
    family.spawn("Cy")
    family.settle()
    family.spawn("Di", "1", by="Bo")
    family.settle()
    actions = [each["action"] for each in family.root.json("approvals")]
    assert len(actions) == 2 and all("rent every month" in action for action in actions)


def test_a_childs_sandbox_is_not_deleted_in_passing(family, conway):
    family.root.set(lineage__host="conway")
    conway.faults.refuse["exec"], conway.faults.deletion_withdrawn = refusal(403, "No"), True
    family.spawn("Bo")
    [id_], status = conway.machines, family.root.do("status")
    assert "children clean-up" in status and f"sandbox delete {id_}" not in status
    conway.faults.deletion_withdrawn = False
    delete = ("conway", "sandbox", "delete", id_, "--yes")
    assert "only copy of a child's key" in family.root.attempt(*delete).err and conway.machines
    family.root.do(*delete, "--lose-key")
    assert not conway.machines


def test_credits_for_a_child_wait_and_a_busy_conway_does_not_cost_it_its_own(family, conway):
    ada = family.root
    family.spawn("Bo", "6")
    family["Bo"].have_it()
    bo = family["Bo"].status["address"]
    assert "waits as request" in ada.use("transfer_credits", to_address=bo, amount_usd="1")
    for call in ("balance", "transfer"):
        conway.faults.refuse = {call: refusal(429, "Slow down")}
        assert "Slow down" in ada.attempt("children", "clean-up", "Bo", "--yes").err
    conway.faults.refuse.clear()
    ada.do("children", "clean-up", "Bo", "--yes")
    assert (family.statuses(), conway.cents[bo]) == ({"Bo": "cleaned_up"}, 0)


def test_a_child_is_not_cleaned_up_while_its_top_up_may_still_be_credited(family, conway):
    conway.faults.never_credits = True
    family.spawn("Bo", "6")
    family["Bo"].settle()
    assert "top-up" in family.root.attempt("children", "clean-up", "Bo", "--yes").err
    family.root.wait(10 * MINUTE)
    assert family.statuses() == {"Bo": "cleaned_up"}
    assert "no credits came" in family.root.notices("frozen")[0]
