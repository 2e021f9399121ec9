"""Thinking on Conway's credits, and the top-ups that pay for it."""

from decimal import Decimal

import pytest

from automaton.core.clock import DAY, HOUR, MINUTE
from tests.support.conway import MODELS, at_conway, refusal
from tests.support.market import HTTP
from tests.support.practice import offer
from tests.support.provider import Raw, error, say


@pytest.fixture
def thinker(owner, conway):
    at_conway(owner, conway, "12").set(models__payment="conway", upkeep_per_day=0)
    return owner


def ask(owner):
    owner.do("say", "Think.")
    owner.settle()


def costing(read, written):
    counts = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return say("Hi.", usage=counts)


def credits(owner):
    return Decimal(owner.status["purses"]["assets:credits:practice"])


def paid(conway):
    return conway.chain.balance(conway.address)


def test_broke_in_credits_it_refills_in_the_smallest_step_and_only_for_a_thought(
    thinker, conway, provider
):
    thinker.wait(HOUR)
    assert (thinker.balance, thinker.status["tier"], paid(conway)) == (12, "high", 0)
    provider.script = [costing(10_000, 500)]
    ask(thinker)
    ask(thinker)
    # $0.0245 and $0.00245, with 30% on top and each rounded up.
    assert [turn["cost"] for turn in thinker.json("logs")[-2:]] == ["0.040000", "0.010000"]
    assert (paid(conway), thinker.wallet, conway.cents[thinker.address]) == (5, 7, 495)
    assert (credits(thinker), thinker.balance) == (Decimal("4.95"), Decimal("11.95"))
    assert provider.headers[-1]["authorization"] in conway.keys
    assert thinker.status["notices"] == []
    thinker.do("audit", "--verify")


def test_a_top_up_that_is_never_credited_is_paid_once_through_five_restarts(thinker, conway):
    conway.faults.never_credits = True
    for _ in range(5):
        ask(thinker)
        thinker.restart()
        thinker.wait(HOUR)
    assert (paid(conway), len(conway.signatures)) == (5, 1)
    [notice] = thinker.notices("frozen")
    assert "no credits came" in notice and "transaction 0x" in notice
    assert "not finished" in thinker.attempt("conway", "top-up", "5", "--yes").err

    conway.faults.never_credits = False
    assert not thinker.json("conway", "reconcile", "--accept")["frozen"]
    thinker.settle()
    assert (paid(conway), thinker.json("report")["by_category"]["losses"]) == (10, "5.000000")
    assert thinker.status["turns"] == 2


def test_credits_that_come_late_finish_the_top_up(thinker, conway):
    conway.faults.never_credits = True
    ask(thinker)
    thinker.wait(HOUR)
    conway.cents[thinker.address] += 500
    thinker.wait(MINUTE)
    assert (paid(conway), thinker.balance, thinker.status["turns"]) == (5, Decimal("11.99"), 2)
    assert thinker.status["notices"] == []


def test_a_lost_reply_or_request_costs_one_signature(thinker, conway):
    demand = HTTP.get(f"{conway.origin}/pay/5/{thinker.address}").json()
    conway.faults.refuse["pay"] = [Raw(402, demand), refusal(502, "Bad gateway")]
    conway.faults.lose_reply = {"pay"}
    ask(thinker)
    assert (paid(conway), thinker.status["held"]) == (0, "5.000000")
    thinker.wait(MINUTE)
    thinker.wait(MINUTE)
    assert (paid(conway), len(conway.signatures), thinker.balance) == (5, 1, Decimal("11.99"))


def test_an_unreadable_balance_is_stale_and_buys_nothing_and_kills_nobody(owner, conway):
    at_conway(owner, conway, "12", cents=30).set(models__payment="conway", upkeep_per_day=0)
    for reply in (refusal(500, "Internal error"), Raw(200, {})):
        conway.faults.refuse["balance"] = reply
        owner.wait(HOUR)
        ask(owner)
        assert owner.json("conway", "status")["stale"]
    assert (paid(conway), credits(owner), owner.status["tier"]) == (0, Decimal("0.28"), "high")
    assert sum("last known $0.30 is stale" in text for text in owner.notices()) == 1
    conway.faults.refuse.clear()
    ask(owner)
    assert (paid(conway), owner.status["notices"]) == (5, [])


def test_conways_own_quota_is_no_reason_to_buy_or_to_keep_asking(thinker, conway):
    conway.faults.upstream_quota = True
    ask(thinker)
    thinker.live(6 * HOUR, step=30 * MINUTE)
    [notice] = thinker.notices("fault")
    assert "More credits do not help" in notice
    assert (conway.calls["chat"], paid(conway), thinker.balance) == (3, 5, 12)


