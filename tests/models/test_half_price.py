"""The flex tier, the prompt cache key, and books that match the provider's bill."""

import threading
from decimal import Decimal

import pytest

from automaton.core.clock import HOUR
from automaton.models.metered import ModelUnavailableError
from automaton.money.funds import Tier
from tests.support.provider import HANG_UP, error, say, sse
from tests.support.thinking import costs, request, thinking_entries, usage

BUSY = error(429, "resource_unavailable", "Resource Unavailable")


def tiers(provider):
    return [request.get("service_tier") for request in provider.requests]


@pytest.fixture
def unhurried(caller_on):
    caller = caller_on("responses")
    caller.hurried = False
    return caller


@pytest.mark.parametrize(
    ("wire", "model", "setting", "hurried", "flex"),
    [
        ("responses", "openai:gpt-5.2", "auto", False, True),
        ("responses", "openai:gpt-5.2", "auto", True, False),
        ("responses", "openai:gpt-5.2", "standard", False, False),
        ("responses", "openai:gpt-5.2", "flex", True, True),
        ("responses", "openai:gpt-4.1", "flex", False, False),
        ("chat", "openai:gpt-5.2", "auto", False, False),
        ("chat", "openai:gpt-5.2", "flex", False, True),
        ("anthropic", "anthropic:claude-sonnet-4-6", "flex", False, False),
    ],
)
def test_who_asks_for_flex(caller_on, provider, wire, model, setting, hurried, flex):
    caller = caller_on(wire, model=model, models__service_tier=setting)
    caller.hurried = hurried
    reply = caller.think()
    assert tiers(provider) == ["flex" if flex else None]
    assert reply.service_tier == ("flex" if flex else "standard")
    assert (reply.cost.decimal == "0.001225") == flex


def test_the_tier_that_the_reply_names_is_booked_and_was_held_for(unhurried):
    held = []
    reply = unhurried.think(
        lambda _: held.append(unhurried.owner.status["held"]) or say("Hi.", service_tier="default")
    )
    assert (reply.service_tier, costs(unhurried.owner)) == ("standard", ["0.002450"])
    assert held == ["0.451500"]


@pytest.mark.parametrize(
    "refusal",
    [
        BUSY,
        error(400, "invalid_request_error", "Invalid service_tier argument"),
        error(503, "overloaded"),
        sse({"type": "error", "code": "resource_unavailable", "message": "No flex capacity."}),
    ],
)
def test_refused_flex_is_free_and_falls_back_at_once(unhurried, provider, refusal):
    assert unhurried.think(refusal).service_tier == "standard"
    assert unhurried.think().service_tier == "flex"
    assert tiers(provider) == ["flex", None, "flex"]
    assert (costs(unhurried.owner), unhurried.owner.notices()) == (["0.002450", "0.001225"], [])


def test_a_server_that_always_refuses_flex_is_seldom_asked(unhurried, provider):
    provider.otherwise = lambda request: BUSY if request.get("service_tier") else say("Hi.")
    for _ in range(10):
        unhurried.think()
    assert tiers(provider).count("flex") == 2
    unhurried.owner.clock.advance(HOUR)
    assert unhurried.think(say("Hi.")).service_tier == "flex"


def test_it_falls_back_only_once(unhurried, provider):
    with pytest.raises(ModelUnavailableError):
        unhurried.think(BUSY, BUSY)
    assert (tiers(provider), costs(unhurried.owner)) == (["flex", None], [])


def test_flex_is_given_up_when_someone_begins_to_wait(unhurried, provider):
    task = unhurried.begin(say("Slow.", wait=threading.Event()), say("Quick."))
    unhurried.until(provider.waiting.is_set)
    unhurried.hurried = True
    reply = unhurried.run(task)
    assert (reply.response.text, tiers(provider)) == ("Quick.", ["flex", None])
    assert provider.hung_up.wait(30)
    # The provider may have read the request, which costs its input at half price.
    assert (costs(unhurried.owner), reply.cost.decimal) == (["0.000875", "0.002450"], "0.003325")
    assert "estimated" in thinking_entries(unhurried.owner)[0]["memo"]


