"""Money, the agent's state and its family in a real browser, also when things go wrong."""

import re
import threading
from decimal import Decimal
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from automaton.core.clock import DAY, HOUR
from automaton.core.database import Database
from automaton.core.home import Home
from automaton.features.children import local_host
from automaton.money.networks import BASE
from tests.support.browser import browsing, confirm, photograph, press, start_agent, visit
from tests.support.dashboard import Dashboard
from tests.support.market import Buyer, new_address
from tests.support.owner import SharedClock
from tests.support.practice import RunningNetwork
from tests.support.provider import call, error, say

pytestmark = pytest.mark.peer


def ledger_of(page):
    """The title, amount and balance of each line, the newest first."""
    rows = page.locator("#ledger .row").all()
    return [row.locator("b, .usd").all_inner_texts() for row in rows]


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
        expect(wallet).to_contain_text(re.compile(r"play money.*never for thinking.*\$98\.10", re.S))
        expect(page.locator(".share", has_text="Transfers")).to_have_text(re.compile(r"play money\s*\$2"))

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
        page.get_by_role("navigation", name="Purse").get_by_role("link", name="Balance").click()
        page.locator("#ledger").get_by_role("link", name="Job 3").first.click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Job 3")

        visit(page, "Shop")
        expect(page.locator("#heading")).to_contain_text("not running")
        owner_does(owner.do, "stop")
        expect(page.locator("#heading")).to_contain_text("closed, since Ada is stopped")
        assert "on sale" not in page.locator("main").inner_text()
        owner_does(owner.do, "resume")

        owner_does(steal, owner, practice)
        visit(page, "Overview")
        expect(wallet).to_contain_text("Pays for nothing while it is frozen")
        expect(page.locator("#needs")).to_contain_text("the wallet is frozen")
        photograph(page, tmp_path / "frozen")


def owner_does(act, *arguments):
    """On a thread, since Playwright keeps an event loop running on this one."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(act, *arguments).result()
