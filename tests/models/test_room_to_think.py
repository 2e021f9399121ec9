"""The output limit, the reasoning effort, the context window and each reason to stop."""

import asyncio
import threading

import pytest

from automaton.core.clock import DAY
from automaton.core.usd import Usd
from automaton.models.messages import Stop
from automaton.models.metered import HistoryRejectedError, ModelUnavailableError
from automaton.money.funds import Tier
from tests.support.provider import Answer, Raw, call, error, say
from tests.support.thinking import costs, every_wire, request, usage, with_results

BIG_FILE = "print('a line of the program')\n" * 600
ALL_REASONING = Answer(reasoning="Hm, hm.", cut_off=True)
NO_TOOLS = "Function tools with reasoning_effort are not supported in /v1/chat/completions."


def limits(provider):
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    return [next(r[name] for name in names if name in r) for r in provider.requests]


def efforts(provider):
    return [
        r.get("reasoning_effort")
        or (r.get("reasoning") or r.get("output_config", {})).get("effort")
        for r in provider.requests
    ]


def test_a_file_of_18_kb_is_written_at_the_first_try(ada, provider):
    def write(request):
        fits = request["max_completion_tokens"] > len(BIG_FILE) / 3
        return call("write_file", path="big.py", content=BIG_FILE) if fits else ALL_REASONING

    ada.have_it(write)
    assert (ada.workspace / "big.py").read_text() == BIG_FILE
    assert limits(provider) == [32_000, 32_000]


@every_wire
def test_a_small_balance_gives_a_share_first_and_all_of_it_to_a_cut_reply(
    caller_on, provider, wire
):
    caller = caller_on(wire, budget="0.51")
    reply = caller.think(say("Half a sen", cut_off=True), say("A whole sentence."))
    first, second = limits(provider)
    assert (10_000 < first < 12_000, second) == (True, 32_000)
    assert (reply.stop, reply.response.text) == (Stop.DONE, "A whole sentence.")
    assert caller.texts[-1] == "A whole sentence."
    assert (reply.cost, len(costs(caller.owner))) == (caller.budget.spent, 2)


def test_calls_that_only_each_others_holds_are_in_the_way_of_all_succeed(caller_on, provider):
    caller, go_on = caller_on(budget="0.15"), threading.Event()
    tasks = [caller.begin(say("Hi.", wait=go_on)) for _ in range(6)]
    caller.until(lambda: len(provider.requests) >= 3)
    assert limits(provider).count(4096) == 2
    go_on.set()
    assert [r.response.text for r in caller.run(asyncio.gather(*tasks))] == ["Hi."] * 6
    caller.assert_books_match_the_tab()


@every_wire
def test_a_cut_reply_with_no_more_room_is_handed_over_as_cut(caller_on, provider, wire):
    caller = caller_on(wire)
    text = caller.think(say("Half a sen", cut_off=True))
    assert (text.stop, text.response.text) == (Stop.CUT, "Half a sen")
    calls = [("exec", '{"command": "ls"}'), ("exec", '{"command": "ec')]
    reply = caller.think(Answer(calls=calls, cut_off=True))
    assert reply.stop is Stop.CUT
    assert [c.arguments for c in reply.response.tool_calls] == ['{"command": "ls"}', "{}"]
    assert len(provider.requests) == 2


def test_a_broken_call_that_used_the_whole_limit_is_cut_whatever_the_server_says(caller_on):
    answer = Answer(calls=[("exec", '{"command": "ec')], usage=usage(1000, 32_000))
    assert caller_on().think(answer).stop is Stop.CUT


@pytest.mark.parametrize(
    ("wire", "model"),
    [
        ("chat", "openai:gpt-6-luna"),
        ("responses", "openai:gpt-6-luna"),
        ("anthropic", "anthropic:claude-sonnet-5-5"),
    ],
)
def test_all_reasoning_is_asked_once_more_at_lower_effort(caller_on, provider, wire, model):
    caller = caller_on(wire, model=model)
    assert caller.think(ALL_REASONING, say("Yes.")).response.text == "Yes."
    with pytest.raises(ModelUnavailableError, match=r"no answer.*32,000.*max_output_tokens"):
        caller.think(ALL_REASONING, ALL_REASONING)
    assert efforts(provider) == ["medium", "low"] * 2
    caller.assert_books_match_the_tab()


def test_all_reasoning_for_want_of_money_says_so(caller_on):
    caller = caller_on(model="openai:gpt-6-sol")
    caller.budget.allowed = Usd.parse("0.05")
    with pytest.raises(ModelUnavailableError, match="the money covered no more"):
        caller.think(ALL_REASONING, ALL_REASONING)


