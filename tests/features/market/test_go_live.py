"""`go-live`: the walk to a listing, the owner's payment, and its renewal."""

import json
import re
import shlex
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from unittest import mock

import pytest

import automaton
from automaton.core.clock import DAY, MINUTE
from automaton.core.process import AgentProcess
from automaton.core.serving import free_port
from automaton.money import networks
from tests.support.going_live import Report
from tests.support.market import Relay, new_address
from tests.support.provider import Raw, call
from tests.support.shop import PRICE, revenue


@pytest.fixture
def go_live(seller, monkeypatch):
    monkeypatch.setattr(AgentProcess, "running", True)  # The shop's process is this one.
    return lambda *more: Report(seller.during(seller.attempt, "go-live", "--json", *more))


def listed(seller):
    return [entry["resource"] for entry in seller.chain.bazaar.page()[0]]


def paid_by(wallet, seller):
    seller.chain.confirm()
    return [amount for sender, _, amount in seller.chain.transfers() if sender == wallet]


def test_a_rehearsal_lists_the_shop_warns_once_and_renews(seller, buyer, go_live, closing):
    index = closing(Relay(seller.chain.url))
    seller.chain.bazaar.indexing_seconds = 10 * MINUTE
    seller.set(market__url=index.origin)

    # Neither the agent nor a sale makes it public.
    tried = seller.have_it(
        call("write_file", path="../automaton.toml", content=f'shop.public_url = "{seller.shop}"'),
        call("exec", command=f"echo 'public_url = \"{seller.shop}\"' >> ../automaton.toml"),
        call("exec", command="cat ../private/keys/practice.json"),
    )
    assert [result[:5] for result in tried] == ["Error", "[exit", "[exit"]
    sources = [file.read_text() for file in Path(automaton.__file__).parent.rglob("*.py")]
    with_tools = [source for source in sources if "\n@tool" in source]
    assert len(with_tools) > 10
    assert not any(re.search("(set|change)_setting|ListingWallet|go_live", s) for s in with_tools)
    assert seller.json("config", "get", "shop.public_url") is None
    assert seller.during(buyer.buy, seller.url, "hi").text == "HI"
    first = go_live("--yes").stops_at("address", "no public address")
    assert "config set network base" in first.says("network")
    assert (index.seen, seller.chain.bazaar.find(seller.url, pending=True)) == ([], None)

    seller.set(market__url="")
    seller.do(*shlex.split(first.steps["address"]["commands"][-1])[1:])
    wallet = go_live().stops_at("payment", "go-live --yes").json["listing_wallet"]
    assert paid_by(wallet, seller) == []
    go_live("--yes").stops_at("listing", "15 minutes")
    seller.wait(6 * MINUTE)
    go_live("--yes").stops_at("listing", "15 minutes")
    seller.wait(6 * MINUTE)
    assert go_live("--yes").json["ok"]
    assert (listed(seller), paid_by(wallet, seller)) == ([seller.url], [PRICE])
    assert revenue(seller) == PRICE
    assert "Not revenue" in seller.json("orders")[-1]["remark"]

    seller.provider.requests.clear()
    warnings = []
    for days in (22, 2, 2):
        seller.wait(days * DAY)
        warnings.append(sum("`automaton go-live`" in text for text in seller.notices("alert")))
    assert warnings == [0, 1, 1]
    assert seller.provider.requests == []
    assert go_live("--yes").json["ok"]
    seller.wait(10 * DAY)
    assert go_live("--yes").json["ok"]
    assert (listed(seller), paid_by(wallet, seller)) == ([seller.url], [PRICE, PRICE])
    # A buyer's payment lists a new service, which is then watched too.
    seller.do(
        "services", "publish", "cat", "--description", "Cat.", "--price", 1, "--command", "cat"
    )
    seller.wait(MINUTE)
    assert seller.during(buyer.buy, f"{seller.shop}/services/cat", "hi").text == "hi"
    for days in (0, 14, 10):
        seller.wait(days * DAY)
    lapsing = re.findall(r"The listing of (\w+) lapses", " ".join(seller.notices("alert")))
    assert lapsing == ["shout", "shout", "cat"]


