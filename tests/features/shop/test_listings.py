"""What indexes, browsers and buyers who know nothing else make of the shop."""

import json

from x402.extensions.bazaar import extract_discovery_info, validate_discovery_extension
from x402.extensions.bazaar.facilitator import validate_discovery_extension_spec
from x402.schemas import PaymentRequired
from x402.schemas.v1 import PaymentRequiredV1

from tests.support.market import HTTP, Buyer, Relay, asked_in, decoded
from tests.support.owner import SharedClock
from tests.support.stock import (
    AWKWARD,
    FORECAST,
    PICTURE,
    QUESTION,
    publish,
    publish_the_largest,
)

BROWSER = {"accept": "text/html,*/*;q=0.8", "user-agent": "Mozilla/5.0"}
ELSEWHERE = {"origin": "https://elsewhere.example"}


def call(seller, method, path, **request):
    return seller.during(HTTP.request, method, seller.shop + path, **request)


def indexed(message):
    """Gives what a facilitator built on the official SDK lists."""
    bazaar = message["extensions"]["bazaar"]
    assert validate_discovery_extension(bazaar).errors == []
    assert validate_discovery_extension_spec(bazaar).errors == []
    found = extract_discovery_info(message, {})
    assert found
    return found


def offer_in(reply):
    assert reply.status_code == 402
    offer = decoded(reply.headers["payment-required"])
    PaymentRequired.model_validate(offer)
    return offer


def buy_as_listed(buyer, offer):
    found = indexed(offer)
    sent = found.discovery_info.input
    if found.method == "GET":
        request = {"params": sent.query_params}
    elif sent.body_type == "form-data":
        request = {"files": {field: HTTP.get(url).content for field, url in sent.body.items()}}
    else:
        request = {"json" if sent.body_type == "json" else "content": sent.body}
    paid = buyer.sign(offer["accepts"][0])
    return HTTP.request(found.method, found.resource_url, headers=paid, **request)


def test_a_buyer_who_has_only_the_listing_gets_the_listed_result(stocked):
    buyer, methods = Buyer(stocked.chain, SharedClock(stocked)), {}
    publish(stocked, "untyped", example='{"n": 1}', input_type="application/json")
    publish(stocked, "count", example="a b", command="echo [$(wc -w)]")
    results = {
        "shout": ("text/plain", AWKWARD.upper().replace("É", "é")),
        "forecast": ("application/json", QUESTION),
        "picture": ("image/png", PICTURE),
        "untyped": ("application/json", {"n": 1}),
        "count": ("application/json", [2]),
    }
    for name, (media_type, result) in results.items():
        for probe in ("POST", "GET"):
            reply = call(stocked, probe, f"/services/{name}")
            found = indexed(offer := offer_in(reply))
            [older] = PaymentRequiredV1.model_validate(reply.json()).accepts
            assert extract_discovery_info({"x402Version": 1}, older).method == found.method
            assert (found.service_name, found.mime_type) == (name, media_type)
            methods[name] = found.method
            bought = stocked.during(buy_as_listed, buyer, offer)
            assert bought.headers["content-type"].startswith(media_type), bought.text
            listed = offer["extensions"]["bazaar"]["info"]["output"]
            if listed["type"] == "binary":
                example = stocked.during(HTTP.get, listed["exampleUrl"])
                assert bought.content == example.content == result
                assert example.headers["content-type"] == media_type
                assert "sandbox" in example.headers["content-security-policy"]
            else:
                got = bought.json() if listed["type"] == "json" else bought.text
                assert got == listed["example"] == result
    # Parameters carry no file, and without a schema they would turn a number into text.
    assert [name for name in methods if methods[name] == "POST"] == ["picture", "untyped"]
    assert indexed(offer_in(call(stocked, "POST", "/services/forecast"))).tags == [
        "weather",
        "json",
    ]

    publish(stocked, "vast", example="[1e999]")
    assert offer_in(call(stocked, "POST", "/services/vast"))["resource"]["mimeType"] == "text/plain"
    operation = call(stocked, "GET", "/openapi.json").json()["paths"]["/services/forecast"]["post"]
    described = {"application/json": {"schema": FORECAST, "example": QUESTION}}
    assert operation["requestBody"]["content"] == described
    assert operation["responses"]["200"]["content"] == described
    assert operation["x-payment-info"]["price"]["amount"] == "0.050000"
    assert {"400", "402", "413", "415"} < set(operation["responses"])


