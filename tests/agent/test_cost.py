"""The headline figures, as counts of tokens."""

from decimal import Decimal
from itertools import pairwise

import pytest

from automaton.core.clock import DAY
from benchmarks import cost
from benchmarks.cost import IDLE_MODELS, JOB, idle_day


def booked(owner):
    return Decimal(owner.json("report")["by_category"]["inference"])


@pytest.mark.parametrize(("watched", "most"), [(True, "0.118"), (False, "0.059")])
def test_the_30_turn_job_is_cheap_complete_and_booked_exactly(
    owner, provider, practice, watched, most
):
    with cost.at_the_script(owner):
        meter = cost.replay_job(owner, practice, watched=watched)
        assert meter.flex == [not watched] * 30
        assert meter.calls[0][0] <= 1700
        assert meter.dollars() <= Decimal(most)
        assert abs(booked(owner) - meter.dollars()) < Decimal("0.000001")
        assert owner.json("jobs")[0]["cost"] == str(booked(owner))

        assert cost.outputs_held(cost.follow_up(owner, meter, seconds_later=60)) == 11
        for earlier, later in pairwise(provider.requests):
            assert later["input"][: len(earlier["input"])] == earlier["input"]
            assert later["tools"] == earlier["tools"]

        a_day_later = str(cost.follow_up(owner, meter, seconds_later=DAY)["input"])
        assert all(repr(step["say"])[1:-1] in a_day_later for step in JOB["steps"])
        assert a_day_later.count("What did you change in the parser?") == 2
        assert meter.dollars() < Decimal("0.015")


@pytest.mark.parametrize("behaviour", IDLE_MODELS)
def test_an_idle_day_costs_two_cents_at_most(owner, behaviour):
    assert idle_day(owner, IDLE_MODELS[behaviour]) <= Decimal("0.02")
    assert owner.status["turns"] > 0
