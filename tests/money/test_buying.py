"""Ordinary sellers, safe defaults, and approvals that meet an outage, on a chain like Base."""

import base64
import json
import re
from decimal import Decimal

import pytest

from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE
from automaton.core.home import Home
from automaton.money.gate import Gate
from tests.support.market import Relay, Seller, encoded, new_address
from tests.support.provider import HANG_UP, Raw

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
PRICE = Decimal("0.25")


@pytest.fixture
def buyer(owner, practice):
    return owner.join(practice, "100")


@pytest.fixture
def seller(practice, closing):
    return closing(Seller(practice))


def buy(owner, seller, **more):
    return owner.use("x402_fetch", url=seller.url, **more)


def saved(owner, result):
    return (owner.workspace / re.search(r"purchases/\w+\.\w+", result)[0]).read_bytes()


def test_goods_are_kept_byte_for_byte(buyer, seller):
    for content, kind, shown in [
        (PNG, "image/png", ".png]"),
        (PNG + b"!", "application/json", "]"),
        ("Grüße".encode("latin-1"), "text/plain; charset=ISO-8859-1", "]\nGrüße"),
        ("Größe".encode("latin-1"), "text/csv", "]\nGröße"),
        ("円".encode("shift_jis"), 'text/plain; charset="Shift_JIS"', "]\n円"),
        (b"<svg/>", "image/svg+xml; charset=nonsense", "]\n<svg/>"),
    ]:
        seller.after_paying = Raw(200, content, {"content-type": kind})
        result = buy(buyer, seller)
        assert result.endswith(shown) and saved(buyer, result) == content


def test_goods_that_could_not_be_handed_over_outlive_the_process(buyer, seller):
    seller.after_paying = Raw(200, PNG, {"content-type": "image/png"})
    (buyer.workspace / "purchases").write_text("in the way")
    assert "could not be saved" in buy(buyer, seller)
    (buyer.workspace / "purchases").unlink()
    buyer.restart()
    assert saved(buyer, buy(buyer, seller)) == PNG
    assert len(seller.payments) == 1


def test_a_standard_sellers_202_is_the_delivery(buyer, seller):
    receipt = encoded({"success": True, "transaction": f"0x{7:064}"})
    headers = {"location": "/jobs/7", "payment-response": receipt}
    seller.after_paying = Raw(202, {"job": 7}, headers)
    result = buy(buyer, seller)
    assert 'Location: /jobs/7\n{"job": 7}\n[That is the delivery.' in result
    payment = Gate(Core(Home.at(buyer.home))).payments.get(1)
    assert (payment.acknowledged, payment.claimed_transaction) == (True, f"0x{7:064}")
    buyer.wait(MINUTE)
    assert buyer.json("reconcile")["undelivered"] == buyer.json("approvals") == []


@pytest.mark.parametrize("last", ["result", "used nonce"])
def test_a_shops_202_is_collected_with_the_same_payment(buyer, seller, last):
    seller.after_paying = Raw(202, {"status": "working", "status_url": f"{seller.origin}/orders/a"})
    assert "does not pay again" in buy(buyer, seller)
    buyer.wait(MINUTE)
    seller.after_paying = Raw(503, b"restarting")
    assert "/orders/a" in buy(buyer, seller)
    seller.after_paying = Raw(200, b"done") if last == "result" else None
    assert ("done" if last == "result" else "That is the delivery") in buy(buyer, seller)
    assert (len(seller.signatures), buyer.json("approvals"), buyer.status["notices"]) == (1, [], [])


def test_an_offer_in_url_safe_base64_is_accepted(buyer, seller):
    demand = json.dumps({"x402Version": 2, "error": "?" * 9 + ">" * 9, "accepts": [seller.asked]})
    header = base64.urlsafe_b64encode(demand.encode()).decode().rstrip("=")
    assert {"-", "_"} <= set(header)
    seller.demand = lambda: Raw(402, {}, {"payment-required": header})
    assert buy(buyer, seller) == "[paid $0.25]\ngoods"


def test_no_vendor_is_listed_unless_the_owner_chose_it(owner):
    def sellers():
        return owner.json("config", "get", "treasury.x402_allowed_domains")

    owner.init()
    assert sellers() == []
    owner.set(models__payment="conway")
    assert sellers() == ["conway.tech"]
    owner.set(treasury__x402_allowed_domains="")
    assert sellers() == []


def test_a_child_that_follows_its_parent_to_conway_lists_no_more_than_the_parent(family_of):
    family = family_of("Bo")
    family.root.set(treasury__x402_allowed_domains="", models__payment="conway")
    family.root.do("children")
    settings = family["Bo"].json("config", "list")
    assert (settings["models.payment"], settings["treasury.x402_allowed_domains"]) == ("conway", [])


