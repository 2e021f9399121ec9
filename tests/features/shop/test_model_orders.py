"""Selling the work of the mind."""

import threading
from decimal import Decimal

import pytest

from automaton.core.clock import DAY, MINUTE
from tests.support.market import HTTP, Buyer, answers, new_address
from tests.support.owner import SharedClock, wait_until
from tests.support.provider import Answer, call, error, say

PRICE = Decimal("0.50")
HAIKU = {
    "name": "haiku",
    "description": "A haiku.",
    "price_usd": "0.50",
    "instructions": "Be brief.",
}


@pytest.fixture
def seller(owner, practice):
    owner.join(practice, "0")
    assert owner.use("publish_service", **HAIKU).startswith("On sale")
    owner.url = f"{owner.open_shop()}/services/haiku"
    owner.provider.requests.clear()
    return owner


@pytest.fixture
def buyer(seller):
    return Buyer(seller.chain, SharedClock(seller))


def order(seller, buyer, request="Autumn."):
    return seller.during(buyer.buy, seller.url, request)


def test_it_is_paid_first_and_done_in_a_conversation_of_its_own(seller, buyer, provider):
    seller.use("remember_fact", category="private", key="autumn", value="My owner's pin is 1234.")
    provider.requests.clear()
    provider.script = [
        lambda _: Answer(calls=[("exec", {"command": f"echo {buyer.balance:.2f}; ls"})]),
        say("Leaves fall."),
    ]
    assert order(seller, buyer).text == "Leaves fall."
    assert provider.results()[0].startswith("9.50\n\n[")
    prompt = provider.text_of(0)
    assert "Be brief." in prompt
    assert "> Autumn." in prompt
    assert "Never harm" in prompt
    assert not any(private in prompt for private in ("1234", "Be useful.", "balance"))
    tools = [tool["function"]["name"] for tool in provider.requests[0]["tools"]]
    assert tools == ["exec", "read_file", "write_file", "edit_file", "web_fetch"]
    seller.settle()
    sold = seller.json("report")["by_service"]["haiku"]
    real = {"cost": "0.004900", "margin": "-0.004900"}
    assert sold == {"revenue": "0.500000", "play_margin": "0.500000", **real}
    seller.have_it()
    assert "echo 9.50" not in provider.text_of()


def test_only_a_service_that_is_published_as_slow_gives_a_status_url(seller, buyer, provider):
    seller.use("publish_service", **HAIKU, slow=True)
    go_on = threading.Event()
    provider.script = [lambda _: go_on.wait(30) and say("At last.")]
    reply = order(seller, buyer)
    assert (reply.status_code, reply.json()["status"]) == (202, "working")
    assert seller.during(HTTP.get, reply.headers["location"]).status_code == 202
    go_on.set()
    seller.settle()
    assert seller.during(HTTP.get, reply.headers["location"]).text == "At last."
    assert seller.json("report")["revenue"] == "0.500000"


@pytest.mark.parametrize(
    "failure",
    [say("DECLINE: not a season."), say("Half a", cut_off=True), error(500, "server_error")],
)
def test_work_that_fails_is_refunded_once(seller, buyer, provider, failure):
    provider.otherwise = failure
    reply = order(seller, buyer)
    assert (reply.status_code, reply.json()["status"]) == (422, "refunding")
    seller.wait(DAY)
    assert (buyer.balance, seller.wallet, seller.json("report")["revenue"]) == (10, 0, "0.000000")
    assert len(seller.chain.transfers()) == 3


def test_an_order_thinks_for_less_than_its_price(seller, buyer, provider):
    seller.use("reprice_service", name="haiku", price_usd="0.05")
    provider.otherwise = lambda _: call("exec", command=f"echo {len(provider.requests)}")
    assert order(seller, buyer).json()["status"] == "refunding"
    assert 0 < Decimal(seller.json("report")["by_service"]["haiku"]["cost"]) < Decimal("0.05")
    assert "would not pay" in seller.use("reprice_service", name="haiku", price_usd="0.001")


def test_orders_that_always_fail_stop_at_the_strangers_budget(seller, buyer, provider):
    seller.set(pace__strangers_daily="0.03")
    dear = {"prompt_tokens": 1000, "completion_tokens": 500, "total_tokens": 1500}
    provider.otherwise = say("DECLINE: no.", usage=dear)
    buyers = [buyer, *(Buyer(seller.chain, buyer.clock) for _ in range(4))]
    assert [order(seller, each).status_code for each in buyers] == [422, 422, 422, 503, 503]
    seller.settle()
    assert {each.balance for each in buyers} == {10}
    seller.wait(DAY + MINUTE)
    assert order(seller, buyer).status_code == 422


@pytest.mark.parametrize(
    "hardship",
    [("pause",), ("fund", "--take", "4.99"), ("config", "set", "upkeep_per_day", "10000")],
)
def test_it_declines_before_payment_while_paused_poor_or_dead(seller, buyer, provider, hardship):
    seller.do(*hardship)
    seller.wait(MINUTE)
    assert order(seller, buyer).status_code == 503
    assert (buyer.balance, provider.requests) == (10, [])


@pytest.mark.parametrize("afterwards", ["run", "retire"])
@pytest.mark.peer
def test_an_order_cut_off_by_kill_9_is_refunded(seller, buyer, provider, afterwards):
    provider.script = [lambda _: process.kill() or say("Lost.")]
    process = seller.start("run")
    wait_until(lambda: answers(seller.url))
    with pytest.raises(Exception, match=r"disconnected|reset"):
        buyer.buy(seller.url, "Autumn.")
    seller.outlive(process)
    assert buyer.balance == 10 - PRICE
    if afterwards == "run":
        seller.settle()
    else:
        seller.do("retire", "--to", new_address(), "--yes")
    assert (buyer.balance, seller.json("orders")[0]["status"]) == (10, "refunded")


def test_play_money_buys_no_more_real_thinking_than_the_strangers_budget(seller, buyer):
    seller.set(pace__strangers_daily="0.02")
    statuses = [order(seller, buyer).status_code for _ in range(8)]
    assert (statuses[0], statuses[-1]) == (200, 503)
    assert Decimal(seller.json("report")["by_service"]["haiku"]["cost"]) <= Decimal("0.02")


def test_sales_that_pay_for_their_thinking_are_not_limited(seller, buyer):
    seller.chain.faucet(seller.address, "1")
    gateway = {"models__payment": "x402", "models__base_url": seller.chain.gateway_url}
    seller.set(pace__strangers_daily="0.02", **gateway)
    seller.settle()
    assert {order(seller, buyer).status_code for _ in range(12)} == {200}
    assert Decimal(seller.json("report")["by_service"]["haiku"]["cost"]) > Decimal("0.02")


def test_an_order_that_the_provider_rejects_holds_up_no_other(seller, buyer, provider):
    provider.script = [error(400, "content_filter")]
    assert [order(seller, buyer).status_code for _ in range(2)] == [422, 200]
    assert seller.notices("fault") == []


def test_the_agent_can_try_instructions_at_its_own_cost(seller, provider):
    results = seller.have_it(call("try_service", name="haiku", request="Spring."), say("Buds."))
    assert results == ["[it cost $0.00245]\nBuds."]