def test_real_money_needs_a_backup_and_funds_and_is_never_paid_twice(
    seller, go_live, closing, monkeypatch, tmp_path
):
    proxy = closing(Relay(seller.shop))
    seller.set(shop__public_url=proxy.origin, market__url=seller.chain.url)
    real = replace(networks.PRACTICE, real_money=True, is_local=False, confirmations=3)
    monkeypatch.setitem(networks.NETWORKS, "practice", real)
    assert "not on the internet" in go_live().says("address")
    monkeypatch.setattr("automaton.features.market.public_address._unfit", lambda _: "")
    go_live("--yes").stops_at("backup", "wallet export")
    with mock.patch("automaton.money.keys.Keyring.keystore", return_value="{}"):  # It takes 1 s.
        seller.do("wallet", "export", tmp_path / "key.json")
    wallet = go_live("--yes").stops_at("payment", "lacks $0.05").json["listing_wallet"]
    seller.chain.faucet(wallet, "1")
    go_live().stops_at("payment", "real money")

    def spoil_paid_requests(spoil):
        is_paid = lambda: "payment-signature" in proxy.seen[-1][0]  # noqa: E731
        proxy.meddle = lambda forward, _: spoil(forward) if is_paid() else forward()

    def signatures():
        return {headers.get("payment-signature") for headers, _ in proxy.seen} - {None}

    # One that never arrives is sent again, and replaced only once it has expired.
    spoil_paid_requests(lambda _: Raw(502, b""))
    for _ in range(2):
        go_live("--yes").stops_at("payment", "HTTP 502")
    assert len(signatures()) == 1
    seller.wait(6 * MINUTE)
    # The next arrives, and its reply is lost.
    spoil_paid_requests(lambda forward: forward() and Raw(504, b""))
    go_live("--yes").stops_at("payment", "HTTP 504")
    proxy.meddle = None
    go_live("--yes").stops_at("listing", "yet")
    seller.wait(16 * MINUTE)
    assert go_live("--yes").json["ok"]
    assert (len(signatures()), paid_by(wallet, seller)) == (2, [PRICE])

    mine = new_address()
    assert "Add --yes" in seller.attempt("go-live", "withdraw", "--to", mine).err
    seller.do("go-live", "withdraw", "--to", mine, "--yes")
    assert "is empty" in seller.do("go-live", "withdraw", "--to", mine, "--yes")
    assert seller.chain.balance(mine) == Decimal("0.95")


def test_a_practice_network_that_is_down_is_to_be_started_not_replaced(owner, monkeypatch):
    nowhere = f"http://127.0.0.1:{free_port()}"
    down = replace(networks.PRACTICE, rpc_url=nowhere, facilitator_url=nowhere)
    monkeypatch.setitem(networks.NETWORKS, "practice", down)
    report = Report(owner.init("--network", "practice").attempt("go-live", "--json"))
    assert report.steps["facilitator"]["commands"] == ["automaton practice serve"]
    assert "facilitator_url" not in report.says("facilitator")


def test_it_gives_the_lines_for_the_programs_that_are_here(seller, go_live, tmp_path, monkeypatch):
    programs = tmp_path / "programs"
    programs.mkdir()
    monkeypatch.setenv("PATH", str(programs))

    def install(name, answers):
        """A stand-in, which fails for any other arguments."""
        cases = "".join(f"'{words}') echo '{json.dumps(out)}';; " for words, out in answers.items())
        (programs / name).write_text(f'#!/bin/sh\ncase "$*" in {cases}*) exit 1;; esac\n')
        (programs / name).chmod(0o755)

    assert go_live().says("address").count("(install ") == 3
    install("tailscale", {"status --json": {"BackendState": "NeedsLogin", "Self": {"DNSName": ""}}})
    install("cloudflared", {})
    lines = go_live().says("address")
    assert all(step in lines for step in ("tailscale up", "tunnel login", "tunnel create"))
    assert "caddy" not in lines

    name = "ada.tail1234.ts.net"
    up = {"status --json": {"BackendState": "Running", "Self": {"DNSName": f"{name}."}}}
    foreground = {"Foreground": {"session": {"AllowFunnel": {f"{name}:443": True}}}}
    install("tailscale", up | {"funnel status --json": foreground})
    install("cloudflared", {"tunnel list --output json": [{"id": "1", "name": "automaton"}]})
    seller.restart()  # A shop would try these names.
    seller.set(shop__public_url="https://a-b-c.trycloudflare.com")
    lines = go_live().stops_at("address", "temporary").says("address")
    assert f"shop.public_url https://{name}\n" in lines
    assert f"tunnel run --url {seller.shop} automaton" in lines
    assert not any(step in lines for step in ("tailscale up", "tunnel login", "tunnel create"))

    seller.set(shop__public_url=f"https://{name}")
    go_live().stops_at("address", f"tailscale funnel --bg --https=443 {seller.shop}")
    install("tailscale", up | {"funnel status --json": {"AllowFunnel": {f"{name}:443": True}}})
    # With its own port closed, the name is not tried.
    go_live().stops_at("reachability", "Its own port")

    seller.set(shop__public_url="", market__url="https://api.cdp.coinbase.com/platform/v2/x402")
    assert "automaton key CDP_API_KEY_ID" in go_live().says("index")