def test_an_agent_with_five_dollars_buys_with_half_and_its_owner_hears(owner, practice, seller):
    def reserve():
        return Decimal(owner.json("config", "get", "treasury.minimum_reserve"))

    def told(words):
        return [text for text in owner.notices("money") if words in text]

    owner.join(practice, "5")
    assert reserve() == Decimal("2.50")
    assert buy(owner, seller) == buy(owner, seller) == "[paid $0.25]\ngoods"
    assert (len(told("first purchase from 127.0.0.1: $0.25")), told("a tenth")) == (1, [])
    seller.asked["amount"] = "1000000"
    owner.set(pace__max_per_wake=2)
    assert buy(owner, seller) == buy(owner, seller) == "[paid $1.00]\ngoods"
    assert "minimum_reserve allows $0.00" in buy(owner, seller)
    [notice] = told("a tenth")
    assert "$1.50 in 24 hours, over a tenth of the wallet's $5.00" in notice
    assert len(told("first purchase")) == 1

    practice.faucet(owner.address, "50")
    owner.wait(2 * MINUTE)
    assert reserve() == 10
    owner.set(treasury__minimum_reserve="52")
    assert "minimum_reserve allows $0.50" in buy(owner, seller)


@pytest.fixture
def approved(buyer, seller):
    """Has a purchase approved, which is not carried out yet."""
    buyer.set(treasury__x402_allowed_domains="", sandbox__network="127.0.0.1")
    assert "waits as request 1" in buy(buyer, seller)
    buyer.do("approve", 1)
    buyer.provider.requests.clear()
    return buyer


def test_the_owner_hears_that_a_limit_refused_what_they_approved(approved, seller):
    approved.set(treasury__max_x402_payment="0.10")
    approved.settle()
    [notice] = approved.notices("fault")
    assert "Request 1 was approved" in notice and "max_x402_payment allows $0.10" in notice
    assert seller.payments == []


@pytest.mark.parametrize("down", ["chain", "seller", "seller, once signed", "its facilitator"])
def test_an_outage_does_not_use_up_an_approved_purchase(approved, seller, closing, down):
    node, respond = closing(Relay(seller.chain.rpc_url)), seller.respond
    approved.set(chain__rpc_url=node.origin)
    if down == "chain":
        node.meddle = lambda *_: HANG_UP
    elif down == "seller":
        seller.respond = lambda *_: Raw(503, b"")
    else:
        seller.settles, seller.after_paying = False, HANG_UP if "signed" in down else None
    for _ in range(4):
        approved.wait(10 * MINUTE)
    assert "delayed" in approved.do("approvals")
    assert sum("Request 1 is approved" in text for text in approved.notices()) == 1
    assert approved.provider.requests == []

    node.meddle, seller.respond, seller.settles, seller.after_paying = None, respond, True, None
    approved.restart()
    for _ in range(2):
        approved.wait(15 * MINUTE)
    assert "[paid $0.25]" in approved.provider.text_of()
    assert (seller.chain.balance(seller.address), approved.wallet) == (PRICE, 100 - PRICE)
    assert "Request 1" not in str(approved.status["notices"])


@pytest.mark.parametrize("then", ["recovers", "is denied", "expires"])
def test_an_approved_transfer_outlasts_its_facilitator(buyer, practice, closing, then):
    relay, payee = closing(Relay(practice.facilitator_url)), new_address()
    buyer.set(chain__facilitator_url=relay.origin)
    buyer.use("transfer_usdc", to_address=payee, amount_usd="3")
    buyer.do("approve", 1)
    relay.meddle = lambda *_: Raw(500, b"")
    buyer.provider.requests.clear()
    for _ in range(7):
        buyer.wait(15 * MINUTE)
    assert "HTTP 500" in buyer.do("approvals") and buyer.provider.requests == []
    assert buyer.attempt("deny", 1).status == 1, "a signed payment is out"
    if then == "is denied":
        buyer.wait(12 * MINUTE)
        buyer.do("deny", 1)
    elif then == "expires":
        buyer.wait(DAY)
        assert "expired during an outage" in buyer.notices("fault")[-1]
    relay.meddle = None
    for _ in range(3):
        buyer.wait(15 * MINUTE)
    assert practice.balance(payee) == (3 if then == "recovers" else 0)
    assert buyer.status["held"] == "0.000000"
    assert "Request 1" not in str(buyer.status["notices"])
