"""A feature in one folder outside the package gets its tools, commands, pages and all the rest."""

import re
from decimal import Decimal

import pytest

from automaton import manifest
from automaton.core import clock_jumps, database
from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR
from automaton.core.home import Home
from automaton.core.usd import Usd
from automaton.money import accounts
from automaton.money.funds import Funds
from tests.example.money import CREDITS
from tests.support.dashboard import Dashboard
from tests.support.market import HTTP
from tests.support.provider import call, say

FRIEND = "0x90F8bf6A479f320ead074411a4B0e7944Ea8c9C1"


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(manifest, "FEATURES", [*manifest.FEATURES, "tests.example"])


def watered(owner):
    return [(each["plant"], each["litres"]) for each in owner.json("plants")]


def test_its_command_follows_its_setting_and_is_audited(ada):
    ada.set(garden__litres=3)
    assert ada.do("water", "rose", "--flood") == "Gave rose 30 litres.\n"
    assert watered(ada) == [("seedling", 1), ("rose", 30)]
    assert ada.json("audit")[-1]["detail"] == "watered rose"
    assert "garden.litres" in ada.attempt("config", "set", "garden.litres", "0").err
    assert re.search(r"Gardening:\n +water +Water a plant", ada.attempt("--help").out)


def test_its_page_has_a_button_that_sends_only_what_it_may(ada, closing):
    dashboard = closing(Dashboard(ada))
    assert 'data-action="water"' in dashboard.html("garden")
    assert dashboard.do("water", plant="rose").text == "Gave rose 2 litres."
    assert dashboard.do("water", plant="rose", flood=True).status_code == 400
    assert dashboard.do("plants").status_code == 404
    assert "rose: 2 litres" in dashboard.text("garden")
    assert "Waterings: 2" in dashboard.text("overview") and "Garden" in dashboard.text("money")


def test_the_model_reads_of_it_and_uses_its_tool_within_its_rule(owner, provider):
    owner.init().settle()
    for said in ("You keep a garden.", "water_plant", "# Watered\n- seedling"):
        assert said in provider.text_of(0)
    assert owner.use("water_plant", plant="rose").startswith("Gave rose 2 litres.")
    assert "A cactus needs none." in owner.use("water_plant", plant="cactus")
    owner.have_it(call("delegate", task="Water."), call("water_plant", plant="fern"), say("No."))
    assert any("A subtask may not use water_plant" in provider.text_of(-n) for n in (2, 3))
    assert watered(owner) == [("seedling", 1), ("rose", 2)]


def test_its_task_is_retried_and_its_rows_go_with_age(ada, monkeypatch):
    ada.live(HOUR)
    assert [notice["text"] for notice in ada.status["notices"]] == ["The weeds win."]
    (ada.workspace / "hoe").touch()
    ada.live(HOUR)
    assert ada.status["notices"] == []
    monkeypatch.setattr(database, "NEWEST_KEPT", 0)
    monkeypatch.setattr(clock_jumps, "DOUBT_SECONDS", 0)
    ada.wait(91 * DAY)
    assert watered(ada) == []


def test_it_serves_a_route_and_guards_the_gate(owner, practice):
    owner.join(practice, "100").set(treasury__payees=FRIEND, garden__closed="true")
    assert owner.during(HTTP.get, f"{owner.open_shop()}/plants").json() == ["seedling"]
    assert "The garden is closed." in owner.use("transfer_usdc", to_address=FRIEND, amount_usd=1)
    owner.set(garden__closed="false")
    assert owner.use("transfer_usdc", to_address=FRIEND, amount_usd=1).startswith("Sent $1")
    assert practice.balance(FRIEND) == 1


def test_it_pays_for_thinking_in_its_own_way(ada):
    books = Funds(Core(Home.at(ada.home), ada.clock)).books
    books.enter(Usd.parse("3"), debit=CREDITS, credit=accounts.CREDIT_DEPOSITS, memo="Harvest")
    ada.set(models__payment="harvest")
    allowance = ada.status["purses"][accounts.ALLOWANCE]
    ada.have_it()
    purses, cost = ada.status["purses"], Decimal(ada.json("logs")[-1]["cost"])
    assert (Decimal(purses[CREDITS]), purses[accounts.ALLOWANCE]) == (3 - cost, allowance)
    assert cost > 0


def test_it_takes_part_in_doctor_restore_and_retire(ada, heir, file):
    assert "Waterings: 1." in ada.attempt("doctor").out
    ada.do("backup", file)
    heir.do("restore", file, "--yes")
    assert watered(heir)[-1] == ("all, after a restore", 1)
    assert "Nobody will water the garden." in heir.attempt("retire", "--yes").err
