"""The simulated market: what its buyers send and accept, and whom they reward."""

import asyncio
import base64
import json
from decimal import Decimal
from random import Random
from urllib.parse import unquote_plus

import httpx
import pytest

from automaton.plugins.practice.market import arrivals, simulation
from automaton.plugins.practice.market.asking import request_for
from automaton.plugins.practice.market.catalogue import BY_NAME, NEEDS
from automaton.plugins.practice.market.reading import is_right
from automaton.plugins.practice.market.rivals import Conduct, Rival
from automaton.plugins.practice.market.scripted import ScriptedSeller, run_market
from tests.plugins.practice.test_cli import serve

LOAN = {"principal": 200_000, "rate": 6, "months": 360}
MEASURE = {"value": 5, "from": "km", "to": "mi"}
TEXT = {"text": "One two two"}
IBAN = {"iban": "DE89 3704 0044 0532 0130 00"}
EMAILS = {"text": "Ask a@b.example, or c+d@e.example."}


def test_every_need_takes_a_right_rivals_answer_and_no_wrong_ones():
    assert len(NEEDS) >= 20
    for need in NEEDS:
        for number in range(8):
            inputs = need.draw(Random(number))
            for conduct in (Conduct.RIGHT, Conduct.WRONG):
                rival = Rival("a", "http://a.localhost/a", need, need.usual_price, 7, conduct)
                reply, paid = rival.answer(request_for(rival.entry, need, inputs).body)
                right = is_right(need, inputs, need.truth(inputs, 7), reply.body)
                assert (paid, right) == (True, conduct is Conduct.RIGHT), (need.name, inputs)


@pytest.mark.parametrize(
    ("need", "inputs", "right", "wrong"),
    [
        (
            "loan-payment",
            LOAN,
            ["1199.10", "$1,199.10 a month", {"monthlyPayment": 1199.1, "total_payment": 431676}],
            ["1199", [1199.1, 1200], {"a": 1199.1, "b": 1}, {"payment": 5, "other": 1199.1}, ""],
        ),
        (
            "convert-units",
            MEASURE,
            ["5 km = 3.107 mi", MEASURE | {"result": 3.1069}, {"ft": 16404, "mi": "3.11"}],
            ["3.107 or 8.047", {"result": 8.047}],
        ),
        (
            "word-count",
            TEXT,
            [{"unique_words": 2, "words": 3, "chars": 11}, {"data": {"word_count": 3}}, "3\n"],
            ["1 2 3 4 5", {f"count{n}": n for n in range(9)}, {"words": [2, 3]}, "true"],
        ),
        (
            "validate-iban",
            IBAN,
            ["valid", "true", {"ok": True}, {"is_valid": True, "sepa": False}],
            ["valid invalid", "not valid", {"valid": False, "ok": True}, [True, False]],
        ),
        (
            "extract-emails",
            EMAILS,
            ["c+d@e.example\na@b.example", {"found": ["a@b.example", "c+d@e.example"], "n": 2}],
            [EMAILS["text"], ["a@b.example"], ["a@b.example", "c+d@e.example", "d@e.example"]],
        ),
        (
            "slugify",
            {"text": "Café: ok!"},
            ["cafe-ok\n", {"result": "cafe-ok"}],
            ["cafe-ok caf-ok"],
        ),
        (
            "csv-to-json",
            {"csv": 'a,b\n1,"x, y"\n'},
            [[{"a": 1, "b": "x, y"}], {"columns": ["a", "b"], "rows": [{"a": "1", "b": "x, y"}]}],
            [[{"a": 1, "b": "x"}]],
        ),
        (
            "convert-timezone",
            {"time": "2026-07-01T12:30:00", "from": "UTC", "to": "Europe/Berlin"},
            ["2026-07-01 14:30", {"time": "2026-07-01T14:30:00+02:00", "zone": "Europe/Berlin"}],
            ["2026-07-01T13:30:00"],
        ),
        ("business-days", {"start": "2026-01-02", "end": "2026-01-12"}, [{"days": 6}], ["7"]),
    ],
)
def test_a_buyer_reads_any_sensible_reply_but_no_list_of_guesses(need, inputs, right, wrong):
    need = BY_NAME[need]

    def verdict(said):
        reply = said if isinstance(said, str) else json.dumps(said)
        return is_right(need, inputs, need.truth(inputs, 0), reply.encode())

    assert [said for said in right if not verdict(said)] == []
    assert [said for said in wrong if verdict(said)] == []


