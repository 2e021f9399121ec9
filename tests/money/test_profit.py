"""Profit counts only the money that pays for thinking, and the whole family's."""

from decimal import Decimal

import pytest

from automaton.core.clock import DAY
from tests.support.family import Family
from tests.support.market import Buyer, new_address
from tests.support.owner import SharedClock

OWNER = new_address()


def figures(owner, *more):
    report = owner.json("report", *more)
    return Decimal(report["profit"]), report["play_profit"] and Decimal(report["play_profit"])


def own_costs(owner):
    spent = owner.json("report")["by_category"]
    return Decimal(spent["inference"]) + Decimal(spent["upkeep"])


def test_play_sales_stand_beside_the_loss_on_a_real_allowance(owner, practice):
    owner.join(practice, "100").set(treasury__payees=OWNER)
    owner.use("publish_service", name="echo", description="Echo.", price_usd="1", command="cat")
    url = f"{owner.open_shop()}/services/echo"
    assert owner.during(Buyer(practice, SharedClock(owner)).buy, url, "Hello.").text == "Hello."
    owner.use("transfer_usdc", to_address=OWNER, amount_usd="0.25")

    report = owner.json("report")
    assert (report["revenue"], report["by_category"]["transfers"]) == ("1.000000", "0.250000")
    assert figures(owner) == (-own_costs(owner), Decimal("0.75"))
    assert Decimal(report["expenses"]) == own_costs(owner) > 0
    assert report["by_service"]["echo"]["margin"] == "0.000000"
    for shown in (owner.do("report"), owner.use("system_synopsis")):
        assert "(beside $0.75 in play money)" in shown


@pytest.mark.parametrize("purse", ["allowance", "usdc"])
def test_money_given_to_a_child_is_lost_only_as_the_child_loses_it(
    owner, practice, monkeypatch, closing, purse
):
    owner.join(practice, "100", budget="100")
    owner.set(lineage__require_approval="false", treasury__require_confirmation_above="50")
    family = closing(Family(owner, monkeypatch))
    family.spawn("Bo")
    owner.use("fund_child", name="Bo", amount_usd="40", purse=purse)
    bo = family["Bo"]
    family.settle()
    owner.do("children")
    assert own_costs(bo) > 0
    assert figures(owner) == (-own_costs(owner) - own_costs(bo), 0)

    owner.do("retire", "--to", OWNER, "--yes")
    assert practice.balance(OWNER) == 100
    assert figures(owner) == (-own_costs(owner) - own_costs(bo), 0)
    owner.clock.advance(2 * DAY)
    assert figures(owner, "--days", "1") == (0, 0)


def test_on_a_wallet_that_pays_for_thinking_a_familys_profit_is_what_did_not_come_back(
    owner, practice, monkeypatch, closing
):
    owner.join(practice, "100", budget="50")
    owner.set(lineage__require_approval="false", treasury__require_confirmation_above="50")
    family = closing(Family(owner, monkeypatch))
    family.spawn("Bo")
    owner.use("fund_child", name="Bo", amount_usd="40", purse="usdc")
    owner.set(models__base_url=practice.gateway_url, models__payment="x402")
    owner.do("children")
    for agent in (owner, family["Bo"]):
        agent.do("say", "Hello.")
        agent.settle()
    owner.do("retire", "--to", OWNER, "--yes")
    # What they thought on the allowance before was real money, and is not added in.
    assert figures(owner) == (practice.balance(OWNER) - 100, None)
    assert -1 < figures(owner)[0] < figures(family["Bo"])[0] < 0
