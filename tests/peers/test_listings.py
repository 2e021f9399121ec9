"""The listings in x402scan's library and in Chromium, and the command that the page shows."""

import json
import os
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

from tests.peers.test_dashboard_in_chromium import SIZES, browsing
from tests.peers.test_shop_peers import nginx
from tests.support.market import Buyer, decoded
from tests.support.owner import SharedClock
from tests.support.provider import Raw, Server
from tests.support.stock import (
    AWKWARD,
    FORECAST,
    PICTURE,
    QUESTION,
    publish,
    publish_the_largest,
)

pytestmark = pytest.mark.peer


def test_x402scan_reads_each_price_and_schema_without_a_warning(stocked, peer):
    peer("npm/node_modules/@agentcash/discovery")
    largest, schema, _ = publish_the_largest(stocked)
    command = ["node", Path(__file__).with_name("discover.mjs"), peer("npm"), stocked.shop]
    found = json.loads(stocked.during(subprocess.check_output, command))
    assert found["warnings"] == []
    text = {"type": "string", "contentMediaType": "text/plain"}
    file = {"type": "string", "format": "binary"}
    expected = {
        "/services/shout": [text, text],
        "/services/forecast": [FORECAST, FORECAST],
        "/services/picture": [file | {"contentMediaType": f"image/{t}"} for t in ("*", "png")],
        largest: [schema, schema],
    }
    assert set(found["routes"]) == set(expected)
    for path, route in found["routes"].items():
        [read] = route["read"]
        assert [read["inputSchema"], read["outputSchema"]] == expected[path]
        assert Decimal(route["price"].strip("$ USD")) == Decimal("0.05")
        assert {each["paymentOptions"][0]["amount"] for each in route["probed"]} == {"50000"}


def test_the_command_on_the_page_buys_and_never_pays_more_than_the_page_said(
    stocked, peer, tmp_path
):
    unpastable = "\\'; touch hacked; \x1b[201~\r\n"
    publish(stocked, "codes", example=unpastable)
    publish(stocked, "slow", example="later", slow=True)
    buyer, folder = Buyer(stocked.chain, SharedClock(stocked)), tmp_path / "buyer"
    folder.mkdir()

    def look():
        with browsing(f"{stocked.shop}/") as page:
            assert page.eval_on_selector_all("img", "all => all.map(i => i.naturalWidth)") == [1, 1]
            page.set_viewport_size(SIZES["narrow"])
            page.goto(f"{stocked.shop}/services/shout")
            assert page.evaluate("document.documentElement.scrollWidth") <= SIZES["narrow"]["width"]
            page.get_by_text("All services").click()
            return {
                article.get_attribute("id"): article.locator(".command").text_content()
                for article in page.locator("article").all()
            }

    def run(name):
        key = {"EVM_PRIVATE_KEY": buyer.account.key.to_0x_hex()}
        offline = {"UV_CACHE_DIR": str(peer("buyer/ready").parent), "UV_OFFLINE": "1"}
        how = {"cwd": folder, "env": os.environ | key | offline, "capture_output": True}
        return stocked.during(subprocess.run, ["sh", "-c", commands[name]], **how)

    commands = stocked.during(look)
    ran = {name: run(name) for name in commands}
    assert {name: each.stderr for name, each in ran.items() if each.returncode} == {}
    assert ran["shout"].stdout == AWKWARD.encode().upper()
    assert json.loads(ran["forecast"].stdout) == QUESTION
    assert (ran["codes"].stdout, ran["slow"].stdout) == (unpastable.encode(), b"later")
    assert (folder / "picture-result.png").read_bytes() == PICTURE
    assert not (folder / "hacked").exists()
    publish(stocked, "shout", price_usd="0.06")
    assert b"max_amount_per_payment" in run("shout").stderr
    assert buyer.balance == Decimal("9.75")


def test_the_npm_client_buys_the_largest_service_through_nginx_with_default_buffers(
    seller, buyer, peer, tmp_path
):
    path, _, example = publish_the_largest(seller)
    with nginx(f"location / {{ proxy_pass {seller.shop}; }}", tmp_path) as public:
        wallet = [buyer.account.key.to_0x_hex(), seller.chain.network.caip2]
        script, body = Path(__file__).with_name("buy.mjs"), json.dumps(example)
        command = ["node", script, peer("npm"), *wallet, public + path, body]
        bought = json.loads(seller.during(subprocess.check_output, command))
    assert bought == {"status": 200, "text": body}


class OtherSite(Server):
    def respond(self, *_):
        return Raw(200, b"<title>Elsewhere</title>", {"content-type": "text/html"})


def test_a_page_on_another_site_reads_the_offer_pays_and_reads_the_receipt(seller, buyer, closing):
    post = """async ([url, headers]) => {
        const reply = await fetch(url, {method: "POST", body: "hi", headers});
        return [await reply.text(), Object.fromEntries(reply.headers)];
    }"""

    def buy():
        with browsing(seller.shop) as catalogue:
            page = catalogue.context.new_page()
            page.goto(closing(OtherSite()).origin)
            _, headers = page.evaluate(post, [seller.url, {}])
            [asked] = decoded(headers["payment-required"])["accepts"]
            return page.evaluate(post, [seller.url, buyer.sign(asked)])

    text, headers = seller.during(buy)
    assert (text, decoded(headers["payment-response"])["payer"]) == ("HI", buyer.address)
