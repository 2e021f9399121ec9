"""The headline figures, as counts of tokens."""

from decimal import Decimal
from itertools import pairwise

import pytest

from benchmarks.cost import IDLE_MODELS, JOB, idle_day, replay_job


def test_the_30_turn_job_is_cheap_complete_and_booked_exactly(owner, provider, practice):
    meter = replay_job(owner, practice)

    assert len(meter.calls) == 30
    assert meter.calls[0][0] <= 2500
    assert meter.dollars() <= Decimal("0.125")
    assert meter.dollars(caching=False) <= Decimal("0.55")
    results = provider.results()
    assert len(results) == 29
    assert all(content in results for content in JOB["fixtures"].values())
    for earlier, later in pairwise(provider.requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]
    booked = Decimal(owner.json("report")["by_category"]["inference"])
    assert abs(booked - meter.dollars()) <= Decimal("0.0000005") * 30


@pytest.mark.parametrize("behaviour", IDLE_MODELS)
def test_an_idle_day_costs_two_cents_at_most(owner, behaviour):
    assert idle_day(owner, IDLE_MODELS[behaviour]) <= Decimal("0.02")
    assert owner.status["turns"] > 0
