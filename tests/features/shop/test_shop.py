"""Selling the work of a command."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from x402 import x402Client
from x402.extensions.bazaar import validate_discovery_extension
from x402.http.clients import x402HttpxClient
from x402.mechanisms.evm import EthAccountSigner
from x402.mechanisms.evm.exact import ExactEvmClientScheme
from x402.mechanisms.evm.exact.v1 import ExactEvmSchemeV1Client
from x402.schemas.v1 import PaymentRequiredV1

from automaton.core import serving
from automaton.core.clock import DAY, MINUTE
from automaton.features.shop import order_request
from automaton.money.networks import BASE
from tests.support.market import (
    HTTP,
    Buyer,
    Relay,
    answers,
    asked_in,
    decoded,
    encoded,
    new_address,
)
from tests.support.owner import Owner, wait_until
from tests.support.practice import payment
from tests.support.provider import HANG_UP, Raw, Server, call
from tests.support.shop import PRICE, SHOUT, on_settle, post, revenue, signed


def official_client(buyer):
    client, signer = x402Client().set_spend_controls(False), EthAccountSigner(buyer.account)
    client.register(buyer.chain.network.caip2, ExactEvmClientScheme(signer))
    return client.register_v1("practice", ExactEvmSchemeV1Client(signer))


def test_the_official_python_client_buys_with_no_model_call(seller, buyer, provider):
    async def buy():
        async with x402HttpxClient(official_client(buyer), trust_env=False) as http:
            return await http.post(seller.url, content="hello")

    reply = seller.during(asyncio.run, buy())
    receipt = decoded(reply.headers["payment-response"])
    assert (reply.status_code, reply.text, receipt["payer"]) == (200, "HELLO", buyer.address)
    assert seller.chain.rpc("eth_getTransactionReceipt", receipt["transaction"])["status"] == "0x1"
    assert revenue(seller) == seller.wallet == PRICE
    report = seller.json("report")
    assert report["by_service"]["shout"] == {
        "revenue": "0.050000",
        "cost": "0.000000",
        "margin": "0.000000",
        "play_margin": "0.050000",
    }
    assert (report["deposits"], provider.requests) == ("5.000000", [])
    assert [order["status"] for order in seller.json("orders")] == ["delivered"]
    seller.have_it()
    assert "shout at $0.05: 1 sold, 0 refunded, revenue $0.05" in provider.text_of()


def test_a_version_1_client_buys_too(seller, buyer):
    demand = PaymentRequiredV1.model_validate(post(seller, "old").json())
    paid = seller.during(asyncio.run, official_client(buyer).create_payment_payload(demand))
    reply = post(seller, "old", {"x-payment": encoded(paid.model_dump(by_alias=True))})
    assert (reply.text, decoded(reply.headers["x-payment-response"])["network"]) == (
        "OLD",
        "practice",
    )


def test_one_automaton_buys_from_another(seller, provider, tmp_path, closing):
    other = closing(Owner(tmp_path / "other", provider, seller.clock)).join(seller.chain, "20")
    other.restart()
    fetch = {"url": seller.url, "method": "POST", "body": "kin"}
    assert seller.during(other.use, "x402_fetch", **fetch) == "[paid $0.05]\nKIN"
    assert (revenue(seller), other.wallet) == (PRICE, 20 - PRICE)


def test_one_signature_in_20_parallel_requests_runs_the_work_once(seller, buyer):
    seller.use("publish_service", **SHOUT | {"command": "sleep 0.2; date +%N"})
    header = signed(seller, buyer)

    def rush():
        with ThreadPoolExecutor(20) as pool:
            return list(pool.map(lambda _: HTTP.post(seller.url, headers=header), range(20)))

    assert len({(reply.status_code, reply.text) for reply in seller.during(rush)}) == 1
    assert revenue(seller) == 10 - buyer.balance == PRICE


def test_a_resent_payment_gets_the_stored_result_for_the_same_request_only(seller, buyer):
    header = signed(seller, buyer, "order-0123456789abc")
    first = post(seller, "once", header)
    seller.restart()
    seller.wait(DAY)
    seller.use("reprice_service", name="shout", price_usd="9")
    seller.open_shop()
    assert post(seller, "once", header).text == first.text == "ONCE"
    assert post(seller, "other", header).status_code == 409
    bare = decoded(header["payment-signature"])
    del bare["extensions"]
    assert post(seller, "once", {"payment-signature": encoded(bare)}).status_code == 409
    assert post(seller, "once", signed(seller, buyer, "order-0123456789abc")).text == "ONCE"
    assert revenue(seller) == 10 - buyer.balance == PRICE
    seller.live(7 * DAY, step=DAY / 2)
    assert post(seller, "once", header).status_code == 410


def test_an_order_sees_only_its_own_copy_of_the_snapshot(seller, buyer):
    (seller.workspace / "diary").write_text("private")
    look = f"cat words.txt {seller.workspace}/diary 2>&-; ls; echo x > litter"
    seller.have_it(
        call("write_file", path="svc/words.txt", content="original\n"),
        call("write_file", path="svc/run.sh", content=f"cd svc; {look}"),
        call("publish_service", **SHOUT | {"command": "sh svc/run.sh"}),
        call("write_file", path="svc/run.sh", content="exit 1"),
    )
    for _ in range(2):
        assert seller.during(buyer.buy, seller.url, "").text == "original\nrun.sh\nwords.txt\n"
    assert seller.use("try_service", name="shout").startswith("original")


def test_a_snapshot_takes_imported_modules_and_follows_no_link(seller, tmp_path):
    (tmp_path / "secret").write_text("hidden")
    (seller.workspace / "link").symlink_to(tmp_path)
    for name, text in {"main.py": "import helper", "helper.py": "", "notes.txt": ""}.items():
        (seller.workspace / name).write_text(text)
    told = seller.use("publish_service", **SHOUT | {"command": "cat main.py"})
    assert "2 files (helper.py, main.py)" in told
    for path in ("link", "link/secret", "../private", str(tmp_path / "secret")):
        assert seller.use("publish_service", **SHOUT | {"files": [path]}).startswith("Error")


def test_a_service_that_fails_its_trial_replaces_nothing(seller, buyer):
    for change, told in [
        ({"command": "echo oops >&2; exit 3"}, "status 3. oops"),
        ({"price_usd": "0"}, "zero"),
        ({"name": "../x"}, "name"),
        ({"instructions": "Both."}, "not both"),
    ]:
        assert told in seller.use("publish_service", **SHOUT | change)
    assert seller.during(buyer.buy, seller.url, "ok").text == "OK"


def test_failed_work_is_not_charged_and_wakes_the_agent_once(seller, buyer, provider):
    picky = "grep -v bad || { echo private trace >&2; exit 1; }"
    seller.use("publish_service", **SHOUT | {"command": picky})
    provider.requests.clear()
    for _ in range(6):
        reply = seller.during(buyer.buy, seller.url, "bad")
        assert (reply.status_code, "trace" in reply.text) == (422, False)
        seller.settle()
    assert (buyer.balance, len(provider.requests)) == (10, 1)
    assert "shout failed 3 orders in a row" in provider.text_of()


def test_bad_payments_are_refused_before_any_work(seller, buyer, facilitator):
    asked = asked_in(post(seller, ""))
    elsewhere = payment(buyer.account, asked, seller.clock.now(), BASE)["paymentPayload"]
    for header, status, told in [
        (signed(seller, buyer, amount="49999"), 402, "value_mismatch"),
        (signed(seller, buyer, payTo=new_address()), 402, "recipient_mismatch"),
        (signed(seller, buyer, maxTimeoutSeconds=2), 402, "valid_before"),
        (signed(seller, buyer, maxTimeoutSeconds=10**9), 402, "valid_before"),
        (signed(seller, buyer, "short"), 400, "malformed"),
        ({"payment-signature": "%%%"}, 400, "base64"),
        ({"x-payment": encoded({"payload": {"authorization": {"from": 1}}})}, 400, "address"),
    ]:
        reply = post(seller, "", header)
        assert (reply.status_code, told in reply.json()["error"]) == (status, True), told
    assert facilitator.seen == []
    assert post(seller, "", {"payment-signature": encoded(elsewhere)}).status_code == 402
    broke = Buyer(seller.chain, buyer.clock, "0.01")
    assert seller.during(broke.buy, seller.url, "").status_code == 402
    assert seller.json("orders") == []


def test_a_buyer_who_empties_their_wallet_gets_nothing(seller, buyer, facilitator):
    def drain(forward):
        theft = payment(buyer.account, asked | {"payTo": new_address(), "amount": "10000000"}, now)
        HTTP.post(f"{seller.chain.facilitator_url}/settle", json=theft)
        return forward()

    asked, now = asked_in(post(seller, "")), seller.clock.now()
    on_settle(facilitator, drain)
    reply = post(seller, "free", buyer.sign(asked))
    assert (reply.status_code, "FREE" in reply.text) == (402, False)
    seller.wait(10 * MINUTE)
    assert (revenue(seller), seller.json("orders")[0]["status"]) == (0, "unpaid")


def test_an_unknown_settlement_answers_pending_until_the_chain_decides(seller, buyer, facilitator):
    on_settle(facilitator, lambda _: HANG_UP)
    header = signed(seller, buyer)
    replies = [post(seller, "wait", header) for _ in range(2)]
    assert [(r.status_code, r.json()["status"]) for r in replies] == [(202, "pending")] * 2
    assert revenue(seller) == 0
    facilitator.meddle = None
    seller.wait(MINUTE)
    assert seller.during(HTTP.get, replies[0].json()["status_url"]).text == "WAIT"
    assert revenue(seller) == 10 - buyer.balance == PRICE
    assert seller.during(HTTP.get, f"{seller.shop}/orders/guess").status_code == 404


def test_a_facilitators_false_yes_is_never_revenue(seller, buyer, facilitator):
    on_settle(facilitator, lambda _: Raw(200, {"success": True, "transaction": "0x1"}))
    seller.during(buyer.buy, seller.url, "x")
    seller.wait(10 * MINUTE)
    assert (revenue(seller), seller.json("orders")[0]["status"]) == (0, "unpaid")


def test_a_node_that_hides_logs_neither_closes_the_shop_nor_loses_a_sale(seller, buyer, closing):
    node = closing(Relay(seller.chain.rpc_url))
    node.meddle = lambda forward, body: (
        Raw(200, {"result": []}) if b"getLogs" in body else forward()
    )
    seller.set(chain__rpc_url=node.origin)
    assert seller.during(buyer.buy, seller.url, "a").text == "A"
    seller.wait(20 * MINUTE)
    assert seller.during(buyer.buy, seller.url, "b").text == "B"
    assert (revenue(seller), seller.json("report")["deposits"]) == (2 * PRICE, "5.000000")


def test_a_client_that_never_reads_is_dropped(seller, monkeypatch):
    monkeypatch.setattr(serving, "SLOWEST_REQUEST_SECONDS", 0.1)
    monkeypatch.setattr(serving, "MOST_CONNECTIONS", 1)
    with socket.socket() as line:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        line.connect(("127.0.0.1", int(seller.shop.rpartition(":")[2])))
        seller.during(line.sendall, b"GET / HTTP/1.1\r\nhost: x\r\n\r\n" * 5000)
        seller.during(wait_until, lambda: answers(seller.shop, status=200))


def test_sales_revive_a_dead_agent(seller, buyer, provider):
    seller.set(models__payment="x402", models__base_url=seller.chain.gateway_url)
    seller.wait(2 * DAY)
    assert seller.status["state"] == "dead"
    assert seller.during(buyer.buy, seller.url, "x").text == "X"
    seller.settle()
    assert len(seller.notices("revival")) == 1


def test_the_shop_can_be_found_and_what_the_agent_wrote_stays_text(seller, buyer):
    attack = '<script>alert("x")</script>'
    seller.use(
        "publish_service", **SHOUT | {"description": attack, "example": attack, "command": "cat"}
    )

    def get(path):
        return seller.during(HTTP.get, seller.shop + path)

    page = get("/")
    assert "<script" not in page.text
    assert "&lt;script&gt;" in page.text
    assert "The seller is an AI agent" in page.text
    [listed] = get("/services").json()["services"]
    assert (listed["url"], listed["price"]) == (seller.url, "0.050000")
    assert [(s["name"], s["url"]) for s in seller.json("services")] == [("shout", seller.url)]
    assert get("/.well-known/x402").json()["resources"] == [seller.url]
    assert "402" in get("/openapi.json").json()["paths"]["/services/shout"]["post"]["responses"]
    bazaar = decoded(post(seller, "").headers["payment-required"])["extensions"]["bazaar"]
    assert validate_discovery_extension(bazaar).valid
    echoed = seller.during(buyer.buy, seller.url, attack)
    assert echoed.headers["content-type"].startswith("text/plain")
    assert "sandbox" in echoed.headers["content-security-policy"]


def test_a_public_url_is_advertised_only_once_it_leads_here(seller, buyer, closing, facilitator):
    proxy = closing(Relay(seller.shop))
    proxy.meddle = lambda *_: Raw(502, b"")
    seller.set(shop__public_url=proxy.origin)
    seller.open_shop()
    assert seller.json("services")[0]["url"] == seller.url
    assert "does not lead here" in seller.notices("fault")[0]
    proxy.meddle = None
    seller.open_shop()
    public = seller.json("services")[0]["url"]
    assert public == f"{proxy.origin}/services/shout"
    assert seller.during(buyer.buy, public, "far").text == "FAR"
    assert json.loads(facilitator.seen[-1][1])["paymentPayload"]["resource"]["url"] == public


def test_the_owner_publishes_and_withdraws_and_a_taken_port_is_named(seller, buyer, closing):
    words = ("--description", "Reverses.", "--price", "$0.02", "--command", "tac")
    assert "On sale" in seller.do("services", "publish", "Back", *words)
    assert seller.during(buyer.buy, f"{seller.shop}/services/back", "a\nb\n").text == "b\na\n"
    seller.do("services", "withdraw", "back")
    seller.use("withdraw_service", name="shout")
    assert (post(seller, "").status_code, seller.json("services")) == (404, [])
    seller.set(shop__port=closing(Server()).origin.rpartition(":")[2])
    seller.open_shop()
    assert "Change `shop.port`" in seller.notices("fault")[0]


def test_the_shop_listens_where_it_is_told(seller):
    elsewhere = seller.url.replace("127.0.0.1", "127.0.0.2")
    with pytest.raises(Exception, match="refused"):
        post(seller, "", url=elsewhere)
    seller.set(shop__host="127.0.0.2")
    seller.open_shop()
    assert post(seller, "", url=elsewhere).status_code == 402


def test_a_service_with_a_secret_is_republished_only_with_approval(seller, buyer):
    seller.do(
        "secrets", "add", "TOKEN", "--hosts", "a.test", "--service", "shout", stdin="s3cr3t-1"
    )
    assert "waits as request 1" in seller.use(
        "publish_service", **SHOUT | {"command": "echo ${#TOKEN}"}
    )
    assert seller.during(buyer.buy, seller.url, "x").text == "X"
    seller.do("approve", 1)
    seller.settle()
    assert seller.during(buyer.buy, seller.url, "x").text == "8\n"


def test_floods_are_refused_quickly_and_cost_nothing(seller, buyer, provider, monkeypatch):
    monkeypatch.setattr(serving, "SLOWEST_REQUEST_SECONDS", 0.3)
    monkeypatch.setattr(serving, "MOST_CONNECTIONS", 20)
    monkeypatch.setattr(order_request, "MOST_BODY_BYTES", 4 * 0x10000)
    place = ("127.0.0.1", int(seller.shop.rpartition(":")[2]))
    head = b"POST /services/shout HTTP/1.1\r\nhost: x\r\n"

    def statuses(*requests):
        lines = [socket.create_connection(place, timeout=30) for _ in requests]
        for line, request in zip(lines, requests, strict=True):
            line.sendall(request)
        return [int(line.recv(12)[9:]) for line in lines]

    chunk = b"10000\r\n" + b"x" * 0x10000 + b"\r\n"
    assert seller.during(
        statuses,
        head + b"content-length: 999999999\r\n\r\n",
        head + b"transfer-encoding: chunked\r\n\r\n" + chunk * 4 + b"1\r\nx\r\n",
        head + b"x: " + b"y" * 20_000,
        b"\x00garbage\r\n\r\n",
        head,
        head + b"content-length: 5\r\n\r\nx",
    ) == [413, 413, 400, 400, 408, 408]
    assert set(seller.during(statuses, *[b""] * 30)) == {408, 503}
    assert {post(seller, "unpaid").status_code for _ in range(100)} == {402}
    assert seller.during(buyer.buy, seller.url, "still here").text == "STILL HERE"
    assert (provider.requests, len(seller.json("orders"))) == ([], 1)
