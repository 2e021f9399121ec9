"""The practice network's Bazaar lists, ranks, drops and validates as Coinbase's is said to."""

import os
import subprocess

import pytest
from eth_account import Account
from x402.extensions.bazaar import with_bazaar
from x402.http import FacilitatorConfig, HTTPFacilitatorClientSync

from automaton.core.clock import DAY, MINUTE, ManualClock
from automaton.core.serving import free_port
from tests.support.listings import DeclaringSeller, declared, listing
from tests.support.market import HTTP, answers, new_address
from tests.support.owner import wait_until
from tests.support.practice import ANVIL, RunningNetwork, offer, payment
from tests.support.provider import Raw


@pytest.fixture
def clock():
    return ManualClock(1_800_000_000)


def get(chain, path, **parameters):
    return HTTP.get(f"{chain.url}/discovery/{path}", params=parameters).json()


def urls(entries):
    return [entry["resource"] for entry in entries]


def test_a_settlement_lists_a_route_until_thirty_days_pass_without_one(clock, closing, tmp_path):
    chain = closing(RunningNetwork(clock, store=tmp_path / "network.db"))
    ann, bob, seller, url = Account.create(), Account.create(), new_address(), "https://a.test/rain"
    for buyer in (ann, bob):
        chain.faucet(buyer.address, "1")

    def settle(buyer, url, extension, to=seller):
        request = payment(buyer, offer(to, "0.01"), clock.now())
        resource = {"url": url, "description": "Rain", "serviceName": "x" * 33, "tags": ["sky"]}
        request["paymentPayload"] |= {"resource": resource, "extensions": extension}
        return HTTP.post(f"{chain.facilitator_url}/settle", json=request).json()

    def usage():
        found = [entry["quality"] for entry in get(chain, "resources")["items"]]
        return [(each["l30DaysTotalCalls"], each["l30DaysUniquePayers"]) for each in found]

    good, broken = declared("GET", {"city": "Oslo"}), declared("GET", {"city": "Oslo"})
    broken["bazaar"]["info"]["input"]["queryParams"] = {"city": 5}
    assert settle(ann, url, good, to=ann.address)["errorReason"] == "self_send_not_allowed"
    for where, extension in [("/rain", good), ("http://a.test/", good), (url + "y", broken)]:
        assert settle(ann, where, extension)["success"]
    assert settle(ann, f"{url}?city=Oslo", good)["success"]
    clock.advance(14 * MINUTE)
    assert usage() == []
    clock.advance(MINUTE)
    (entry,) = get(chain, "merchant", payTo=seller.lower())["resources"]
    assert (entry["resource"], entry["tags"], "serviceName" in entry) == (url, ["sky"], False)
    assert get(chain, "merchant", payTo=ann.address)["resources"] == []

    clock.advance(20 * DAY)
    settle(ann, url, good), settle(bob, url, {}), settle(bob, url, {}, to=new_address())
    chain.close()
    chain = closing(RunningNetwork(clock, store=tmp_path / "network.db"))
    assert usage() == [(3, 2)]
    clock.advance(11 * DAY)
    assert usage() == [(2, 2)]
    clock.advance(19 * DAY)
    assert usage() == get(chain, "search", query="rain")["resources"] == []


