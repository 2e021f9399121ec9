"""Prices, holds, providers and their faults."""

import time
from decimal import Decimal

import pytest

from automaton.core.clock import HOUR, MINUTE
from tests.support.provider import HANG_UP, Answer, Raw, error, say
from tests.support.thinking import costs, usage


@pytest.mark.parametrize(
    ("reported", "cost"),
    [
        (usage(10_000, 500), "0.024500"),
        (usage(10_000, 500, prompt_tokens_details={"cached_tokens": 9000}), "0.010325"),
        (usage(10_000, 500, completion_tokens_details={"reasoning_tokens": 400}), "0.024500"),
        # Some servers count reasoning only in the total.
        (usage(10_000, 100, total_tokens=10_500), "0.024500"),
    ],
)
def test_the_real_cost_is_booked(owner, provider, reported, cost):
    provider.script = [say("Hi.", usage=reported)]
    owner.init().settle()
    assert costs(owner) == [cost]


@pytest.mark.parametrize(
    "reported",
    [
        None,
        usage(0, 0),
        usage(10**19, 1),
        usage(10, 5, prompt_tokens_details={"cached_tokens": 99}),
    ],
)
def test_a_reply_without_usable_counts_is_booked_at_an_estimate(owner, provider, reported):
    provider.script = [say("Hi.", usage=reported)]
    owner.init().settle()
    assert Decimal("0.001") < Decimal(costs(owner)[0]) < Decimal("0.006")
    assert "estimated" in owner.json("ledger")[-1]["memo"]


@pytest.mark.parametrize("loss", [HANG_UP, Raw(200, b"<html>"), Raw(504, {})])
def test_a_lost_answer_is_booked_at_an_estimate_and_asked_again(owner, provider, loss):
    provider.script = [loss, say("Hi.")]
    owner.init().settle()
    lost, answered = costs(owner)
    assert Decimal(lost) > Decimal(answered) > 0
    assert owner.notices("message") == ["Hi."]
    assert owner.status["held"] == "0.000000"


def test_a_call_that_times_out_is_booked(owner, provider):
    provider.script = [lambda _: time.sleep(1.5) or say("Late.")]
    owner.init().set(models__timeout_seconds=0.5)
    owner.settle()
    assert len(costs(owner)) == 2


def test_the_worst_case_is_held_during_the_call(owner, provider):
    seen = []
    provider.script = [lambda _: seen.append(owner.status) or say("Hi.")]
    owner.init().settle()
    assert Decimal(seen[0]["held"]) > 32_000 * Decimal("0.000014")
    assert seen[0]["balance"] == "5.000000"


def test_the_output_limit_is_the_setting_and_shrinks_when_money_is_short(owner, provider):
    owner.init("--message", "Hi.", budget="0.03").settle()
    owner.do("fund", "5")
    owner.set(models__max_output_tokens=9000)
    owner.have_it()
    short, rich = (request["max_completion_tokens"] for request in provider.requests)
    assert 512 <= short < 2000
    assert rich == 9000


def test_a_model_too_dear_for_512_tokens_gives_way_to_a_cheaper_one(owner, provider):
    owner.init("--cheap-model", "openai:gpt-5-mini", budget="0.60")
    owner.do("config", "set", "models.prices.openai:gpt-5.2", "input=100,output=2000")
    owner.settle()
    assert provider.models == ["gpt-5-mini"]


