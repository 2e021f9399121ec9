"""The dashboard in a real browser: who gets in, the owner's controls, and how it looks."""

import json
import os
import pty
import re
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import product

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    SIZES,
    browsing,
    confirm,
    link_of,
    press,
    start_agent,
    start_dashboard,
    visit,
)
from tests.support.dashboard import MENU, Dashboard, live_a_full_life
from tests.support.family import Family
from tests.support.market import new_address
from tests.support.owner import Owner, wait_until
from tests.support.provider import Answer, Raw, Server, call, say

pytestmark = pytest.mark.peer


def test_times_are_in_the_owners_zone_whatever_the_browsers_is(ada):
    ada.set(timezone="Asia/Kathmandu")
    with browsing(link_of(start_dashboard(ada))) as page:
        label = page.locator(".axis [data-at]").first
        expect(label).to_contain_text("GMT+5:45")
        local = datetime.fromisoformat(label.get_attribute("data-at")) + timedelta(minutes=345)
        expect(label).to_contain_text(f"{local.day}, {local.hour % 12 or 12}:{local:%M}")
        expect(page.locator("time").first).to_have_attribute("title", re.compile(r"GMT\+5:45"))


def test_chat_by_keyboard_alone(ada):
    ada.provider.script = [say("Hello yourself.")]
    start_agent(ada)
    with browsing(link_of(start_dashboard(ada))) as page:
        expect(page.get_by_role("heading", level=1)).to_have_text("Ada is asleep")
        assert "token" not in page.url
        assert page.context.cookies() == []
        for key in ("Tab", "Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#chat")).to_be_focused()
        page.keyboard.press("Tab")
        page.keyboard.type("Hello")
        page.keyboard.press("Shift+Enter")
        page.keyboard.type("Ada")
        page.keyboard.press("Enter")
        expect(page.locator(".bubble").last).to_have_text("Hello yourself.")
        assert page.locator(".own .bubble").all_text_contents() == ["Hello\nAda"]
        assert "Hello\\nAda" in json.dumps(ada.provider.requests[0])
        expect(page.get_by_label("Your message")).to_be_focused()
        expect(page.get_by_label("Your message")).to_be_empty()
        page.go_back()
        expect(page.locator("#overview")).to_contain_text("Hello yourself.")


def test_approve_pays_what_the_dialog_showed_and_deny_pays_nothing(owner, practice):
    owner.join(practice, "100")
    payees = [new_address() for _ in range(3)]
    for payee, dollars in zip(payees, ("1", "2.500001", "3"), strict=True):
        owner.use("transfer_usdc", to_address=payee, amount_usd=dollars)
    start_agent(owner)
    with browsing(link_of(start_dashboard(owner))) as page:
        page.get_by_role("link", name="Review").click()
        press(page.locator("#request-1"), "Approve")
        page.keyboard.press("Enter")  # The focus starts on Cancel.
        expect(page.get_by_role("dialog")).to_be_hidden()

        press(page.locator("#request-2"), "Approve")
        owner.do("deny", "1")
        expect(page.locator("#request-1")).to_have_count(0)
        for fact in ("$2.500001", payees[1], owner.address, practice.network.usdc, "chain 402402"):
            expect(page.get_by_role("dialog").locator(".signed")).to_contain_text(fact)
        confirm(page, "Approve")
        expect(page.locator("#request-2")).to_have_count(0)

        press(page.locator("#request-3"), "Deny")
        expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    assert [practice.balance(payee) for payee in payees] == [0, Decimal("2.500001"), 0]


def test_pause_resume_and_stop(ada):
    agent = start_agent(ada)
    with browsing(link_of(start_dashboard(ada))) as page:
        press(page, "Pause")
        expect(page.locator("#doing")).to_have_text("Paused")
        visit(page, "Chat")
        page.get_by_label("Your message").fill("Are you there?")
        press(page, "Send")
        expect(page.locator(".own")).to_contain_text("not read yet")
        assert (ada.status["control"], ada.provider.requests) == ("paused", [])

        ada.provider.script = [say("I am.")]
        press(page.locator("#silence"), "Resume")
        expect(page.locator(".bubble").last).to_have_text("I am.")

        press(page, "Stop")
        confirm(page, "Cancel")
        assert ada.status["control"] == "active"
        press(page, "Stop")
        confirm(page, "Stop")
        expect(page.locator("#doing")).to_have_text("Stopped")
    assert agent.wait(30) is not None
    assert ada.status["control"] == "stopped"


def test_the_page_updates_by_itself_keeps_what_is_typed_and_says_when_it_cannot(owner):
    server = start_dashboard(owner.init())
    with browsing(link_of(server)) as page:
        balance = page.locator(".stat b").first
        expect(balance).to_have_text("$5.00")
        owner.do("fund", "2")
        expect(balance).to_have_text("$7.00")

        visit(page, "Chat")
        page.get_by_label("Your message").fill("Half a thou")
        owner.do("say", "From the terminal.")
        owner.do("pause")
        expect(page.locator(".own")).to_contain_text("From the terminal.")
        expect(page).to_have_title("Ada · Paused")
        page.keyboard.type("ght")
        expect(page.get_by_label("Your message")).to_have_value("Half a thought")

        server.terminate()
        assert server.wait(30) == 0
        expect(page.get_by_role("alert")).to_contain_text("may be out of date")


