"""A clock that jumps and is put right does no harm, and a real absence still counts."""

from datetime import datetime
from decimal import Decimal

import pytest

from automaton.core import database
from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE
from automaton.core.clock_jumps import DOUBT_SECONDS, safe_now
from automaton.core.home import Home
from automaton.core.schedules import Schedules, next_occurrence
from tests.support.market import new_address
from tests.support.provider import call, error

JUMP = 400 * DAY + 5 * HOUR


def jump(owner, seconds):
    owner.clock.advance(seconds)
    owner.settle()


def seconds_until(owner, moment):
    return datetime.fromisoformat(moment).timestamp() - owner.clock.now()


def core_of(owner):
    return Core(Home.at(owner.home), owner.clock)


@pytest.mark.parametrize("budget", ["5", "1"])
@pytest.mark.parametrize("seconds", [JUMP, -JUMP])
def test_only_time_that_passed_is_charged(owner, budget, seconds):
    owner.init(budget=budget).settle()
    before = owner.json("report", "--days", "2")
    jump(owner, seconds)
    jump(owner, DAY + MINUTE - seconds)
    after = owner.json("report", "--days", "2")
    assert after["by_category"]["upkeep"] == "0.010000"
    assert after["deposits"] == before["deposits"] != "0.000000"
    assert owner.status["tier"] == "normal"
    owner.do("audit", "--verify")


def test_what_was_set_under_the_wrong_clock_comes_due_in_time(owner, practice):
    owner.join(practice, "100")
    owner.use("modify_heartbeat", action="add", name="daily", schedule="0 9 * * *", task="Look.")
    jump(owner, JUMP)
    owner.use("transfer_usdc", to_address=new_address(), amount_usd="1")
    owner.have_it(call("sleep", duration_seconds=2 * HOUR, reason="The oven."))
    owner.provider.script.clear()
    jump(owner, -JUMP)

    assert seconds_until(owner, owner.status["next_wake_at"]) == pytest.approx(2 * HOUR, abs=60)
    [approval] = owner.json("approvals")
    assert seconds_until(owner, approval["expires_at"]) == pytest.approx(DAY, abs=60)
    core = core_of(owner)
    [daily] = [each for each in Schedules(core).all() if "daily" in each.name]
    assert daily.due_at == next_occurrence("0 9 * * *", owner.clock.now(), core.zone)
    assert core.database.value("SELECT max(active_at) FROM jobs") <= owner.clock.now() + 60
    jump(owner, 2 * HOUR + MINUTE)
    assert "The oven." in str(owner.provider.requests[-1]["messages"][-1])


def test_a_back_off_under_the_wrong_clock_ends_in_time(ada):
    jump(ada, JUMP)
    ada.provider.otherwise = lambda _: error(401, "invalid_api_key")
    ada.do("say", "Hello.")
    ada.settle()
    wait = seconds_until(ada, ada.status["next_wake_at"])
    assert wait > 0
    jump(ada, -JUMP)
    assert seconds_until(ada, ada.status["next_wake_at"]) == pytest.approx(wait, abs=60)


def test_a_timer_outlasts_a_clock_that_is_set_back_and_put_right(ada):
    ada.have_it(call("sleep", duration_seconds=2 * HOUR))
    for seconds in (-JUMP, JUMP):
        jump(ada, seconds)
        assert seconds_until(ada, ada.status["next_wake_at"]) == pytest.approx(2 * HOUR, abs=60)


def test_a_jump_removes_nothing_and_a_real_absence_is_billed_and_cleaned_up(ada, monkeypatch):
    monkeypatch.setattr(database, "NEWEST_KEPT", 0)
    core, start = core_of(ada), ada.clock.now()

    def tiers():
        return core.database.value("SELECT count(*) FROM tiers WHERE at <= ?", start)

    kept = tiers()
    ada.clock.advance(JUMP)
    assert safe_now(core.database, core.clock) == start
    ada.settle()
    jump(ada, -JUMP)
    assert tiers() == kept > 0

    jump(ada, JUMP)
    assert Decimal(ada.json("report")["by_category"]["upkeep"]) == 4
    ada.live(DOUBT_SECONDS + DAY, step=DAY / 2)
    assert (tiers(), safe_now(core.database, core.clock)) == (0, ada.clock.now())


def test_a_message_from_before_the_clock_was_set_back_is_read_at_once(ada, provider, monkeypatch):
    ada.do("say", "Hello.")
    clock, said_at = ada.clock, ada.clock.now()
    clock.advance(-20)
    # A real clock moves between any two readings.
    monkeypatch.setattr(clock, "now", lambda: clock.advance(0.001) or type(clock).now(clock))
    ada.settle()
    assert "Hello." in provider.text_of()
    assert clock.now() < said_at
