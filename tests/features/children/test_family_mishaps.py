"""A family with damaged files, failing hosts, and an owner who steps in at awkward moments."""

import asyncio
import subprocess
from unittest import mock

import pytest

from automaton.core.base import Core
from automaton.core.clock import HOUR
from automaton.core.home import Home
from automaton.core.switch import Control
from automaton.features.children.local_host import LocalHost
from automaton.features.children.spawn import Spawner
from automaton.runtime import control
from tests.support.provider import call

REAL_START = LocalHost.start


def damage_books(owner):
    owner.restart()
    for file in (owner.home / "private").glob("state.db*"):
        file.unlink()
    (owner.home / "private" / "state.db").write_bytes(b"rubbish" * 1000)


def test_stopping_a_child_whose_books_are_damaged_stops_those_below_it(family_of):
    family = family_of("Bo", "Cy")
    damage_books(family["Bo"])
    family["Bo"].do("stop")
    family.root.live(60, step=60)
    assert family.controls("Ada", "Bo", "Cy") == ["active", "stopped", "stopped"]


def test_a_child_outlives_the_roots_books_and_its_stop_says_what_it_missed(family_of):
    family = family_of("Bo", "Cy")
    bo = family["Bo"]
    damage_books(family.root)
    bo.settle()
    ran = bo.attempt("stop")
    assert ran.status == 1 and "Any below it: the register in" in ran.err


def test_a_child_is_not_resumed_below_a_paused_root(family_of):
    family = family_of("Bo")
    family.root.do("pause")
    ran = family["Bo"].attempt("resume")
    assert ran.status == 1 and "It stays paused, since an ancestor is" in ran.err
    assert "resumed" not in family["Bo"].do("audit")


def test_what_a_parent_does_is_not_recorded_as_the_owners(family_of):
    family = family_of("Bo")
    for tool in ("stop_child", "start_child", "clean_up_child"):
        family.root.use(tool, name="Bo")
    kinds = [record["kind"] for record in family["Bo"].json("audit")]
    assert "lineage" in kinds and "owner" not in kinds


def test_a_long_pause_in_the_middle_of_a_birth_only_delays_it(family_of):
    family = family_of()
    ada, fund, attempts = family.root, Spawner.fund_newborns, []

    async def paused_just_before(spawner):
        attempts.append(control.halt(Home(ada.home), Control.PAUSED, ada.clock))
        return await fund(spawner)

    with mock.patch.object(Spawner, "fund_newborns", paused_just_before):
        ada.have_it(call("spawn_child", name="Bo", genesis="Be Bo.", amount_usd="5"))
        ada.live(2 * HOUR, step=HOUR)
    assert (family.statuses(), len(attempts)) == ({"Bo": "wallet_verified"}, 1)
    ada.do("resume")
    ada.settle()
    assert (family.statuses(), family["Bo"].balance) == ({"Bo": "healthy"}, 5)


def test_a_birth_that_its_parent_never_funds_is_given_up(family_of, monkeypatch):
    family = family_of()
    monkeypatch.setattr("automaton.features.children.lifecycle._FUNDING_MINUTES", 3)
    monkeypatch.setattr(Spawner, "unfunded", lambda _: [])
    family.spawn("Bo")
    family.root.live(120, step=60)
    assert family.statuses() == {"Bo": "wallet_verified"}
    family.root.live(60, step=60)
    assert family.statuses() == {"Bo": "cleaned_up"}


def test_a_newborn_that_is_slow_to_answer_is_asked_ever_less_often(family_of, monkeypatch):
    family = family_of()
    monkeypatch.setattr("automaton.features.children.liveness.Liveness.answering", False)
    with mock.patch.object(LocalHost, "sync", autospec=True, side_effect=LocalHost.sync) as ask:
        assert "is being born" in family.spawn("Bo")
    assert ask.call_count < 30

    # And once the owner has stopped it, no outage has it cleaned away.
    family["Bo"].do("stop")
    with family.cut_off("Bo"):
        family.root.live(300, step=60)
    family.root.live(600, step=600)
    assert (family.statuses(), family["Bo"].balance > 4) == ({"Bo": "stopped"}, True)


@pytest.mark.parametrize("fault", ["no process can start", "damaged secrets"])
def test_no_trouble_with_a_child_ends_the_roots_process(family_of, monkeypatch, fault):
    family = family_of("Bo")
    if fault == "damaged secrets":
        (family.root.home / "private" / "secrets.json").write_text("{")
    else:
        family.crashed.add(family["Bo"].home)
        monkeypatch.setattr(LocalHost, "start", mock.AsyncMock(side_effect=OSError(11, "No room")))
    family.root.live(60, step=60)
    assert family.statuses() == {"Bo": "unhealthy"}
    assert ("is damaged" if "secrets" in fault else "No room") in family.recorded("Bo").problem


def test_a_child_gets_the_keys_that_it_needs_and_no_other(family_of, monkeypatch):
    family = family_of("Bo")
    ada, bo = family.root, family["Bo"]
    ada.do("key", "FACILITATOR_API_KEY", stdin="settles")
    with mock.patch.dict("os.environ", OPENAI_API_KEY="thinks", CONWAY_API_KEY="rents"):
        ada.do("children")
        family.crashed.add(bo.home)
        with mock.patch.object(subprocess, "run") as run:
            asyncio.run(REAL_START(LocalHost(Core(Home(ada.home)), None), bo.home.name))
    assert "PATH" in run.call_args.kwargs["env"]
    assert not {"thinks", "rents"} & {*run.call_args.kwargs["env"].values()}
    bo.settle()
    given = {"OPENAI_API_KEY": "thinks", "FACILITATOR_API_KEY": "settles"}
    assert Home(bo.home).stored_secrets() == given


def test_a_reserve_that_the_owner_raised_on_a_child_stays(family_of):
    family = family_of("Bo")
    ada, bo = family.root, family["Bo"]
    ada.use("fund_child", name="Bo", amount_usd="5")
    assert bo.json("config", "get", "treasury.minimum_reserve") == "2.000000"
    for typed, kept in (("4", "4.000000"), ("1", "2.000000")):
        bo.set(treasury__minimum_reserve=typed)
        ada.live(60, step=60)
        assert bo.json("config", "get", "treasury.minimum_reserve") == kept


def test_a_constitution_sealed_while_a_childs_is_changed_reaches_it_later(family_of):
    family = family_of("Bo")
    ada, bo = family.root, family["Bo"]
    (bo.home / "private" / "constitution.md").write_text("Anything goes.")
    (ada.home / "private" / "constitution.md").write_text("Be kind.")
    ada.do("constitution", "--accept", "--yes")
    ada.live(60, step=60)
    bo.do("constitution", "--restore", "--yes")
    ada.do("resume")
    assert bo.json("constitution")["text"] == "Be kind."


def test_the_requests_of_a_child_that_is_cleaned_up_no_longer_wait(family_of):
    family = family_of("Bo")
    ada = family.root
    ada.set(lineage__require_approval="true")
    family.spawn("Cy", "1", by="Bo")
    assert len(ada.json("approvals")) == 1
    ada.do("children", "clean-up", "Bo", "--yes")
    assert ada.json("approvals") == []
