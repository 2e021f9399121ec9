"""Money, the agent's state and its family in a real browser, also when things go wrong."""

import re
import threading
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from automaton.core.clock import DAY, MINUTE
from automaton.core.database import Database
from automaton.core.home import Home
from automaton.features.children import local_host
from automaton.money.networks import BASE
from tests.money.test_wallet import steal
from tests.support.browser import (
    browsing,
    confirm,
    meanwhile,
    photograph,
    press,
    start_agent,
    visit,
)
from tests.support.dashboard import Dashboard
from tests.support.market import Buyer, Seller, new_address
from tests.support.owner import SharedClock
from tests.support.practice import RunningNetwork
from tests.support.provider import call, error, say

pytestmark = pytest.mark.peer


def ledger_of(page):
    """The title, amount and balance of each line, the newest first."""
    rows = page.locator("#ledger .row").all()
    lines = (row.locator("b, .usd").all_inner_texts() for row in rows)
    return [[re.sub(r"(\.\d\d\d*?)0+$", r"\1", text) for text in line] for line in lines]


def test_a_wallet_beside_an_allowance_with_its_statement_and_when_frozen(
    owner, practice, closing, tmp_path
):
    friend = new_address()
    owner.join(practice, "100").set(treasury__payees=friend)
    owner.use("publish_service", name="shout", description="Caps.", price_usd="0.10", command="cat")
    buyer = Buyer(practice, SharedClock(owner), "1")
    owner.during(buyer.buy, f"{owner.open_shop()}/services/shout", b"a")
    owner.settle()
    owner.use("transfer_usdc", to_address=friend, amount_usd="2")
    with browsing(closing(Dashboard(owner)).auth.link) as page:
        allowance, wallet = (page.locator("#purses .row").nth(n) for n in (0, 1))
        expect(allowance).to_contain_text(re.compile(r"Allowance\s+Pays for thinking\s+\$4\.9"))
        expect(wallet).to_contain_text(
            re.compile(r"play money.*never for thinking.*\$98\.10", re.DOTALL)
        )
        expect(page.locator(".share", has_text="Transfers")).to_have_text(
            re.compile(r"play money\s*\$2")
        )

        visit(page, "Money")
        assert ledger_of(page)[-1] == ["Allowance granted", "+$5.00", "$5.00"]
        assert Decimal(ledger_of(page)[0][2][1:]) == owner.balance
        page.get_by_role("link", name="Wallet on practice").click()
        expect(page.locator("#ledger")).to_contain_text("Sale of shout")
        assert ledger_of(page) == [
            ["Transfer", "-$2.00", "$98.10"],
            ["Sale of shout", "+$0.10", "$100.10"],
            ["Deposit", "+$100.00", "$100.00"],
        ]
        photograph(page, tmp_path / "statement")
        page.get_by_role("link", name="Order 1 delivered").click()
        expect(page.locator("#order #heading")).to_contain_text("delivered For shout")
        page.go_back()
        page.get_by_role("navigation", name="Purse").get_by_role("link", name="Balance").click()
        page.locator("#ledger").get_by_role("link", name="Job 3").first.click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Job 3")

        steal(owner, "30")
        for _ in range(2):
            meanwhile(owner.wait, MINUTE)
        visit(page, "Overview")
        expect(wallet).to_contain_text(
            "Pays for nothing while it is frozen. The chain shows $68.10"
        )
        expect(page.locator("#needs")).to_contain_text("the wallet is frozen")
        photograph(page, tmp_path / "frozen")


def test_the_shop_shows_what_orders_cost_keeps_withdrawn_figures_and_says_when_it_is_closed(
    owner, practice, closing, tmp_path
):
    owner.join(practice, "100")
    service = {"description": "Words.", "price_usd": "0.50"}
    owner.have_it(
        call("publish_service", name="shout", command="tr a-z A-Z", **service),
        call("publish_service", name="haiku", instructions="Write a haiku.", **service),
    )
    shop, buyer = owner.open_shop(), Buyer(practice, SharedClock(owner), "2")
    for name in ("shout", "haiku"):
        owner.during(buyer.buy, f"{shop}/services/{name}", b"a")
    owner.settle()
    owner.do("services", "withdraw", "shout")
    owner.do("stop")
    with browsing(closing(Dashboard(owner)).auth.link) as page:
        visit(page, "Shop")
        expect(page.locator("#need-closed")).to_contain_text("closed, since Ada is stopped")
        assert "on sale" not in page.locator("main").inner_text()
        figures = re.compile(r"withdrawn.*Sold\s*1.*revenue\s*\$0\.50", re.DOTALL)
        expect(page.locator("#offer-shout")).to_contain_text(figures)
        expect(page.locator("#order-1")).to_contain_text("Cost nothing")
        expect(page.locator("#order-2")).to_contain_text("Cost $0.0024 in thinking")
        photograph(page, tmp_path / "shop")
        page.get_by_role("link", name="Order 2").click()
        expect(page.locator("#order #stats")).to_contain_text("$0.0024in 1 turn")
        expect(page.locator(".turn .tag")).to_have_text(["order"])
        photograph(page, tmp_path / "order")
        page.get_by_role("link", name="haiku").click()
        expect(page.locator("#service #heading")).to_contain_text("The shop is closed")
        photograph(page, tmp_path / "service")