def test_it_is_locked_without_the_link_and_a_ticket_opens_it_once(owner, closing):
    auth = closing(Dashboard(owner.init())).auth
    ticket = auth.one_time_link
    with browsing(auth.origin) as page:
        locked = page.get_by_text("This dashboard is locked")
        expect(locked).to_be_visible()
        assert "Ada" not in page.content()
        page.goto(ticket)
        expect(page.locator("#overview")).to_be_visible()
        page.reload()
        expect(page.locator("#overview")).to_be_visible()

        stranger = page.context.browser.new_page()
        stranger.goto(ticket)
        expect(stranger.get_by_text("This dashboard is locked")).to_be_visible()


def test_at_a_terminal_it_opens_a_browser_whose_command_line_has_no_token(owner, tmp_path):
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" >{opened}.part; mv {opened}.part {opened}\n')
    browser.chmod(0o700)
    screen, terminal = pty.openpty()
    environment = os.environ | {"BROWSER": browser}
    owner.init().start("web", "--port", "0", stdin=terminal, stdout=terminal, env=environment)
    wait_until(opened.exists)
    token = re.search(r"#token=(\S+)", os.read(screen, 1000).decode())[1]
    assert token not in opened.read_text()
    with browsing(opened.read_text().strip()) as page:
        expect(page.locator("#overview")).to_be_visible()


def test_a_page_on_another_port_gets_no_token_and_cannot_act(owner, closing):
    class Neighbour(Server):
        def respond(self, method, path, headers, body):
            heard.append(str(headers))
            return Raw(200, b"<p>The agent's own server.</p>", {"content-type": "text/html"})

    heard, auth = [], closing(Dashboard(owner.init())).auth
    with browsing(auth.link) as page:
        expect(page.locator("#overview")).to_be_visible()
        other = page.context.new_page()
        other.goto(closing(Neighbour()).origin)
        assert other.evaluate("localStorage.length") == 0
        with other.expect_request("**/do/pause"):
            pause = "url => fetch(url, {method: 'POST', mode: 'no-cors'}).then(() => 0, () => 0)"
            other.evaluate(pause, f"{auth.origin}/do/pause")
    assert heard
    assert auth.token not in "".join(heard)
    assert owner.status["control"] == "active"


def test_markup_from_the_model_shows_as_text(ada, closing):
    markup = '</textarea></pre>"><b id=planted>bold</b><img src=/planted>'
    ada.provider.script = [
        Answer(markup, [("remember_fact", {"category": "a", "key": "b", "value": markup})]),
        call("update_soul", section="strategy", content=markup),
        call("update_genesis_prompt", new_prompt=markup, reason=markup),
        say(markup),
    ]
    ada.do("say", "Go.")
    ada.settle()
    turn, change = ada.status["turns"], ada.json("changes")[-1]["id"]
    auth = closing(Dashboard(ada)).auth
    with browsing(auth.link) as page:
        expect(page.locator("#overview")).to_be_visible()
        details = (f"turn?id={turn}", f"change?id={change}", "job?id=2")
        for name in {*MENU, *details} - {"money", "shop", "family", "jobs", "files"}:
            page.goto(f"{auth.origin}/{name}")
            expect(page.locator("main")).to_contain_text(markup)
            expect(page.locator("#planted, img")).to_have_count(0)


@pytest.mark.parametrize("life", ["empty", "full"])
def test_every_page_fits_every_screen(owner, closing, monkeypatch, tmp_path, life):
    """Leaves a screenshot of each in its temporary folder."""
    pages = list(MENU)
    if life == "full":
        family = closing(Family(owner, monkeypatch))
        live_a_full_life(owner, family)
        family.started[owner.home] = Owner(owner.home, owner.provider)  # So it counts as running.
        pages += [f"turn?id={owner.status['turns'] - 1}", "change?id=3", "memory?q=buyers"]
        pages += [
            f"job?id={owner.json('jobs')[-1]['id']}",
            "file?path=report.md",
            "file?path=sales.csv",
        ]
        pages += [
            "service?name=shout",
            f"member?id={family.recorded('Bo').id}",
            f"child/{family.recorded('Bo').id}/",
        ]
    else:
        owner.init()
        pages += ["nowhere"]
    auth = closing(Dashboard(owner)).auth
    with browsing(auth.link) as page:
        expect(page.locator("#overview")).to_be_visible()
        for name in pages:
            page.goto(f"{auth.origin}/{name}")
            expect(page.locator("main h1")).to_be_visible()
            assert (page.locator("#trouble").count() == 1) == (name == "nowhere"), name
            for size, scheme in product(SIZES, ("light", "dark")):
                page.set_viewport_size(SIZES[size])
                page.emulate_media(color_scheme=scheme)
                assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
                page.evaluate("scrollTo(0, 0)")
                label = re.sub(r"[?/]", "-", name) or "overview"
                page.screenshot(path=tmp_path / f"{label}-{size}-{scheme}.png", full_page=True)
                if (life, name) == ("full", "approvals"):
                    press(page, "Approve")
                    page.screenshot(path=tmp_path / f"dialog-{size}-{scheme}.png")
                    confirm(page, "Cancel")


def test_a_pause_whose_answer_was_lost_does_not_stand_in_for_the_next(ada, closing):
    with browsing(closing(Dashboard(ada)).auth.link) as page:
        page.route("**/do/pause", lambda route: (route.fetch(), route.abort()), times=1)
        press(page, "Pause")
        expect(page.locator("#doing")).to_have_text("Paused")
        ada.do("resume")
        press(page, "Pause")
        expect(page.get_by_role("status")).to_contain_text("The agent is paused")
    assert ada.status["control"] == "paused"
