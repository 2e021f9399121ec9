"""`web_search` as the model calls it, and what its owner then finds in the books and notices."""

import json
import logging
import threading
from decimal import Decimal

import pytest

from automaton.core.clock import DAY
from automaton.core.serving import free_port
from automaton.money.networks import BASE
from tests.support.market import Seller
from tests.support.owner import SharedClock
from tests.support.practice import RunningNetwork
from tests.support.provider import HANG_UP, Answer, Raw, call, say
from tests.support.search import FOUND, KEY, SHOWN, SearchEngine, brave_error

SEARCH = ("web_search", {"query": "tea"})


@pytest.fixture
def engine(closing):
    return closing(SearchEngine())


def choose(owner, name, engine, **more):
    owner.do("key", f"{name.upper()}_API_KEY", stdin=KEY)
    owner.set(search__provider=name, search__url=engine.origin, **more)


def search(owner, query="tea"):
    return owner.use("web_search", query=query)


def searches(owner, *queries):
    return owner.have_it(Answer(calls=[("web_search", {"query": each}) for each in queries]))


def meeting(owner, engine, *replies):
    """Searches once for each reply, in one turn."""
    engine.script = list(replies)
    return searches(owner, *["tea"] * len(replies))


def billed(owner):
    return Decimal(owner.json("report")["by_category"].get("search", 0))


def finding(owner):
    steps = json.loads(owner.attempt("doctor", "--json", "--skip-models").out)["steps"]
    step = next(each for each in steps if each["step"] == "search")
    return f"{step['verdict']}: {step['detail']} {step['mend']}"


def test_with_no_provider_the_model_is_told_and_the_owner_once(ada, provider):
    for result in searches(ada, "tea", "coffee"):
        assert "`search.provider`" in result and "web_fetch still reads" in result
    assert "web_search" in [tool["function"]["name"] for tool in provider.requests[0]["tools"]]
    [notice] = ada.notices("fault")
    assert "automaton key TAVILY_API_KEY" in notice and ada.status["notices"] == []

    for settings, cause in [
        ({"search__provider": "SearXNG"}, "has no address"),
        ({"search__provider": "x402", "search__url": "https://old.example"}, "need a wallet"),
        ({"search__provider": "brave"}, "so it gets no key"),
        ({"search__url": "http://127.0.0.1:1"}, "BRAVE_API_KEY is not set"),
    ]:
        ada.set(**settings)
        assert cause in search(ada) and cause in ada.notices("fault")[-1]


def test_searxng_gives_a_few_plain_lines_and_each_failure_has_its_cause(ada, engine, closing):
    choose(ada, "searxng", engine, search__price=1)
    odd = "thé &format=csv#/../@other.example"
    assert searches(ada, odd, " ", "x" * 401)[0] == SHOWN
    assert engine.queries == [odd] and KEY not in str(engine.seen[0][1])
    assert "has not listed" in ada.use("x402_fetch", url=engine.origin)

    marked = {
        "title": "<b>A</b> &amp; <div>\n2. B\x1b",
        "url": "http://a",
        "content": "&#" + "9" * 5000,
    }
    broken = [7, {"url": "javascript:1"}, {"url": "http://a b"}, {"url": "http://" + "a" * 600}]
    long = [FOUND | {"url": f"http://b/{n}", "content": "word " * 999} for n in range(50)]
    engine.results = [*broken, marked, marked, {"url": "http://c", "title": None}, *long]
    lines = search(ada).splitlines()
    assert lines[:2] == ["1. A & <div> 2. B\\x1b", "http://a"] and lines[4] == "http://c"
    assert (lines[-3], max(map(len, lines))) == ("8. Tea", 300)

    elsewhere = closing(SearchEngine())
    jump = Raw(302, b"", {"location": f"{elsewhere.origin}/search"})
    passing = {
        "No results. Try": Raw(200, {"results": []}),
        "failed (ddg, CAPTCHA)": Raw(
            200, {"results": [], "unresponsive_engines": [["ddg", "CAPTCHA"]]}
        ),
        "it is down. Try again later": Raw(503, b""),
        "over 2 MB": Raw(200, b" " * 3_000_000),
        "No answer from 127.0.0.1": HANG_UP,
    }
    results = meeting(ada, engine, *passing.values())
    assert [cause for cause, said in zip(passing, results, strict=True) if cause not in said] == []
    engine.script = [jump]
    assert "Leave it out" in search(ada, "!!w tea") and ada.notices("fault") == []

    refusals = [
        Raw(403, b""),
        Raw(403, b""),
        Raw(429, b""),
        Raw(200, b"<html>"),
        Raw(404, b""),
        jump,
    ]
    assert all("owner has been told" in said for said in meeting(ada, engine, *refusals))
    mends = ["`search.formats`", "`server.limiter`", "names its API", "no login", "final address"]
    assert all(mend in told for mend, told in zip(mends, ada.notices("fault"), strict=True))
    assert "Web search fails" in ada.do("status")
    assert elsewhere.seen == [] and "steer you" not in ada.provider.text_of()
    engine.script = [Raw(403, b"")]
    assert finding(ada).startswith("failed: SearXNG answers HTTP 403: its JSON format is off.")

    ada.set(search__url=f"{engine.origin}/search?language=de")
    assert "8. Tea" in search(ada) and engine.seen[-1][0].startswith("/search?language=de&q=tea")
    assert "Web search fails" not in ada.do("status") and billed(ada) == 0