@every_wire
def test_silence_means_finished_after_a_tool_result_and_is_a_fault_otherwise(
    caller_on, provider, wire
):
    caller = caller_on(wire)
    asked = with_results(request(), caller.think(call("exec", command="ls")))
    reply = caller.think(Answer(), asked=asked)
    assert (reply.stop, reply.response.is_empty, caller.owner.notices()) == (Stop.DONE, True, [])
    with pytest.raises(ModelUnavailableError, match="empty reply"):
        caller.think(Answer(), asked=request("And?", history=[*asked.messages, reply.response]))
    assert len(provider.requests) == 3


@every_wire
@pytest.mark.parametrize("streams", [True, False])
def test_a_refusal_keeps_its_words_and_is_no_fault(caller_on, provider, wire, streams):
    caller, provider.streams = caller_on(wire), streams
    reply = caller.think(Answer(refusal="I cannot help with that."))
    assert (reply.stop, reply.response.text) == (Stop.REFUSED, "I cannot help with that.")
    assert (caller.think().stop, caller.owner.notices()) == (Stop.DONE, [])


def test_a_refusal_goes_to_the_fallback_and_stands_if_that_fails(caller_on):
    caller = caller_on(models__fallback="openai:gpt-6-luna")
    assert caller.think(Answer(refusal="No."), say("Yes.")).model == "openai:gpt-6-luna"
    reply = caller.think(Answer(refusal="No."), error(500, "server_error"))
    assert (reply.model, reply.stop, reply.response.text) == ("openai:gpt-5.2", "refused", "No.")


def test_a_content_filter_that_answers_with_an_error_is_a_free_refusal(caller_on):
    reply = caller_on().think(error(400, "content_policy_violation", "Not allowed."))
    assert (reply.stop, reply.response.text, reply.cost.micros) == ("refused", "Not allowed.", 0)


@pytest.mark.parametrize(
    ("model", "setting", "asked"),
    [
        ("gpt-6-luna", None, ["medium", "medium", "low", "none"]),
        ("gpt-6.1-sol", None, ["medium", "medium", "low", "low"]),
        ("gpt-5.2", None, [None] * 4),
        ("gpt-5.2", "high", ["high"] * 4),
        ("local-model", None, [None] * 4),
        ("local-model", "low", ["low"] * 4),
    ],
)
def test_effort_falls_with_the_tier_and_is_never_switched_on_unasked(
    caller_on, provider, model, setting, asked
):
    caller = caller_on(model=f"openai:{model}", **({"models__effort": setting} if setting else {}))
    for tier in Tier.HIGH.and_poorer():
        caller.think(tier=tier)
    assert efforts(provider) == asked


def test_an_effort_that_the_server_rejects_is_left_out(caller_on, provider):
    caller = caller_on(model="openai:local-model", models__effort="low")
    provider.rejected_fields = {"reasoning_effort"}
    caller.think()
    assert efforts(provider) == ["low", None]


def test_a_model_that_takes_no_tools_while_it_reasons_stops_reasoning(owner, provider):
    provider.otherwise = lambda request: (
        say("Done.") if request["reasoning_effort"] == "none" else error(400, "invalid", NO_TOOLS)
    )
    owner.init(model="openai:gpt-6-luna").settle()
    owner.have_it()
    assert (efforts(provider), owner.notices("fault")) == (["medium", "none", "none"], [])


def test_one_that_cannot_stop_is_asked_through_the_responses_api(owner, provider):
    provider.otherwise = lambda request: (
        say("Done.") if "input" in request else error(400, "invalid", NO_TOOLS)
    )
    owner.init(model="openai:gpt-6.1-sol").settle()
    assert (efforts(provider)[-1], owner.notices()) == ("medium", ["Done."])


@pytest.mark.parametrize(
    ("status", "words", "learned"),
    [
        (400, "max_tokens is too large: 32000. It supports at most 16384 completion tokens", 16384),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        (400, "max_tokens: 32000 > 8192, the most output tokens for claude-x-20241022", 8192),
        (400, "maxOutputTokens has a range from 1 (inclusive) to 8193 (exclusive)", 8192),
        (402, "Add credits, or ask for fewer max_tokens: 32000 asked, 5,000 affordable", 5000),
        (422, "max_completion_tokens is too high", 4096),
    ],
)
def test_a_limit_that_the_server_names_is_learned(caller_on, provider, status, words, learned):
    caller = caller_on()
    caller.think(error(status, "invalid_request_error", words))
    caller.think()
    assert (limits(provider), len(costs(caller.owner))) == ([32_000, learned, learned], 2)


