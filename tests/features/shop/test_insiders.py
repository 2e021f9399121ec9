"""What the owner or the family pays for an order is never revenue."""

import json
from decimal import Decimal

from eth_account import Account

from automaton.core.clock import HOUR
from automaton.core.serving import free_port
from tests.support.family import Family
from tests.support.market import Buyer, Seller
from tests.support.owner import SharedClock
from tests.support.shop import PRICE, SHOUT, revenue


def buy(shop, buyer):
    assert shop.during(buyer.buy, shop.url, "hi").text == "HI"
    shop.settle()
    return shop.json("orders")[-1]


def figures(agent, *names):
    report = agent.json("report")
    return [Decimal(report[name]) for name in names]


def test_the_owners_orders_are_deposits_and_a_buyer_who_once_sent_money_stays_a_customer(seller):
    named, withdrawn_to, tipper = (Buyer(seller.chain, SharedClock(seller)) for _ in range(3))
    seller.set(creator_address=named.address.lower())
    tip = Seller(seller.chain, "1")
    tip.asked["payTo"] = seller.address
    assert seller.during(tipper.buy, tip.url, "").status_code == 200
    tip.close()
    seller.settle()
    seller.do("withdraw", "--to", withdrawn_to.address, "--amount", "0.5", "--yes")
    [before] = figures(seller, "deposits")

    for owners in (named, withdrawn_to):
        order = buy(seller, owners)
        assert order["status"] == "delivered"
        assert order["remark"] == "Not revenue: the owner paid, so it is a deposit."
    assert figures(seller, "revenue", "play_profit", "deposits") == [0, 0, before + 2 * PRICE]
    assert seller.json("services")[0]["delivered"] == 0
    assert Decimal(seller.json("report")["by_service"]["shout"]["revenue"]) == 0
    assert not any("first sale" in notice for notice in seller.notices())
    assert named.address.lower() not in seller.do("memory", "list", "--json").lower()

    assert buy(seller, tipper)["remark"] == ""
    assert revenue(seller) == PRICE
    assert any("first sale" in notice for notice in seller.notices())
    assert tipper.address.lower() in seller.do("memory", "list", "--json").lower()
    assert seller.wallet == seller.chain.balance(seller.address)


def test_trade_inside_a_family_is_no_profit_and_no_loss(owner, practice, monkeypatch, closing):
    ada = owner.join(practice, "100", budget="50")
    ada.set(lineage__require_approval="false")
    family = closing(Family(ada, monkeypatch))
    family.spawn("Bo")
    family.spawn("Cy")
    ada.wait(HOUR)
    bo, cy = family["Bo"], family["Cy"]
    bo.set(shop__port=free_port())
    for shop in (ada, bo):
        shop.use("publish_service", **SHOUT)
        shop.url = f"{shop.open_shop()}/services/shout"

    def buy_as_ada():
        """With her own tool, so that her side is booked too. Her books stay in one thread."""
        assert "HI" in ada.use("x402_fetch", url=bo.url, method="POST", body="hi")
        ada.restart()

    ada.restart()
    bo.during(buy_as_ada)
    ada.open_shop()
    sibling = Buyer(practice, SharedClock(ada))
    key = json.loads((cy.home / "private/keys/practice.json").read_text())["private_key"]
    sibling.account = Account.from_key(key)
    practice.faucet(sibling.account.address, "1")

    assert "a descendant paid" in buy(ada, sibling)["remark"]
    buy(bo, sibling)
    assert ["a relative paid" in order["remark"] for order in bo.json("orders")] == [True, True]
    ada.wait(HOUR)
    assert figures(bo, "revenue", "play_profit") == figures(ada, "revenue", "play_profit") == [0, 0]
    assert Decimal(ada.json("report")["by_category"]["purchases"]) == 0