def test_under_the_floor_with_too_little_usdc_it_waits_and_says_why(owner, conway):
    at_conway(owner, conway, "3", cents=9).set(models__payment="conway")
    ask(owner)
    assert conway.calls["chat"] == conway.calls["pay"] == 0
    assert "$5.00 is refused: free USDC allows $3.00" in owner.notices("money")[-1]
    owner.chain.faucet(owner.address, "2")
    owner.wait(MINUTE)
    assert (paid(conway), conway.calls["chat"]) == (5, 1)


def test_a_402_means_that_the_books_are_behind_and_not_that_the_model_is_broken(owner, conway):
    at_conway(owner, conway, cents=50).set(models__payment="conway")
    conway.cents[owner.address] = 9
    ask(owner)
    assert (conway.calls["chat"], credits(owner), owner.notices("fault")) == (
        1,
        Decimal("0.09"),
        [],
    )
    assert "cannot pay for a model call" in owner.notices("brake")[0]


def test_a_thought_that_a_limit_or_a_pause_refuses_buys_no_credits(thinker, conway):
    thinker.set(treasury__max_inference_daily="0.01")
    ask(thinker)
    assert "max_inference_daily" in thinker.notices("brake")[0]
    thinker.do("pause")
    assert "paused" in thinker.attempt("conway", "top-up", "5", "--yes").err
    assert conway.signatures == set()


def test_a_poor_agent_shortens_its_reply_to_what_the_marked_up_price_allows(
    owner, conway, provider
):
    at_conway(owner, conway, cents=10).set(models__payment="conway", models__max_output_tokens=9000)
    ask(owner)
    assert 512 < provider.requests[0]["max_completion_tokens"] < 0.10 / 1.3 / 14e-6


def test_small_differences_correct_the_bill_and_large_ones_freeze_top_ups(
    thinker, conway, provider
):
    conway.faults.markup = Decimal("1.5")
    provider.script = [costing(100_000, 0)]
    ask(thinker)
    thinker.wait(HOUR)
    assert thinker.json("report")["thinking_by_cause"]["corrections"] == "0.040000"
    assert credits(thinker) == Decimal("4.73")

    conway.cents[thinker.address] = 0
    ask(thinker)
    assert (paid(conway), credits(thinker)) == (5, 0)
    assert "$4.73 of Conway credits went" in thinker.notices("frozen")[0]
    thinker.do("conway", "reconcile", "--accept")
    thinker.settle()
    assert paid(conway) == 10


def test_credits_from_the_owner_revive_it_and_are_no_revenue(owner, conway):
    at_conway(owner, conway, cents=50).set(models__payment="conway", upkeep_per_day=1)
    owner.wait(DAY)
    assert owner.status["state"] == "dead"
    conway.cents[owner.address] += 500
    owner.wait(10 * MINUTE)
    report = owner.json("report")
    assert owner.notices("revival") and (report["revenue"], report["deposits"]) == (
        "0.000000",
        "10.500000",
    )


def test_a_top_up_needs_the_keys_own_account_and_the_stated_price(thinker, conway):
    assert thinker.attempt("conway", "top-up", "7", "--yes").status == 2
    assert "--yes" in thinker.attempt("conway", "top-up", "5").err
    dear = {"accepts": [offer(conway.address, "6")]}
    conway.faults.refuse["pay"] = [Raw(402, dear)]
    assert "asks $6.00 for $5.00" in thinker.attempt("conway", "top-up", "5", "--yes").err
    conway.keys["cnwy_k_other"] = conway.address
    thinker.do("key", "CONWAY_API_KEY", stdin="cnwy_k_other")
    assert "could be lost" in thinker.attempt("conway", "top-up", "5", "--yes").err
    assert (conway.signatures, thinker.status["held"]) == (set(), "0.000000")


def test_play_money_neither_buys_real_credits_nor_counts_beside_them(thinker):
    thinker.do("conway", "top-up", "5", "--yes")
    thinker.set(conway__api_url="https://conway.example")
    assert "play money" in thinker.attempt("conway", "top-up", "5", "--yes").err
    assert thinker.balance == 0


def test_a_missing_or_refused_key_names_the_way_out(thinker, conway):
    thinker.do("conway", "top-up", "5", "--yes")
    conway.keys.clear()
    ask(thinker)
    assert any("no valid API key" in n and "conway login" in n for n in thinker.notices("fault"))
    thinker.do("conway", "login")
    thinker.settle()
    assert thinker.status["turns"] == 2


def test_gpt_6_gets_the_limits_newer_name_and_its_tools(thinker, conway, provider, monkeypatch):
    monkeypatch.setitem(MODELS, "gpt-6-luna", ("0.1", "0.5"))
    provider.script = [error(400, "invalid", "Function tools with reasoning_effort: not supported")]
    thinker.set(models__high="openai:gpt-6-luna")
    ask(thinker)
    assert [request["reasoning_effort"] for request in provider.requests] == ["medium", "none"]
    assert (conway.calls["chat"], thinker.notices("fault")) == (2, [])
    assert thinker.balance == Decimal("11.99")