def test_a_hosted_model_without_a_price_waits_for_one(owner, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    owner.init(model="openai:mystery-1.5", direct=True).settle()
    assert provider.requests == []
    assert "models.prices.openai:mystery-1.5" in owner.notices("fault")[0]

    provider.script = [say("Hi.", usage={"input_tokens": 1000, "output_tokens": 100})]
    owner.do("config", "set", "models.prices.openai:mystery-1.5", "input=2, output=10")
    owner.settle()
    assert costs(owner) == ["0.003000"]


def test_a_local_model_is_free_until_the_owner_prices_it(owner, provider, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", provider.origin)
    owner.init(model="ollama:llama3.2:3b", budget="0", direct=True).settle()
    assert (provider.models, costs(owner)) == (["llama3.2:3b"], [])
    assert provider.requests[0]["max_tokens"] == 32_000

    owner.do("fund", "1")
    owner.do("config", "set", "models.prices.ollama:llama3.2:3b", "input=1,output=2")
    owner.have_it()
    assert costs(owner) == ["0.001100"]


def test_openai_is_called_with_the_key_that_init_kept(owner, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-kept")
    owner.init(direct=True).set(models__service_tier="standard")
    monkeypatch.delenv("OPENAI_API_KEY")
    counts = {
        "input_tokens": 10_000,
        "input_tokens_details": {"cached_tokens": 9000},
        "output_tokens": 500,
        "output_tokens_details": {"reasoning_tokens": 300},
    }
    provider.script = [
        Answer(calls=[("exec", {"command": "echo hi"})], usage=counts),
        say("Done.", usage=counts),
    ]
    owner.settle()
    assert provider.headers[0]["authorization"] == "Bearer sk-kept"
    assert provider.requests[1]["input"][-1]["output"].startswith("hi\n")
    assert costs(owner) == ["0.010325"] * 2
    assert "sk-kept" not in (owner.home / "automaton.toml").read_text()


def test_anthropic_gets_cache_marks_and_its_cache_is_priced(owner, provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.origin)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant")
    counts = {
        "input_tokens": 100,
        "cache_creation_input_tokens": 1000,
        "cache_read_input_tokens": 2000,
        "output_tokens": 10,
    }
    provider.script = [Answer(calls=[("check_credits", {})], usage=counts), say("Hi", usage=counts)]
    owner.init(model="anthropic:claude-sonnet-4-6", direct=True).settle()
    request = provider.requests[1]
    assert "cache_control" in request["system"][-1]
    assert "cache_control" in request
    assert costs(owner) == ["0.004800"] * 2
    assert owner.do("config", "get", "models.critical").startswith("anthropic:")


def test_openrouters_own_charge_is_what_is_booked(owner, provider, monkeypatch):
    monkeypatch.setenv("OPENROUTER_BASE_URL", provider.url)
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or")
    provider.script = [say("Hi.", usage=usage(1000, 50, cost=0.004321))]
    owner.init(model="openrouter:openai/gpt-5.2", direct=True).settle()
    assert (provider.models, costs(owner)) == (["openai/gpt-5.2"], ["0.004321"])


def test_retry_after_is_honoured_even_if_the_owner_writes(owner, provider):
    provider.script = [error(429, "rate_limit_exceeded", retry_after="300")]
    owner.init().settle()
    owner.do("say", "Hurry.")
    owner.restart()
    owner.live(4 * MINUTE, step=MINUTE)
    assert len(provider.requests) == 1
    owner.live(MINUTE, step=MINUTE)
    assert len(provider.requests) == 2
    assert (costs(owner), owner.notices("fault")) == (["0.002450"], [])


@pytest.mark.parametrize(
    ("fault", "told", "most_tries"),
    [
        (error(429, "insufficient_quota"), "out of quota at the provider", 3),
        (error(401, "invalid_api_key", "Bad key sk-wrong."), "no valid API key", 3),
        (error(404, "model_not_found"), "unknown to the provider", 3),
        (error(400, "invalid_request_error"), "rejected the request", 6),
        (error(429, "rate_limit_exceeded"), "rate-limited", 30),
        (error(500, "server_error"), "server is failing", 30),
    ],
)
def test_six_hours_of_a_fault_cost_nothing_and_are_reported_once(
    owner, provider, monkeypatch, fault, told, most_tries
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong")
    provider.otherwise = fault
    owner.init().live(HOUR, step=5 * MINUTE)
    owner.live(5 * HOUR, step=15 * MINUTE)
    assert 2 <= len(provider.requests) <= most_tries
    assert set(provider.models) == {"gpt-5.2"}
    [notice] = owner.notices()
    assert told in notice
    assert "sk-wrong" not in notice
    assert owner.balance == 5

    provider.otherwise = say("Back.")
    owner.do("say", "Mended.")
    owner.settle()
    assert set(owner.notices("message")) == {"Back."}
    assert owner.status["notices"] == []


def test_empty_replies_are_paid_for_backed_off_and_reported_once(owner, provider):
    provider.otherwise = Answer()
    owner.init().live(6 * HOUR)
    assert 2 <= len(provider.requests) == len(costs(owner)) <= 7
    [notice] = owner.notices()
    assert "empty reply" in notice


def test_a_server_that_is_down_costs_nothing(owner, provider):
    owner.init()
    provider.close()
    owner.settle()
    assert owner.balance == 5
    assert "cannot be reached" in owner.notices("fault")[0]


def test_the_fallback_model_stands_in_only_while_the_other_fails(owner, provider):
    owner.init().set(models__fallback="openai:gpt-5-mini")
    provider.script = [error(500, "server_error")]
    owner.settle()
    owner.have_it()
    assert provider.models == ["gpt-5.2", "gpt-5-mini", "gpt-5.2"]


def test_a_missing_key_is_named_and_can_be_given_without_a_restart(owner, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    owner.init(direct=True).settle()
    assert "automaton key OPENAI_API_KEY" in owner.notices("fault")[0]
    owner.do("key", "OPENAI_API_KEY", stdin="sk-new\n")
    owner.settle()
    assert provider.headers[0]["authorization"] == "Bearer sk-new"


def test_a_message_that_the_provider_will_not_take_blocks_no_other(ada, provider):
    provider.otherwise = lambda request: (
        error(400, "context_length_exceeded") if "poison" in str(request) else say("Heard.")
    )
    for text in ("poison", "Hello?", "Still there?"):
        ada.do("say", text)
        ada.live(10 * MINUTE)
    assert ada.notices("message")[-2:] == ["Heard."] * 2
    assert sum(text.endswith("It said:\npoison") for text in ada.notices("fault")) == 1


def test_empty_replies_that_use_up_a_wake_do_not_stick(owner, provider):
    provider.script = [Answer(usage=usage(1000, 4000))] * 2
    owner.init().set(pace__max_per_wake="0.10")
    owner.live(3 * HOUR)
    assert owner.status["turns"] >= 1
