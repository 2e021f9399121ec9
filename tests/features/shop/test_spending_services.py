"""Services whose commands buy and think."""

import json
from decimal import Decimal

import pytest

from tests.sandbox.test_network import on_every_backend, require_backend
from tests.support.market import Buyer, Seller
from tests.support.owner import SharedClock
from tests.support.provider import Raw, say
from tests.support.shop import publish, revenue

# The request is a list of calls, and how the command then ends.
CALLER = """\
import json, os, sys, urllib.error, urllib.request
*calls, status = json.load(sys.stdin)
for path, sent in calls:
    url = os.environ["AUTOMATON_URL"] + path
    try:
        reply = urllib.request.urlopen(url, json.dumps(sent).encode())
    except urllib.error.HTTPError as error:
        reply = error
    print(reply.status, reply.read().decode())
sys.exit(status)
"""


@pytest.fixture
def upstream(seller, closing):
    seller.chain.faucet(seller.address, "2")
    seller.set(treasury__x402_allowed_domains="")
    (seller.workspace / "caller.py").write_text(CALLER)
    seller.settle()
    return closing(Seller(seller.chain, "0.02"))


def calls(*each, status=0):
    return json.dumps([*each, status])


def fetch(upstream, body="!", **more):
    return ["/fetch", {"url": upstream.url, "body": body, **more}]


def resell(seller, upstream):
    options = ("--may-buy", "127.0.0.1", "--order-budget", "0.04")
    example = calls(fetch(upstream))
    return publish(seller, "resell", "python3 caller.py", *options, "--example", example)


def test_a_resale_is_paid_first_keeps_to_its_budget_and_shows_its_margin(seller, buyer, upstream):
    url = resell(seller, upstream)
    elsewhere = ["/fetch", {"url": upstream.url.replace("127.0.0.1", "localhost")}]
    request = calls(*[fetch(upstream)] * 3, elsewhere, ["/fetch", {"uri": ""}], ["/x", {}])
    paid_before = []
    upstream.after_paying = lambda: paid_before.append(seller.json("orders")) or Raw(200, b"goods")
    first, second, third, other, malformed, unknown = seller.during(
        buyer.buy, url, request
    ).text.splitlines()
    assert (first, second, paid_before[0][0]["status"]) == ("200 goods", "200 goods", "working")
    assert third.startswith("402 ") and "the order's budget allows $0" in third
    assert other.startswith("403 ") and "may buy from 127.0.0.1, not localhost" in other
    assert (malformed[:3], unknown[:3], len(upstream.signatures)) == ("400", "404", 3)
    assert revenue(seller) == Decimal("0.05")
    assert seller.json("report")["by_service"]["resell"]["play_margin"] == "-0.010000"
    assert "$0.05, less $0.06 of purchases: a margin of -$0.01 in play" in seller.do("report")
    assert seller.wallet == seller.chain.balance(seller.address) == Decimal("1.99")
    assert "AUTOMATON_URL" not in seller.during(buyer.buy, publish(seller, "env", "env"), "").text


def test_orders_that_fail_after_buying_lose_no_more_than_the_strangers_budget(seller, upstream):
    seller.set(pace__strangers_daily="0.09")
    url, honest = resell(seller, upstream), Buyer(seller.chain, SharedClock(seller))
    for _ in range(4):
        assert seller.during(honest.buy, url, calls(fetch(upstream))).text == "200 goods!\n"
    cheats = [Buyer(seller.chain, SharedClock(seller)) for _ in range(3)]
    wasteful = calls(fetch(upstream, "a"), fetch(upstream, "b"), status=1)
    replies = [seller.during(cheat.buy, url, wasteful) for cheat in (cheats[0], *cheats)]
    assert [reply.status_code for reply in replies] == [422, 503, 422, 503]
    assert "Too many of your orders" in replies[1].text and "cannot afford" in replies[3].text
    seller.wait(60)
    assert [cheat.balance for cheat in cheats] == [10] * 3
    lost = seller.chain.balance(upstream.address) - 4 * Decimal("0.02")
    assert (lost, revenue(seller)) == (Decimal("0.08"), Decimal("0.20"))
    assert "raise `pace.strangers_daily`" in seller.notices("brake")[0]


def test_the_agent_buys_for_orders_only_where_the_owner_has_agreed(seller, buyer, upstream):
    draft = {"name": "resell", "description": "Resells.", "price_usd": "0.05"}
    draft |= {"command": "python3 caller.py", "may_buy": ["127.0.0.1"], "order_budget_usd": "0.02"}
    draft |= {"example": calls(fetch(upstream))}
    url = f"{seller.shop}/services/resell"
    assert "approval" in seller.use("publish_service", **draft)
    [request] = seller.json("approvals")
    assert "spending up to $0.02 an order at 127.0.0.1" in request["action"]
    assert upstream.payments == []
    seller.do("approve", request["id"])
    seller.settle()
    assert seller.during(buyer.buy, url, calls(fetch(upstream))).text == "200 goods!\n"
    assert "It spent $0.02, which leaves $0.03" in seller.use("publish_service", **draft)
    assert "approval" in seller.use("publish_service", **draft | {"order_budget_usd": "0.03"})
    assert "private or loopback" in seller.use("x402_fetch", url=upstream.url)

    # A host that was only listed goes with the list.
    seller.set(treasury__x402_allowed_domains="127.0.0.1")
    assert seller.use("publish_service", **draft | {"name": "listed"}).startswith("On sale")
    seller.set(treasury__x402_allowed_domains="")
    bought = len(upstream.payments)
    reply = seller.during(buyer.buy, f"{seller.shop}/services/listed", calls(fetch(upstream)))
    assert (reply.text[:3], len(upstream.payments)) == ("502", bought)


@on_every_backend
def test_a_command_thinks_within_its_budget_even_with_no_network(seller, buyer, provider, backend):
    require_backend(backend)
    seller.set(sandbox__backend=backend, sandbox__network="none")
    (seller.workspace / "caller.py").write_text(CALLER)
    ask = ["/ask", {"prompt": "Name a colour."}]
    provider.otherwise = say("Teal.", usage={"prompt_tokens": 1000, "completion_tokens": 500})
    options = ("--order-budget", "0.03", "--example", calls(ask))
    url = publish(seller, "colour", "python3 caller.py", *options)
    lines = seller.during(buyer.buy, url, calls(*[ask] * 12)).text.splitlines()
    assert (lines[0], lines[-1][:3], "tools" in provider.requests[-1]) == (
        "200 Teal.",
        "402",
        False,
    )
    trial = Decimal("0.00875")
    cost = Decimal(seller.json("report")["by_service"]["colour"]["cost"]) - trial
    assert trial <= cost <= Decimal("0.03")


def test_a_slow_command_is_paid_first_and_collected_later(seller, buyer):
    reply = seller.during(buyer.buy, publish(seller, "slow", "rev", "--slow"), "abc\n")
    assert (reply.status_code, revenue(seller)) == (202, Decimal("0.05"))
    assert seller.during(buyer.buy, reply.headers["location"], None, "GET").text == "cba\n"