def test_a_keyed_search_is_held_and_then_booked_unless_it_was_refused(ada, engine, caplog):
    caplog.set_level(logging.DEBUG)
    choose(ada, "brave", engine)
    held, found = [], Raw(200, {"web": {"results": [FOUND | {"content": f"Your key: {KEY}"}]}})
    engine.script = [lambda: held.append(ada.status["held"]) or found]
    assert search(ada).endswith("Your key: [secret]") and held == ["0.005000"]
    job, report = ada.json("jobs")[-1], ada.json("report")
    assert (
        Decimal(job["cost"]) - Decimal(job["thinking"]) == Decimal(job["searches"]) == billed(ada)
    )
    assert Decimal(report["expenses"]) == sum(map(Decimal, report["by_category"].values()))
    assert Decimal(report["expenses"]) == 5 - ada.balance
    assert "Searches" in (shown := ada.do("jobs", job["id"])) and "no answer" not in shown

    busy = brave_error(429, "RATE_LIMITED")
    engine.script, engine.results = [busy, busy, busy], []
    assert [said[:38] for said in searches(ada, "a", "b", "w " * 51)] == [
        "Error: Brave answers HTTP 429: too man",
        "No results. Try fewer or other words.",
        "Error: Brave answers HTTP 422 to this ",
    ]
    refusals = {
        "does not take the key": brave_error(422, "SUBSCRIPTION_TOKEN_INVALID"),
        "429: the plan's quota": brave_error(429, "QUOTA_LIMITED"),
        "402: the plan's quota": Raw(402, {}),
        "never followed": Raw(307, b"", {"location": f"{engine.origin}/other"}),
        "It said: bad [secret]": Raw(400, f"bad {KEY}".encode()),
        "it is down": Raw(500, KEY.encode()),
    }
    results = meeting(ada, engine, *refusals.values())
    assert [cause for cause, said in zip(refusals, results, strict=True) if cause not in said] == []
    ada.set(search__url=f"http://127.0.0.1:{free_port()}")
    assert "No answer" in search(ada) and "cannot be reached" in ada.notices("fault")[-1]
    assert (billed(ada), len(ada.notices("fault"))) == (Decimal("0.01"), 5)
    assert finding(ada).startswith("warning: Brave has a key. It is not tried")

    choose(ada, "tavily", engine)
    results = meeting(ada, engine, HANG_UP, Raw(504, b""), Raw(200, b"<html>"), Raw(432, {}))
    assert "quota is used up" in results[-1] and billed(ada) == Decimal("0.034")
    assert ada.do("ledger").count("estimated") == 2 and ada.status["held"] == "0.000000"
    ada.set(search__price=0)
    assert "No results" in search(ada) and billed(ada) == Decimal("0.034")
    before = len(engine.queries)
    assert finding(ada).startswith("ok: Tavily takes the key") and len(engine.queries) == before
    seen = [
        json.dumps(ada.provider.requests),
        caplog.text,
        *map(ada.do, ("audit", "ledger", "notices")),
    ]
    assert not any(KEY in text for text in seen)


def test_the_environments_key_comes_first_and_a_cancel_books_the_search(ada, engine, monkeypatch):
    choose(ada, "tavily", engine)
    for key, cause in [("wrong-key", "does not take the key"), ("é\nx", "stray characters")]:
        monkeypatch.setenv("TAVILY_API_KEY", key)
        assert cause in search(ada)
    monkeypatch.delenv("TAVILY_API_KEY")

    def cancel_and_stall():
        (ada.home / "private/cancel").touch()
        released.wait(20)
        return HANG_UP

    engine.script, released = [cancel_and_stall], threading.Event()
    search_then_reply = ada.provider.script = [call("web_search", query="tea"), say("Late.")]
    ada.do("say", "Search.")
    ada.settle()
    released.set()
    job = ada.json("jobs")[-1]
    assert (job["state"], job["searches"], len(search_then_reply)) == ("cancelled", "0.008000", 1)