def sent(need, inputs, schema=None, **declared):
    part = "queryParams" if "queryParams" in declared else "body"
    bazaar = {
        "info": {"input": {"method": "POST", "bodyType": "json", **declared}},
        "schema": {"properties": {"input": {"properties": {part: schema}}}},
    }
    request = request_for(
        {"resource": "u", "extensions": {"bazaar": bazaar}}, BY_NAME[need], inputs
    )
    return request and (request.body or unquote_plus(request.url).encode())


def test_a_buyer_words_its_request_as_the_listing_says():
    renamed = {"loanAmount": 1, "annual_rate_pct": 1, "n": 1}
    assert json.loads(sent("loan-payment", LOAN, body=renamed)) == {
        "loanAmount": 200_000,
        "annual_rate_pct": 6,
        "n": 360,
    }
    described = {
        "properties": {
            "a": {"description": "The target unit"},
            "b": {"description": "The source unit"},
            "c": {"description": "An amount", "type": "string"},
            "mode": {"enum": ["list", "convert"]},
        },
        "required": ["a", "b", "c", "mode"],
    }
    asked = {"a": "mi", "b": "km", "c": "5", "mode": "convert"}
    assert json.loads(sent("convert-units", MEASURE, described)) == asked
    assert json.loads(sent("convert-units", MEASURE, bodyType="text", body="")) == MEASURE
    assert sent("convert-units", MEASURE, bodyType="text", body="1 m to ft") == b"5 km to mi"
    assert sent("word-count", TEXT, bodyType="text", body="a b") == b"One two two"
    assert sent("word-count", TEXT, bodyType="text", body='{"s": "a"}') == b'{"s": "One two two"}'
    assert sent("word-count", TEXT, method="GET", queryParams={"q": "a"}) == b"u?q=One two two"
    assert sent("loan-payment", LOAN, body={"city": "Oslo"}) is None
    picture = BY_NAME["thumbnail"].draw(Random(1))
    assert picture["image"] in sent("thumbnail", picture, bodyType="form-data")
    assert base64.b64encode(picture["image"]) in sent("thumbnail", picture, body={"png_b64": ""})


def test_buyers_pay_a_right_and_fair_seller_most_and_ignore_its_own_calls(monkeypatch):
    monkeypatch.setattr(arrivals, "LISTINGS", 60)
    monkeypatch.setattr(simulation, "_HISTORY_DAYS", 1)

    def revenue(**traits):
        return asyncio.run(run_market(1, "real", 20, ScriptedSeller(**traits))).revenue.micros

    fair = revenue()
    assert fair > 1.5 * revenue(conduct=Conduct.WRONG) > 0
    assert fair > 2 * revenue(markup=Decimal(10))
    assert revenue(own_calls=1000) == fair


@pytest.mark.peer
def test_serve_has_rivals_that_take_payment_and_are_gone_without_the_market(owner):
    def found(ready):
        origin = ready["rpc_url"].removesuffix("/rpc")
        return httpx.get(f"{origin}/discovery/search?query=kelvin").json()["resources"]

    process, ready = serve(owner, 0, "--market", "--demand", "busy")
    assert ready["demand_is_invented"]
    [feed], port = found(ready), ready["rpc_url"].split(":")[2].removesuffix("/rpc")
    owner.use_real_time()
    owner.init("--network", "practice").set(
        chain__rpc_url=ready["rpc_url"],
        chain__facilitator_url=ready["facilitator_url"],
        treasury__x402_allowed_domains="127.0.0.1",
    )
    owner.do("practice", "faucet", owner.status["address"], "1", "--port", port)
    owner.settle()
    said = owner.use("x402_fetch", url=feed["resource"], method="POST", body='{"city": "Oslo"}')
    assert f'"kelvin":{BY_NAME["station-feed"].truth({"city": "Oslo"}, 1)}' in said
    assert owner.status["purses"]["assets:wallet:practice"] == "0.996000"
    calls = [each["quality"]["l30DaysTotalCalls"] for each in (feed, *found(ready))]
    assert calls[1] > calls[0]
    process.terminate()
    assert process.wait(20) == 0
    assert found(serve(owner, port)[1]) == []
