"""Tiers, upkeep, death and revival."""

from decimal import Decimal

import pytest

from automaton.core.clock import DAY, HOUR
from tests.support.provider import call, say

LADDER = ("--cheap-model", "openai:gpt-5-mini", "--cheapest-model", "openai:gpt-4.1-nano")


def test_an_agent_does_a_job_pays_for_it_and_sleeps(owner, provider):
    owner.init("--message", "Write a greeter.")
    assert owner.status["state"] == "setup"
    provider.script = [
        call("write_file", path="app/hi.sh", content="echo hello $1"),
        call("exec", command="sh app/hi.sh world"),
        say("It greets."),
    ]
    ran = owner.run_until_idle()

    assert (ran.status, ran.err) == (0, "")
    assert "turn 3 (owner) openai:gpt-5.2 $0.002450" in ran.out
    assert "Write a greeter." in provider.text_of(0)
    assert provider.results() == ["Written.", "hello world\n"]
    status = owner.status
    assert (status["state"], status["turns"], status["next_wake_at"]) == ("sleeping", 3, None)
    assert (status["balance"], status["held"]) == ("4.992650", "0.000000")
    assert owner.notices() == ["It greets."]
    assert [turn["tools"] for turn in owner.json("logs")][1][0]["name"] == "exec"


@pytest.mark.parametrize(
    ("budget", "tier", "model"),
    [
        ("5.000001", "high", "gpt-5.2"),
        ("5", "normal", "gpt-5.2"),
        ("0.500001", "normal", "gpt-5.2"),
        ("0.50", "low_compute", "gpt-5-mini"),
        ("0.100001", "low_compute", "gpt-5-mini"),
        ("0.10", "critical", "gpt-4.1-nano"),
    ],
)
def test_the_balance_picks_the_tier_and_the_tier_the_model(owner, provider, budget, tier, model):
    owner.init(*LADDER, budget=budget)
    assert owner.status["tier"] == tier
    owner.settle()
    assert provider.models == [model]


def test_each_rich_tier_has_its_own_model(owner, provider):
    owner.init(budget="5.001").set(models__high="openai:gpt-5.4")
    provider.script = [call("exec", command="true")]
    owner.settle()
    assert provider.models == ["gpt-5.4", "gpt-5.2"]


def test_the_model_is_told_its_balance_and_runway_at_every_turn(ada, provider):
    ada.have_it(call("exec", command="echo 1"))
    assert provider.text_of(0).endswith("[balance $4.997, runway 401 days, tier normal]")
    assert provider.text_of(1).endswith("[balance $4.995, runway 335 days, tier normal]")


def test_zero_is_critical_and_messages_wait_for_money(owner, provider):
    owner.init(budget="0").do("say", "Anyone there?")
    owner.live(3 * HOUR)
    assert owner.status["next_wake_at"] is not None
    assert (owner.status["tier"], owner.status["state"]) == ("critical", "critical")
    assert provider.requests == []
    assert len(owner.notices("distress")) == len(owner.notices("brake")) == 1

    owner.do("fund", "1")
    owner.settle()
    assert "Anyone there?" in provider.text_of(0)
    assert owner.status["notices"] == []


def test_it_dies_in_debt_owes_nothing_while_dead_and_revives_when_funded(ada, provider):
    ada.do("fund", "--take", "4.97")
    ada.live_days(30)
    assert (ada.status["state"], ada.status["tier"]) == ("dead", "dead")
    assert ada.balance == Decimal("-0.002450")
    assert len(ada.notices("death")) == 1
    ada.do("say", "Are you dead?")
    ada.settle()
    assert provider.requests == []

    ada.do("fund", "$2")
    assert ada.balance == Decimal("1.997550")
    ada.settle()
    assert "revived" in provider.text_of(0)
    assert "Are you dead?" in provider.text_of(0)
    assert ada.status["state"] == "sleeping"
    assert len(ada.notices("revival")) == 1


def test_funding_less_than_the_debt_does_not_revive(owner, provider):
    owner.init(budget="0").live_days(2)
    owner.do("fund", "0.005")
    owner.settle()
    assert (owner.status["state"], provider.requests) == ("dead", [])


def test_upkeep_follows_the_calendar_while_the_process_is_down(owner):
    owner.init(budget="1")
    owner.clock.advance(10.5 * DAY)
    assert owner.balance == Decimal("0.90")
    owner.clock.advance(1000 * DAY)
    assert owner.balance == Decimal("-0.01")


@pytest.mark.parametrize("halt", ["pause", "stop"])
def test_upkeep_stands_still_while_paused_or_stopped(owner, halt):
    owner.init(budget="1").clock.advance(1.5 * DAY)
    owner.do(halt)
    owner.clock.advance(50 * DAY)
    owner.do("resume")
    assert owner.balance == Decimal("0.99")
    owner.clock.advance(0.6 * DAY)
    assert owner.balance == Decimal("0.98")


def test_a_new_rent_is_not_charged_for_the_past(owner):
    owner.init().clock.advance(0.5 * DAY)
    owner.set(upkeep_per_day="2")
    assert owner.balance == 5
    owner.clock.advance(DAY)
    assert owner.balance == 3


def test_a_clock_set_back_charges_nothing_twice(owner):
    owner.init(budget="1").clock.advance(3.1 * DAY)
    assert owner.balance == Decimal("0.97")
    owner.clock.advance(-2 * DAY)
    owner.do("fund", "1")
    owner.clock.advance(2 * DAY)
    assert owner.balance == Decimal("1.97")


def test_deposits_are_not_revenue(ada):
    ada.do("fund", "20")
    ada.live_days(14)
    report = ada.json("report")
    assert (report["revenue"], report["deposits"]) == ("0.000000", "25.000000")
    assert report["by_category"] == {
        "inference": "0.002450",
        "upkeep": "0.140000",
        "purchases": "0.000000",
        "transfers": "0.000000",
    }
    assert report["expenses"] == "0.142450"
    assert ada.json("report", "--days", "7")["expenses"] == "0.070000"


def test_an_entry_made_under_a_future_clock_does_not_stop_the_windows(ada):
    ada.clock.advance(100 * DAY)
    ada.do("fund", "1")
    ada.clock.advance(-100 * DAY)
    ada.have_it()
    ada.clock.advance(2 * DAY)
    assert ada.json("report", "--days", "1")["by_category"]["inference"] == "0.000000"
    assert ada.json("report", "--days", "3")["deposits"] == "6.000000"