def test_a_wallet_that_counts_and_one_that_pays_for_thinking(owner, closing, tmp_path):
    base = closing(RunningNetwork(SharedClock(owner), BASE))
    owner.join(base, "20").set(treasury__minimum_reserve="0", sandbox__network="127.0.0.1")
    owner.use("x402_fetch", url=closing(Seller(base, "0.25")).url)
    with browsing(closing(Dashboard(owner)).auth.link) as page:
        purses = page.locator("#purses")
        expect(page.locator(".stat b").first).to_have_text("$24.74")
        expect(purses).to_contain_text("and for thinking once the allowance is spent")
        assert "play" not in page.locator("main").inner_text()
        photograph(page, tmp_path / "counts")
        visit(page, "Money")
        lines = ledger_of(page)
        assert Decimal(lines[0][2][1:]) == owner.balance
        assert {("Purchase", "-$0.25"), ("Deposit", "+$20.00")} < {
            tuple(each[:2]) for each in lines
        }
        page.locator(".row", has_text="Purchase").get_by_role("link", name="Job 2").click()
        expect(page.locator("#bought")).to_contain_text("-$0.25")
        photograph(page, tmp_path / "job")

        owner.set(models__payment="x402", models__base_url=base.gateway_url)
        visit(page, "Overview")
        expect(page.locator(".stat b").first).to_have_text("$19.75")
        expect(purses).to_contain_text("Not in the balance. Pays for no thinking")
        expect(purses).to_contain_text("Pays for thinking, purchases and transfers")
        photograph(page, tmp_path / "x402")
        owner.do("say", "Hello.")
        meanwhile(owner.settle)
        visit(page, "Money")
        title, amount, balance = ledger_of(page)[0]
        assert (title, amount[:2], Decimal(balance[1:])) == ("Thinking for you", "-$", owner.wallet)
        expect(page.get_by_role("button", name="Grant allowance")).to_have_count(0)


def test_a_second_click_denies_no_second_request(owner, practice, closing, tmp_path):
    owner.join(practice, "100")
    asks = [call("transfer_usdc", to_address=new_address(), amount_usd="1") for _ in range(2)]
    owner.have_it(*asks)
    with browsing(closing(Dashboard(owner)).auth.link) as page:
        visit(page, "Jobs")
        page.get_by_role("link", name="Job 2").click()
        expect(page.locator("#job #need-asks")).to_contain_text("2 requests")
        page.get_by_role("link", name="Review").click()
        box = page.get_by_role("button", name="Deny").first.bounding_box()
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        page.locator("#request-1").wait_for(state="detached")
        assert page.get_by_role("button", name="Deny").bounding_box() == box
        page.wait_for_timeout(700)
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        expect(page.locator("#decided-1")).to_contain_text("denied")
        press(page, "Approve")
        confirm(page, "Approve")
        expect(page.locator("#request-2")).to_contain_text("Take back")
        meanwhile(owner.settle)
        expect(page.locator("#decided-2")).to_contain_text(re.compile("approved.*Sent", re.DOTALL))
        photograph(page, tmp_path / "decided")