def test_flex_is_given_up_when_it_is_too_slow(unhurried, provider):
    unhurried.think()
    unhurried.owner.set(models__timeout_seconds=1)
    reply = unhurried.think(say("Slow.", wait=threading.Event()), say("Quick."))
    assert (reply.response.text, tiers(provider)[1:]) == ("Quick.", ["flex", None])


def test_flex_is_kept_after_its_first_token(unhurried, provider):
    go_on, polls = threading.Event(), []
    task = unhurried.begin(say("Half price.", pause=go_on))
    unhurried.until(lambda: unhurried.texts)
    unhurried.hurried = True
    unhurried.until(lambda: polls.append(1) or len(polls) > 30)
    go_on.set()
    assert unhurried.run(task).service_tier == "flex"
    unhurried.hurried = False
    with pytest.raises(ModelUnavailableError):
        unhurried.think(say("Half price.", breaks_off=True))
    assert tiers(provider) == ["flex", "flex"]


def test_flex_that_is_dropped_before_its_first_token_falls_back(unhurried):
    assert unhurried.think(HANG_UP).service_tier == "standard"
    unhurried.assert_books_match_the_tab()


def test_the_books_match_the_bill_over_30_calls(unhurried):
    bill = Decimal(0)
    for n in range(30):
        read, cached, written = 2001 + 408 * n, 1024 + 128 * n, 40 + n
        counts = usage(read, written, prompt_tokens_details={"cached_tokens": cached})
        unhurried.think(say("Hi.", usage=counts))
        bill += (read - cached) * Decimal("0.875") + cached * Decimal("0.0875") + written * 7
    assert unhurried.budget.spent.micros == round(bill)
    unhurried.assert_books_match_the_tab()


@pytest.mark.parametrize(("wire", "sent"), [("responses", "k"), ("chat", "k"), ("anthropic", None)])
def test_the_cache_key_is_sent_where_the_api_has_one(caller_on, provider, wire, sent):
    caller_on(wire).think(asked=request(cache_key="k"))
    assert provider.requests[0].get("prompt_cache_key") == sent


def test_a_server_that_rejects_the_cache_key_gets_none(caller_on, provider):
    provider.rejected_fields = {"prompt_cache_key"}
    assert caller_on().think(asked=request(cache_key="k")).response.text == "Done."


def test_an_owners_price_keeps_the_surcharge_for_cache_writes_and_the_window(caller_on):
    caller, key = caller_on("anthropic"), "models.prices.anthropic:claude-sonnet-4-6"
    counts = {"input_tokens": 100, "cache_creation_input_tokens": 1000, "output_tokens": 10}
    for price in ("input=2,output=10", "input=2,output=10,cache_write=4"):
        caller.owner.do("config", "set", key, price)
        caller.think(say("Hi.", usage=counts))
    assert costs(caller.owner) == ["0.002800", "0.004300"]
    assert caller.inference.window(Tier.NORMAL) == 968_000


def test_an_owners_price_is_halved_by_flex_too(unhurried):
    unhurried.owner.do("config", "set", "models.prices.openai:gpt-5.2", "input=2,output=10")
    assert unhurried.think().cost.decimal == "0.001250"


def test_a_remainder_in_the_state_table_is_carried_over(unhurried):
    database = unhurried.core.database
    database.keep("thinking remainder", "4E-7")
    counts = usage(1000, 100, prompt_tokens_details={"cached_tokens": 2})
    # The call costs 1573.425 micro-dollars, so only the remainder rounds it up.
    assert unhurried.think(say("Hi.", usage=counts)).cost.micros == 1574
    assert database.recall("thinking remainder") is None
    assert database.value("SELECT picodollars FROM thinking_remainder") == -175_000
