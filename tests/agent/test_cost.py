"""The headline figures, as counts of tokens."""

from decimal import Decimal
from itertools import pairwise

import pytest

from automaton.core.clock import DAY
from benchmarks import cost
from benchmarks.cost import IDLE_MODELS, JOB, idle_day
from benchmarks.counting import request_tokens


def booked(owner):
    return Decimal(owner.json("report")["by_category"]["inference"])


@pytest.mark.parametrize(
    ("watched", "most"), [pytest.param(True, "0.118", marks=pytest.mark.peer), (False, "0.059")]
)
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


@pytest.mark.parametrize(
    "behaviour",
    [pytest.param(name, marks=pytest.mark.peer if n else ()) for n, name in enumerate(IDLE_MODELS)],
)
def test_an_idle_day_costs_two_cents_at_most(owner, behaviour):
    assert idle_day(owner, IDLE_MODELS[behaviour]) <= Decimal("0.02")
    assert owner.status["turns"] > 0


def test_a_peers_request_counts_the_same_however_it_is_written():
    output, called = JOB["fixtures"]["fixtures/out01.txt"], {"name": "bash", "arguments": "{}"}

    def chat(content):
        return [
            {"role": "user", "content": content("Hello")},
            {"role": "assistant", "content": None, "tool_calls": [{"function": called}]},
            {"role": "tool", "content": content(output)},
        ]

    def in_parts(text):
        return [{"type": "text", "text": text[:2]}, {"type": "text", "text": text[2:]}]

    items = [
        {"role": "user", "content": in_parts("Hello")},
        {"type": "function_call", **called},
        {"type": "function_call_output", "output": in_parts(output)},
    ]
    plain = {"messages": chat(str)}
    for request in ({"messages": chat(in_parts)}, {"input": items}):
        assert request_tokens(request) == request_tokens(plain)
        assert cost.outputs_held(request) == 1
    # The empty list of tools, two framings, two roles, "Hello", and the call's name and arguments.
    assert len(request_tokens({"input": items[:2]})) == 1 + 6 + 2 + 1 + 2