def test_a_server_that_wants_the_limits_other_name_gets_it(caller_on, provider):
    provider.rejected_fields = {"max_completion_tokens"}
    caller_on().think()
    assert provider.requests[1]["max_tokens"] == 32_000


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "The maximum context length is 8192 tokens. You asked 33010 (1010 + 32000)."),
        (413, "Request too large on tokens per minute (TPM): Limit 8192, Requested 33050"),
    ],
)
def test_a_limit_that_overflows_the_window_shrinks_and_the_history_stays(
    caller_on, provider, status, words
):
    caller = caller_on()
    caller.think(error(status, "invalid_request_error", words))
    assert limits(provider) == [32_000, 8192 - 1200]
    assert caller.inference.window(Tier.NORMAL) == 6144


@pytest.mark.parametrize(
    ("rejection", "window"),
    [
        (error(500, "server_error", "Context size has been exceeded."), 368_000),
        (Raw(400, {"error": {"message": "It exceeds the context size", "n_ctx": 4096}}), 3072),
        (Raw(200, {"error": "Prompt is too long: 210000 tokens > 200000 maximum"}), 168_000),
        (Raw(400, [{"error": {"message": "The input token count (9) exceeds it."}}]), 368_000),
        (Raw(422, {"detail": "The maximum prompt length is 16,384 tokens"}), 12_288),
        (Raw(413, b"<html><title>413 Request Entity Too Large</title>"), 368_000),
    ],
)
def test_too_long_is_recognized_in_any_wording(caller_on, rejection, window):
    caller = caller_on()
    asked = with_results(request(), caller.think(call("exec", command="ls")))
    with pytest.raises(HistoryRejectedError) as raised:
        caller.think(rejection, asked=asked)
    assert raised.value.too_long
    assert (caller.inference.window(Tier.NORMAL), len(costs(caller.owner))) == (window, 1)
    caller.owner.clock.advance(DAY)
    assert caller.inference.window(Tier.NORMAL) == 368_000


def test_another_rejection_of_the_history_is_not_too_long(caller_on):
    caller = caller_on()
    asked = with_results(request(), caller.think(call("exec", command="ls")))
    with pytest.raises(HistoryRejectedError) as raised:
        caller.think(error(400, "invalid_request_error", "Bad role."), asked=asked)
    assert not raised.value.too_long


def test_the_window_is_the_owners_or_the_listed_one_or_unknown(caller_on, provider):
    caller = caller_on("responses", model="openai:mystery")
    assert caller.inference.window(Tier.NORMAL) is None
    caller.owner.set(models__low_compute="anthropic:claude-haiku-4-5")
    assert caller.inference.window(Tier.LOW_COMPUTE) == 168_000
    caller.owner.set(models__context_tokens=8000)
    assert caller.inference.window(Tier.NORMAL) == 6000
    seconds = [caller.inference.cache_seconds(t) for t in (Tier.NORMAL, Tier.LOW_COMPUTE)]
    assert seconds == [1800, 300]


def test_a_silently_cut_request_is_noticed_and_the_cure_is_told(caller_on):
    caller, long = caller_on(model="ollama:qwen3"), request("Keep to every rule here. " * 1200)
    for _ in range(2):
        caller.think(say("Hi.", usage=usage(3900, 5)), asked=long)
    [notice] = caller.owner.notices("fault")
    assert "4,096 tokens" in notice and "OLLAMA_CONTEXT_LENGTH=64000" in notice
    assert caller.inference.window(Tier.NORMAL) == 3072

    caller.owner.set(models__context_tokens=64_000)
    assert caller.inference.window(Tier.NORMAL) == 48_000
    caller.think(say("Hi.", usage=usage(7300, 5)), asked=long)
    assert caller.owner.status["notices"] == []


@pytest.mark.parametrize(
    ("text", "counted"),
    [
        ("Keep to every rule here. " * 1200, 7300),
        ("Keep to every rule here. " * 1200, 0),
        ("-" * 60_000, 2000),
        ("internationalization " * 2000, 4000),
    ],
    ids=["prose", "no count", "one character", "long words"],
)
def test_a_request_that_was_read_whole_raises_no_alarm(caller_on, text, counted):
    caller = caller_on(model="ollama:qwen3")
    caller.think(say("Hi.", usage=usage(counted, 5)), asked=request(text))
    assert (caller.owner.notices(), caller.inference.window(Tier.NORMAL)) == ([], None)