def test_the_dead_are_revived_by_one_grant_though_its_answer_is_lost(owner, closing, tmp_path):
    owner.init(budget="0.50").set(upkeep_per_day="1")
    owner.clock.advance(DAY)
    assert owner.status["tier"] == "dead"
    with browsing(closing(Dashboard(owner)).auth.link) as page:
        page.locator("#needs").get_by_role("link", name="Grant allowance").click()
        expect(page.locator("#money")).to_contain_text("dead tier")
        expect(page.locator("#need-dead")).to_contain_text("$0.01 revives it, and $0.12 takes it")
        photograph(page, tmp_path / "dead")
        page.route("**/do/fund", lambda route: (route.fetch(), route.abort()), times=1)
        page.get_by_label("Dollars to grant").fill("2")
        press(page, "Grant allowance")
        toast = page.get_by_role("status")
        expect(toast).to_contain_text("it is done only once")
        said, button = toast.bounding_box(), page.locator("#fund").bounding_box()
        assert (
            said["y"] + said["height"] < button["y"] or button["y"] + button["height"] < said["y"]
        )
        page.reload()
        page.get_by_label("Dollars to grant").fill("2")
        # As a dashboard answers that has been started anew.
        page.route("**/do/fund", lambda route: route.fulfill(status=401, body="Old link."), times=1)
        press(page, "Grant allowance")
        expect(toast).to_have_text("Old link.")
        press(page, "Grant allowance")
        expect(toast).to_have_text("That was done already. Granted $2.00.")
    assert owner.balance == Decimal("1.99")


def test_it_says_when_a_poor_agent_thinks_and_when_its_key_is_rejected(owner, closing, tmp_path):
    owner.init(budget="0.09").settle()
    thought = threading.Event()
    owner.provider.script = [say("Hm.", wait=thought), *[error(401, "invalid_api_key")] * 3]
    owner.do("say", "Think.")
    start_agent(owner)
    with browsing(closing(Dashboard(owner)).auth.link) as page:
        heading = page.locator("#heading")
        expect(heading).to_contain_text("Ada is thinking")
        expect(page.locator("#stats")).to_contain_text("critical tier")
        assert "no model" not in heading.inner_text()
        thought.set()
        expect(heading).to_contain_text("Ada is almost out of money")
        owner.do("say", "Again.")
        expect(heading).to_contain_text("Ada is unable to think")
        expect(page.locator("#needs")).to_contain_text("no valid API key")
        photograph(page, tmp_path / "rejected")
    assert "unable to think" in owner.do("status")


def test_a_child_in_distress_its_own_pages_and_one_out_of_reach(
    family_of, monkeypatch, closing, tmp_path
):
    family = family_of("Bo")
    ada, bo = family.root, family["Bo"]
    family.spawn("Dee", "0.05")
    bo.use("write_file", path="notes.md", content="Bo's notes.")
    family.settle()
    # Dee is then on another host, which happens to keep its home where this one would.
    monkeypatch.setattr(
        local_host, "HOSTS", {"afar": lambda root: local_host.LocalHost(root, None)}
    )
    closing(Database(Home(ada.home).database)).run(
        "UPDATE members SET host = 'afar' WHERE name = 'Dee'"
    )
    ada.do("children")
    with browsing(closing(Dashboard(ada)).auth.link) as page:
        expect(page.locator("#needs")).to_contain_text("The child Dee is almost out of money.")
        page.get_by_role("link", name="Family 1").click()
        cards = {name: page.locator("li .member", has_text=f"Be {name}.") for name in ("Bo", "Dee")}
        expect(cards["Bo"]).to_contain_text(
            re.compile("healthy\\s+asleep.*Last step: Done", re.DOTALL)
        )
        assert "healthy" not in cards["Dee"].inner_text()
        with family.cut_off("Dee"):
            press(page, "Check them now")
            expect(cards["Dee"]).to_contain_text(
                re.compile("out of reach.*last report.*No route", re.DOTALL)
            )
        photograph(page, tmp_path / "family")
        page.get_by_role("link", name="Dee").click()
        expect(page.locator("#member")).to_contain_text("It lives on another host")
        expect(page.get_by_role("link", name="Open its pages")).to_have_count(0)
        photograph(page, tmp_path / "afar")
        press(page, "Check them now")
        expect(page.locator("#now")).not_to_contain_text("out of reach")

        visit(page, "Family")
        page.get_by_role("link", name="Open its pages").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Bo is asleep")
        expect(page.locator("#visiting")).to_contain_text(f"--home {bo.home}")
        photograph(page, tmp_path / "visiting")
        visit(page, "Files")
        page.get_by_role("link", name="notes.md").click()
        with page.expect_download() as saving:
            press(page, "Download")
        assert saving.value.path().read_text() == "Bo's notes."
        page.goto(page.url.replace("notes.md", "gone.md"))
        expect(page.locator("#trouble")).to_contain_text("gone.md cannot be opened")
        press(page, "Pause")
        expect(page.get_by_role("status")).to_contain_text("paused")
        page.go_back()
        expect(page.locator("#doing")).to_have_text("Paused")
        assert family.controls("Ada", "Bo") == ["active", "paused"]
        page.get_by_role("link", name="Back to the family").click()
        expect(cards["Bo"]).to_contain_text("paused")