def test_search_ranks_by_fit_usage_and_metadata_within_its_limits(clock, closing):
    chain = closing(RunningNetwork(clock, instant=True))
    bazaar, payee = chain.bazaar, new_address()
    ranked = [
        listing("https://used.test/", "Weather forecast"),
        listing("https://tagged.test/", "Weather forecasts", "0.5", payee, tags=["Sky"]),
        listing("https://plain.test/", "Weather forecast"),
        listing("https://partly.test/", "Weather history", curated=True),
    ]
    for entry in [*ranked, listing("https://none.test/", "Premium content")]:
        bazaar.add(entry)
    for number in range(30):
        bazaar.add(listing(f"https://coins.test/{number}", "Token prices"))
    for payer in "abc":
        bazaar.record("https://used.test/", payer, at=clock.now() - DAY, calls=5)

    def found(query="weather forecast", **filters):
        return urls(get(chain, "search", query=query, **filters)["resources"])

    assert found() == found(network="practice", scheme="exact", extensions="bazaar") == urls(ranked)
    assert found("premium content") == found(network="base") == found(asset="0x1") == []
    assert found(tags="sky") == found(payTo=payee) == found(urlSubstring="TAG") == urls(ranked[1:2])
    assert found(curatedOnly=True) == urls(ranked[3:])
    assert len(found(maxUsdPrice="0.49")) == 3
    many = get(chain, "search", query="token price", offset=20)
    assert (len(many["resources"]), many["partialResults"]) == (20, True)
    for bad in ({"limit": 21}, {"query": "a" * 401}, {"maxUsdPrice": "NaN"}):
        assert get(chain, "search", **bad)["errorType"] == "invalid_request"
    last = get(chain, "resources", limit=5000, offset=34)
    assert last["pagination"] == {"limit": 1000, "offset": 34, "total": 35}
    with HTTPFacilitatorClientSync(FacilitatorConfig(url=chain.facilitator_url)) as client:
        assert len(with_bazaar(client).extensions.bazaar.list_resources().items) == 35


def test_validate_probes_and_names_what_is_wrong_and_lists_nothing(clock, closing):
    chain = closing(RunningNetwork(clock, instant=True))
    seller = closing(DeclaringSeller(chain, "POST", {"text": "Hi"}))

    def validate(resource=seller.url, **more):
        return HTTP.post(f"{chain.url}/validate", json={"resource": resource, **more}).json()

    def failed(**asked):
        checks = validate(**asked)["preflight"]
        return [c["check"] for c in checks if not c["passed"] and c["severity"] == "required"]

    answer = validate(method="POST")
    assert (answer["valid"], answer["simulation"]) == (True, {"outcome": "accepted"})
    assert (answer["index"], get(chain, "resources")["items"]) == (None, [])
    assert failed() == ["bazaar.info.input.method"]
    chain.bazaar.add(listing(seller.url, "Goods"))
    assert validate()["index"]["active"]
    for schema in ({"required": ["more"]}, {"$ref": f"{seller.origin}/schema"}, {"type": 5}, None):
        seller.extensions["bazaar"]["schema"] = schema
        assert failed(method="POST") == ["parse"]
    seller.extensions["bazaar"]["schema"] = {"$ref": "#"}
    assert validate(method="POST")["statusCode"] == 402
    assert "/schema" not in [path for _, path, _, _ in seller.heard]
    seller.extensions, seller.asked["network"] = {}, "eip155:1"
    assert failed() == ["accepts", "has_bazaar_extension"]
    seller.demand = lambda: Raw(400, {})
    assert validate()["simulation"]["rejectionReason"] == "Expected 402 to GET, got 400."
    assert "only localhost" in validate("https://shop.test/")["simulation"]["rejectionReason"]
    assert validate("http://shop.test/")["errorType"] == "invalid_request"


@pytest.mark.peer
def test_validate_reaches_a_shop_behind_caddy_once_its_root_is_trusted(
    clock, closing, tmp_path, monkeypatch
):
    chain = closing(RunningNetwork(clock, instant=True))
    seller, site = closing(DeclaringSeller(chain, "GET", {})), f"https://localhost:{free_port()}"
    seller.url = f"{site}/goods"
    (tmp_path / "Caddyfile").write_text(
        "{\nadmin off\nskip_install_trust\nauto_https disable_redirects\n}\n"
        f"{site} {{\nbind 127.0.0.1\ntls internal\nreverse_proxy {seller.origin}\n}}\n"
    )
    folders = dict.fromkeys(("XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))

    def valid():
        return HTTP.post(f"{chain.url}/validate", json={"resource": seller.url}).json()["valid"]

    command = [ANVIL.with_name("caddy"), "run"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | folders) as caddy:
        try:
            wait_until(lambda: answers(seller.url, 402))
            assert not valid()
            monkeypatch.setenv("SSL_CERT_FILE", f"{tmp_path}/caddy/pki/authorities/local/root.crt")
            assert valid()
        finally:
            caddy.kill()
