"""Models that waste money, and what stops them."""

from datetime import datetime
from decimal import Decimal
from itertools import count, cycle, pairwise

from automaton.core.clock import DAY, HOUR
from tests.support.provider import Answer, call, say

NAP = call("sleep", duration_seconds=60)


def echoing(**usage):
    numbers = count()
    tokens = {"prompt_tokens": 1000, "completion_tokens": 50} | usage
    tokens["total_tokens"] = sum(tokens.values())
    return lambda _: Answer(calls=[("exec", {"command": f"echo {next(numbers)}"})], usage=tokens)


def spent(owner):
    return Decimal(owner.json("report")["by_category"]["inference"])


def hours_to_next_wake(owner):
    at = datetime.fromisoformat(owner.status["next_wake_at"]).timestamp()
    return round((at - owner.clock.now()) / HOUR, 2)


def test_rotating_status_tools_ends_the_wake_in_three_turns(owner, provider):
    tools = cycle(["check_credits", "system_synopsis", "list_skills", "recall_facts"])
    provider.otherwise = lambda _: call(next(tools))
    owner.init().settle()
    assert "another turn that learns and changes nothing ends this wake" in provider.text_of()
    owner.live(2 * HOUR)
    assert len(provider.requests) == 3
    assert "learned and changed nothing" in owner.notices("brake")[0]


def test_repeating_a_command_with_the_same_output_ends_the_wake(owner, provider):
    provider.otherwise = call("exec", command="ls")
    owner.init().settle()
    assert len(provider.requests) == 4


def test_a_refusal_that_alternates_with_writes_ends_the_wake(owner, provider):
    steps = (
        step
        for n in count()
        for step in (call("read_file", path="../x"), call("write_file", path="n", content=str(n)))
    )
    provider.otherwise = lambda _: next(steps)
    owner.init().settle()
    assert len(provider.requests) == 5
    assert "the same error" in owner.notices("brake")[0]


def test_an_owners_job_stops_at_the_turn_cap_and_asks(ada, provider):
    ada.set(pace__max_turns=5)
    provider.otherwise = echoing()
    ada.do("say", "Count for ever.")
    ada.live(DAY, step=HOUR)
    assert len(provider.requests) == 5
    assert "turns left in this wake: 1" in provider.text_of()
    assert "Shall it go on?" in ada.notices("brake")[0]

    ada.do("say", "go on")
    ada.settle()
    assert len(provider.requests) == 10
    assert "Count for ever." in provider.text_of(5)
    assert provider.results(5) == [f"{n}\n" for n in range(5)]
    assert [job["state"] for job in ada.json("jobs")] == ["done", "unfinished", "unfinished"]


def test_a_wake_never_costs_more_than_its_cap(ada, provider):
    ada.set(pace__max_per_wake="0.05")
    before = spent(ada)
    provider.otherwise = echoing(completion_tokens=500)
    ada.do("say", "Count for ever.")
    ada.settle()
    assert Decimal("0.03") < spent(ada) - before <= Decimal("0.05")
    assert "pace.max_per_wake" in ada.notices("brake")[0]


def test_unasked_thinking_keeps_to_a_fifth_of_the_balance_a_day(owner, provider):
    provider.otherwise = echoing(completion_tokens=500)
    owner.init(budget="1").settle()
    owner.live(23 * HOUR, step=HOUR)
    assert Decimal("0.18") < spent(owner) <= Decimal("0.20")
    assert any("daily pace" in text for text in owner.notices("brake"))

    owner.live(3 * HOUR, step=HOUR)
    assert Decimal("0.30") < spent(owner) <= Decimal("0.37")


def test_the_owner_is_answered_when_the_pace_is_used_up(owner, provider):
    provider.otherwise = echoing(completion_tokens=500)
    owner.init().set(pace__max_daily="0.03")
    owner.settle()
    assert spent(owner) <= Decimal("0.03")
    owner.have_it()
    assert owner.notices("message") == ["Done."]


def test_the_pace_is_never_below_two_cents(owner, provider):
    owner.init().set(pace__daily_share=0)
    provider.otherwise = echoing()
    owner.settle()
    assert 0 < spent(owner) <= Decimal("0.02")


def test_the_daily_inference_cap_holds_for_the_owners_jobs_too(ada, provider):
    ada.set(treasury__max_inference_daily="0.03")
    provider.otherwise = echoing()
    ada.do("say", "Count.")
    ada.settle()
    assert spent(ada) <= Decimal("0.03")
    assert "treasury.max_inference_daily" in ada.status["notices"][0]["text"]
    asked = len(provider.requests)
    provider.script = [say("Finished.")]
    ada.live(DAY + HOUR, step=HOUR)
    assert len(provider.requests) == asked + 1


def test_rest_doubles_up_to_a_day_on_the_cheap_model(owner, provider):
    moments = []
    provider.otherwise = lambda _: moments.append(owner.clock.now()) or NAP
    owner.init("--cheap-model", "openai:gpt-5-mini").settle()
    owner.live_days(4)
    gaps = [round((later - earlier) / HOUR) for earlier, later in pairwise(moments)]
    assert gaps == [1, 2, 4, 8, 16, 24, 24]
    assert provider.models == ["gpt-5.2"] + ["gpt-5-mini"] * 7
    assert len(owner.notices("brake")) == 1


def test_progress_ends_the_rest_and_earns_the_usual_model(owner, provider):
    provider.otherwise = NAP
    owner.init("--cheap-model", "openai:gpt-5-mini").settle()
    provider.script = [call("write_file", path="a", content="work")]
    owner.live(HOUR, step=HOUR)
    assert provider.models == ["gpt-5.2", "gpt-5-mini", "gpt-5.2"]
    assert hours_to_next_wake(owner) == 0.02


def test_looking_at_the_clock_is_not_progress(owner, provider):
    steps = cycle([call("exec", command="date +%s%N"), NAP])
    provider.otherwise = lambda _: next(steps)
    owner.init().settle()
    owner.live(60, step=60)
    assert hours_to_next_wake(owner) == 1


def test_a_deposit_or_the_owner_ends_the_rest(owner, provider):
    provider.otherwise = NAP
    owner.init().settle()
    owner.live(3 * HOUR, step=HOUR)
    assert hours_to_next_wake(owner) == 4
    owner.do("fund", "1")
    assert hours_to_next_wake(owner) == 0.02

    owner.live(60, step=60)
    assert hours_to_next_wake(owner) == 1
    owner.do("say", "Hello.")
    owner.settle()
    assert hours_to_next_wake(owner) == 0.02


def test_the_owner_can_turn_rest_off(owner, provider):
    provider.otherwise = NAP
    owner.init().set(pace__rest_seconds=0)
    owner.settle()
    assert hours_to_next_wake(owner) == 0.02