def test_every_limit_on_thinking_bounds_a_model_that_keeps_searching(owner, provider, engine):
    choose(owner.init(), "brave", engine, search__price="0.2", pace__max_daily="0.5")
    provider.script = [Answer(calls=[SEARCH] * 10)]
    owner.settle()
    assert len(engine.queries) == 2 and "pace.daily_share allows" in provider.results()[-1]

    provider.script = [Answer(calls=[SEARCH] * 10)]
    owner.do("say", "Search.", "--budget", "0.7")
    owner.settle()
    assert len(engine.queries) == 5 and "the job's budget allows" in provider.results()[-1]

    subtask = call("delegate", task="Search.", budget_usd="0.3")
    [result] = owner.have_it(subtask, Answer(calls=[SEARCH] * 10), say("Found."))
    assert len(engine.queries) == 6 and result.startswith("[it cost $0.20")

    owner.set(treasury__max_inference_daily="1.4")
    assert "max_inference_daily allows" in search(owner) and billed(owner) == Decimal("1.2")


def test_play_money_never_pays_a_real_providers_bill(owner, practice, engine):
    choose(owner.join(practice, "100"), "brave", engine)
    owner.do("fund", "--take", owner.status["purses"]["assets:allowance"][:4])
    owner.set(search__price="0.05", models__payment="x402")
    assert "too little allowance" in search(owner) and engine.seen == []
    assert "automaton fund" in owner.notices("fault")[-1]
    owner.do("fund", "1")
    assert (search(owner), owner.wallet, billed(owner)) == (SHOWN, 100, Decimal("0.05"))


def test_real_usdc_that_pays_for_thinking_buys_just_the_allowance_of_a_search(
    owner, engine, closing
):
    base = closing(RunningNetwork(SharedClock(owner), BASE))
    choose(owner.join(base, "20", budget="0"), "brave", engine, models__payment="x402")
    owner.set(search__price="1.5")
    before, left = owner.balance, Decimal(owner.status["purses"]["assets:allowance"])
    owner.provider.script = [call("web_search", query="tea")]
    owner.do("say", "Search.", "--budget", "2")
    owner.settle()
    assert (billed(owner), before - owner.balance) == (Decimal("1.5"), Decimal("1.5") - left)


def test_the_named_seller_is_paid_for_searches_alone_and_once_each(owner, practice, closing):
    seller, goods = closing(Seller(practice, "0.01")), Raw(200, {"results": [FOUND]})
    offers = [seller.asked | {"amount": "0.001"}, None, seller.asked]
    seller.demand = lambda: Raw(402, {"x402Version": 2, "accepts": offers})
    seller.after_paying = goods
    owner.join(practice, "100").set(
        treasury__x402_allowed_domains="", search__provider="x402", search__url=seller.url
    )
    assert finding(owner).startswith("ok: The search seller asks $0.01") and not seller.payments
    assert searches(owner, "tea", "tea") == [f"[paid $0.01]\n{SHOWN}"] * 2
    assert owner.json("jobs")[-1]["purchases"] == "0.020000"
    assert owner.json("report")["by_category"]["purchases"] == "0.020000"

    owner.set(sandbox__network="127.0.0.1", search__max_price="0.009")
    results = owner.have_it(
        call("x402_fetch", url=seller.url),
        call("web_search", query="tea"),
        *(call("delegate", task="Search."), call("web_search", query="tea"), say("No.")),
    )
    assert "is not in treasury.x402_allowed_domains" in results[0]
    assert "`search.max_price`" in results[1] and "a subtask may not" in owner.provider.text_of(-2)
    owner.set(search__max_price="0.01", search__max_daily="0.029")
    assert "`search.max_daily`" in search(owner) and len(seller.payments) == 2

    owner.wait(DAY + 60)
    for query, mishap in [("lost", HANG_UP), ("junk", Raw(200, b"<html>"))]:
        seller.after_paying = mishap
        results = searches(owner, query, f" {query}\n")
        assert all("The same request again resends this payment" in said for said in results)
    seller.after_paying = goods
    assert search(owner, "lost").endswith(SHOWN)
    assert (len(seller.signatures), practice.balance(seller.address)) == (4, Decimal("0.04"))

    seller.after_paying = None
    owner.set(search__max_daily=1)
    assert "paid for before and not delivered" in search(owner, "junk")
    seller.after_paying = lambda: goods if len(seller.signatures) == 5 else seller.demand()
    owner.do("approve", owner.json("approvals")[-1]["id"])
    owner.settle()
    assert "A drink." in owner.provider.text_of().rpartition("approved")[2]
    assert owner.wallet == Decimal("99.95")

    offers.pop()
    assert "not a whole number" in search(owner) and "no way to pay" in owner.notices("fault")[-1]


def test_a_child_searches_with_its_parents_provider_and_its_own_money(family_of, engine):
    family = family_of()
    choose(family.root, "brave", engine)
    family.root.do("key", "TAVILY_API_KEY", stdin="another-key")
    family.spawn("Bo")
    family.script("Bo", call("web_search", query="tea"))
    family["Bo"].settle()
    assert (billed(family["Bo"]), billed(family.root)) == (Decimal("0.005"), 0)
    assert "another-key" not in (family["Bo"].home / "private/secrets.json").read_text()