def test_the_largest_offer_fits_a_proxy_and_the_index_still_gets_its_schemas(
    seller, buyer, facilitator, closing
):
    path, schema, example = publish_the_largest(seller)
    seller.set(shop__public_url=closing(Relay(seller.shop)).origin)
    seller.open_shop()
    for probe in ("GET", "POST"):
        reply = call(seller, probe, path, headers=ELSEWHERE)
        assert sum(len(name + value) + 4 for name, value in reply.headers.raw) + 40 < 4096
    offer = offer_in(reply)
    assert indexed(offer).service_name == "n" * 32
    body = offer["extensions"]["bazaar"]["schema"]["properties"]["input"]["properties"]["body"]
    assert set(body["properties"]) == set(schema["properties"])
    assert body["description"].endswith(f"{path}/example/input")
    assert call(seller, "GET", f"{path}/example/input").json() == example

    paid = buyer.sign(asked_in(reply))
    assert call(seller, "POST", path, json=example, headers=paid).json() == example
    settled = json.loads(facilitator.seen[-1][1])["paymentPayload"]
    assert indexed(settled).discovery_info.input.body == example
    sides = settled["extensions"]["bazaar"]["schema"]["properties"]
    assert (
        sides["input"]["properties"]["body"] == sides["output"]["properties"]["example"] == schema
    )


def test_every_probe_gets_the_offer_and_a_browser_gets_it_as_a_page(stocked):
    publish(stocked, "advice", command=None, instructions="Advise.")
    for hardship in [("pause",), ("resume",), ("config", "set", "upkeep_per_day", "10000")]:
        stocked.do(*hardship)
        stocked.wait(60)
        for path in ("/services/advice", "/services/forecast", "/services/picture"):
            for method, body in [("GET", b""), ("HEAD", b""), ("POST", b""), ("POST", b"\xff{")]:
                headers = {"content-type": "multipart/form-data"}
                offer_in(call(stocked, method, path, content=body, headers=headers))
    assert stocked.status["tier"] == "dead"

    page = call(stocked, "GET", "/services/shout", headers=BROWSER)
    assert offer_in(page)["resource"]["serviceName"] == "shout"
    for text in (page.text, call(stocked, "GET", "/", headers=BROWSER).text):
        assert "$0.05 a call" in text
        assert "&lt;/pre&gt;&lt;script&gt;" in text
        assert "<script" not in text
        assert stocked.address.lower() not in text.lower()
    stocked.do("services", "withdraw", "shout")
    for path in ("shout/example/input", "picture/example/url", "advice/example/output"):
        assert call(stocked, "GET", f"/services/{path}").status_code == 404


def test_other_sites_can_read_the_shop_and_its_errors_but_no_other_route(seller, buyer):
    asking = ELSEWHERE | {
        "access-control-request-method": "POST",
        "access-control-request-headers": "payment-signature,access-control-expose-headers",
    }
    preflight = call(seller, "OPTIONS", "/services/shout", headers=asking)
    assert preflight.is_success
    assert "payment-signature" in preflight.headers["access-control-allow-headers"]
    offer = call(seller, "POST", "/services/shout", headers=ELSEWHERE)
    replies = [
        offer,
        call(seller, "POST", "/services/shout", headers=ELSEWHERE | buyer.sign(asked_in(offer))),
        call(seller, "POST", "/services/shout", headers=ELSEWHERE | {"x-payment": "?"}),
        call(seller, "PUT", "/services/shout", headers=ELSEWHERE),
        call(seller, "GET", "/orders/none", headers=ELSEWHERE),
    ]
    assert [reply.status_code for reply in replies] == [402, 200, 400, 405, 404]
    for reply in replies:
        assert reply.headers["access-control-allow-origin"] == "*"
        exposed = set(reply.headers["access-control-expose-headers"].split(", "))
        assert {"payment-required", "payment-response", "x-payment-response"} < exposed
    for path in ("/ports/8000/", "/messages"):
        refused = call(seller, "OPTIONS", path, headers=asking)
        assert "access-control-allow-origin" not in refused.headers
