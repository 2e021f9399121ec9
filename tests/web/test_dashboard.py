"""The dashboard over HTTP. `tests/peers` drives it in a browser."""

import html
import json
import os
import re
import shutil
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest

from automaton.commands.declare import buttons
from automaton.core.approvals import ApprovalNeededError, Approvals
from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.database import Database
from automaton.core.home import Home
from automaton.core.notices import NoticeKind
from automaton.core.process import AgentProcess
from automaton.core.serving import listen
from automaton.core.switch import Switch
from automaton.web import history
from automaton.web.pages import every_page
from tests.sandbox.test_sandbox import needs, require_backend
from tests.support.dashboard import MENU, Dashboard
from tests.support.family import Family
from tests.support.market import HTTP, new_address
from tests.support.provider import Answer, call, error, say


@pytest.fixture
def web(owner, closing):
    return closing(Dashboard(owner.init()))


def ask_to_pay(owner, payee, dollars, **arguments):
    terms = {"amount": dollars, "payee": payee, "network": "base"}
    need = ApprovalNeededError(f"Pay {dollars}", "the payee is new", terms)
    Approvals(Core(Home.at(owner.home))).ask("transfer_usdc", arguments, need)


def fingerprint_on(web):
    return re.search(r'name="fingerprint" value="(\w+)"', web.html("approvals"))[1]


def pages_from(web, address, label):
    """Follows the link with that label for as long as there is one."""
    while address:
        yield (page := web.html(address))
        link = re.search(rf'href="/([^"]+)">{label}<', page)
        address = link and html.unescape(link[1])


def test_the_command_prints_one_line_serves_on_loopback_alone_and_ends_quietly(owner, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f"#!/bin/sh\ntouch {tmp_path}/opened\n")
    browser.chmod(0o700)
    process = owner.init().start("web", "--port=0", "--json", env=os.environ | {"BROWSER": browser})
    told = json.loads(process.stdout.readline())
    assert told["url"] == f"{told['origin']}/#token={told['token']}"
    headers = {"authorization": f"Bearer {told['token']}"}
    assert "Ada is not running" in HTTP.get(f"{told['origin']}/view/", headers=headers).text
    sockets = psutil.Process(process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
    process.terminate()
    assert (process.communicate(timeout=30), process.returncode) == (("", ""), 0)
    assert not (tmp_path / "opened").exists()
    files = [file for file in owner.home.rglob("*") if file.is_file()]
    assert not any(told["token"].encode() in file.read_bytes() for file in files)


def test_it_refuses_no_agent_a_busy_port_and_the_shops_port(owner, closing):
    assert "automaton init" in owner.attempt("web").err
    assert "is the shop's" in owner.init().attempt("web", "--port", 8402).err
    with listen(0) as busy:
        ran = owner.attempt("web", "--port", busy.getsockname()[1])
    assert (ran.status, "Choose another with --port" in ran.err) == (1, True)

    web = closing(Dashboard(owner))
    owner.set(shop__port=web.auth.port)
    assert (web.get("").status_code, web.do("pause").status_code) == (403, 403)


def test_nothing_is_shown_or_done_without_the_token_in_its_header(owner, web):
    token = web.auth.token
    for headers in ({}, {"authorization": "Bearer no"}, {"cookie": f"token={token}"}):
        addresses = (f"{web.origin}/view/{name}?token={token}" for name in ("", *every_page()))
        replies = [HTTP.get(address, headers=headers) for address in addresses]
        replies += [HTTP.post(f"{web.origin}/do/{name}", headers=headers) for name in buttons()]
        replies += [HTTP.post(f"{web.origin}/token", headers=headers)]
        assert {reply.status_code for reply in replies} == {401}
    frame = HTTP.get(f"{web.origin}/money")
    assert (frame.status_code, "Ada" in frame.text) == (200, False)
    assert "default-src 'none'" in frame.headers["content-security-policy"]
    assert HTTP.get(f"{web.origin}/do/pause", headers=web.headers).text == frame.text
    assert HTTP.get(f"{web.origin}/static/auth.py").status_code == 404
    assert owner.status["control"] == "active"


def test_even_with_the_token_other_names_and_other_sites_are_refused(owner, web):
    def pause(**headers):
        return HTTP.post(f"{web.origin}/do/pause", headers=web.headers | headers).status_code

    rebound = f"rebound.test:{web.auth.port}"
    assert pause(host=rebound, origin=f"http://{rebound}") == 403
    assert pause(host="localhost.rebound.test") == 403
    assert pause(origin="http://127.0.0.1:8402") == pause(origin="null") == 403
    assert owner.status["control"] == "active"
    assert pause(host="localhost:9000", origin="http://localhost:9000") == 200  # A tunnel.


@needs("curl")
def test_the_sandbox_is_refused_even_where_loopback_is_listed(owner, web):
    require_backend("bubblewrap")
    owner.settle()
    tries = f"env; curl -s --noproxy '' {web.origin}/view/ ; curl -s --noproxy '' -d '' "
    tries += f"{web.origin}/do/pause"
    assert "which the owner has not listed" in owner.use("exec", command=tries)
    owner.set(sandbox__network="127.0.0.1")
    seen = owner.use("exec", command=tries)
    assert seen.count("Open the link that") == 2
    assert web.auth.token not in seen
    assert owner.status["control"] == "active"


def test_an_approval_holds_only_for_what_was_shown(owner, web):
    shown_payee, database = new_address(), Home.at(owner.home).database
    ask_to_pay(owner, shown_payee, "1.000001", reason="pay\u202e\u200bme")
    page, shown = web.text("approvals"), fingerprint_on(web)
    assert f"Amount $1.000001 in USDC real money To {shown_payee} Network base (chain 8453)" in page
    assert r"pay\u202e\u200bme" in page

    # As after a restore, when another request can have the same number.
    Database(database).run("UPDATE approvals SET terms = replace(terms, '1.000001', '9')")
    assert "no longer waits as it was shown" in web.do("approve", id=1, fingerprint=shown).text
    assert web.do("approve", id=1).status_code == 400
    assert len(owner.json("approvals")) == 1

    shown = fingerprint_on(web)
    assert web.do("approve", id=1, fingerprint=shown).text == "Request 1 is approved."
    assert web.do("approve", id=1, fingerprint=shown).status_code == 409
    assert "Take back" in web.text("approvals")
    assert web.do("deny", id=1, fingerprint=shown).status_code == 200
    assert "Nothing waits for you" in web.text("approvals")


def test_a_button_answers_in_the_pages_words_and_takes_only_its_own_fields(owner, web):
    assert web.do("pause").text == "The agent is paused. It thinks and spends nothing."
    assert web.do("resume").text == "Resumed. Start it with `automaton run`."
    assert web.do("say", text="Hello.").text == ""
    assert web.do("say", text="Read it.", files=[__file__]).status_code == 400
    assert web.do("fund", usd="1", take=True).status_code == 400
    assert web.do("retire").status_code == 404
    assert (len(owner.json("jobs")), owner.balance) == (1, 5)


def test_the_family_is_a_tree_whose_requests_and_switches_are_the_roots(
    owner, practice, monkeypatch, closing
):
    owner.join(practice, "100", budget="50").set(lineage__require_approval="false")
    family, web = closing(Family(owner, monkeypatch)), closing(Dashboard(owner))
    family.spawn("Bo", "8")
    owner.use("fund_child", name="Bo", amount_usd="10", purse="usdc")
    bo, payee = family["Bo"], new_address()
    family.spawn("Cy", "0.40", by="Bo")
    bo.use("transfer_usdc", to_address=payee, amount_usd="1")
    assert web.do("visit").text == "The figures are current."
    figures = r"Balance \$0.40 Tier low compute Profit \$0.00 Drift 0%"
    assert re.search(f"Bo healthy .* Tier high .* Cy healthy .* {figures}", web.text("family"))
    between = re.search(r">Bo</a>(.*)>Cy</a>", web.html("family"), re.DOTALL)[1]
    assert "<ul" in between and "</ul>" not in between

    page = web.text("approvals")
    assert "Bo asks to pay $1.00" in page
    assert f"To {payee} From {bo.status['address']}" in page
    assert web.do("approve", id=1, fingerprint=fingerprint_on(web)).status_code == 200
    bo.settle()
    assert practice.balance(payee) == 1

    web.do("pause")
    assert family["Cy"].status["control"] == "paused"
    assert web.text("family").count("healthy paused") == 2
    web.do("resume")
    assert family["Cy"].status["control"] == "active"

    below_bo = f"child/{family.recorded('Bo').id}"
    assert "Cy healthy" in web.text(f"{below_bo}/family")
    assert web.do(f"{below_bo}/pause").status_code == 200
    assert family.controls("Ada", "Bo", "Cy") == ["active", "paused", "paused"]
    assert web.do("child/nobody/pause").text == "There is no such child. See Family."


def test_the_overview_follows_a_life_down_through_the_tiers(owner, web):
    owner.do("fund", "1")
    owner.set(upkeep_per_day="0.50")
    with owner._on_own_clock():
        assert "Balance $6.00 high tier Runway 12.0 days at $0.50 a day" in web.text("")
        for _ in range(13 * 4):
            owner.clock.advance(DAY / 4)
            owner.do("status")
        page = web.html("")
        assert web.do("fund", usd="$2").text == "Granted $2.00."
    tiers = re.findall(r'<g class="(\w+)">', page)
    assert (tiers[:2], tiers[-1]) == (["high", "normal"], "dead")
    assert re.findall(r'class="floor (\w+)"', page) == ["high", "normal", "low_compute"]
    assert "Ada is dead" in page
    assert ('href="/money#funding">Grant allowance' in page, "automaton fund" in page) == (
        True,
        False,
    )
    assert owner.status["tier"] == "normal"


def test_a_job_that_reached_a_brake_asks_until_it_is_answered(owner, web):
    owner.settle()
    owner.set(pace__max_turns=1)
    owner.have_it(call("check_credits"))
    assert "Shall it go on?" in web.text("")
    assert re.search(r"Go\. You .* Shall it go on\? .* The runtime", web.text("chat"))
    web.do("say", text="Go on.")
    assert "Shall it go on?" not in web.text("")


def test_paging_shows_every_turn_entry_notice_and_message_once(owner, web, monkeypatch):
    monkeypatch.setattr(history, "PAGE_SIZE", 3)
    owner.settle()
    for number in range(4):
        owner.clock.advance(1)
        owner.provider.script = [say(f"Answer {number}")]
        owner.do("say", f"Question {number}")
        owner.settle()
    for page, row, command in (("turns", "turn", "logs"), ("money", "entry", "ledger")):
        found = re.findall(rf'id="{row}-(\d+)"', "".join(pages_from(web, page, "Older")))
        assert found == [str(each["id"]) for each in owner.json(command)][::-1]
    assert "".join(pages_from(web, "notices", "Older")).count("Answer") == 4
    chat = "".join(list(pages_from(web, "chat", "Earlier"))[::-1])
    expected = [f"{side} {number}" for number in range(4) for side in ("Question", "Answer")]
    assert re.findall(r"(?:Question|Answer) \d", chat) == expected


def test_self_changes_proposals_and_memories_can_be_read_and_undone(owner, web):
    owner.settle()
    owner.have_it(
        call("update_soul", section="strategy", content="Undercut everyone."),
        call("update_genesis_prompt", new_prompt="Sell poems.", reason="They sell."),
        call("remember_fact", category="pets", key="cat", value="The cat is called Miso."),
    )
    change = owner.json("changes")[-1]["id"]
    assert '<span class="added">+Undercut everyone.' in web.html(f"change?id={change}")
    assert "Strategy Undercut everyone." in web.text("soul")
    assert web.do("revert", id=change).status_code == 200
    assert "Undercut" not in owner.do("soul")

    assert "Sell poems." in web.text("approvals")
    assert web.do("adopt", id=1).status_code == 200
    assert owner.json("config", "get", "genesis") == "Sell poems."
    assert "already applied" in web.do("dismiss", id=1).text

    found = web.html("memory?q=cats&kind=semantic")
    assert "called Miso" in found
    owner.do("memory", "add", "The cat flap sticks.")
    assert all("called Miso" in owner.do("memory", "search", part) for part in ("mis", "iso"))
    offered = owner.do("memory", "forget", owner.json("memory", "add", "Miso the cat")["id"])
    assert ("pets/cat" in offered, "flap" in offered) == (True, False)
    assert web.do("forget", id=re.search(r'value="(mem-\d+)"', found)[1]).status_code == 200
    assert "pets/cat" not in web.text("memory?q=cats&kind=semantic")


def test_text_from_anyone_stays_text_on_every_page(owner, practice, closing):
    markup = '"><b>x</b>`<b>`\u202e'
    owner.join(practice, "100", "--name", markup, "--genesis", markup)
    service = {"name": "echo", "description": markup[:-1], "price_usd": "1", "command": "cat"}
    payment = {"to_address": new_address(), "amount_usd": "1", "reason": markup}
    calls = [("publish_service", service), ("transfer_usdc", payment), (markup, {markup: markup})]
    owner.have_it(Answer(markup, calls), call("message_owner", text=markup))
    web, turn = closing(Dashboard(owner)), owner.status["turns"] - 2
    for page in (*MENU, f"turn?id={turn}", f"memory?q={markup}", f"money?{markup}=1"):
        shown = web.get(page).text
        assert "&#34;&gt;&lt;b&gt;x&lt;/b&gt;" in shown, page
        assert not re.search("<b>x|<code><b>|\u202e", shown), page


def test_bad_input_gets_a_sentence_and_changes_nothing(owner, web):
    assert web.do("say", text=" ").text == "The message is empty."
    assert "at most 32,000 characters" in web.do("say", text="x" * 32_001).text
    assert web.do("say", text="x" * 300_000).status_code == 413
    assert "ambiguous" in web.do("fund", usd="1,000").text
    assert web.do("fund", usd="1", func="x").status_code == 400
    assert [web.do(name, id=2**70).status_code for name in ("revert", "unknown")] == [400, 404]
    asked = ("turns?before=x", "money?days=-1", "memory?kind=dream", "turn?id=9", "nowhere")
    assert [web.get(page).status_code for page in asked] == [400, 400, 400, 409, 404]
    assert "There is no turn 9." in web.get("turn?id=9").text
    assert "No messages yet" in web.text("chat")
    assert owner.balance == 5


def test_the_wallets_address_is_shown_only_with_its_network_and_a_warning(owner, web):
    assert owner.status["address"] not in web.text("money")
    owner.set(network="base")
    warned = f"if the key is. Wallet {owner.status['address']} Send only USDC on base (chain 8453)"
    assert warned in web.text("money")
    assert "its key has no backup" in web.text("")


@pytest.mark.parametrize(
    ("file", "problem"), [("automaton.toml", "Mend "), ("private/state.db", "is damaged")]
)
def test_pause_and_stop_work_while_a_file_is_damaged(owner, closing, tmp_path, file, problem):
    home = shutil.copytree(owner.init().home, tmp_path / "copy")
    for journal in home.glob("private/state.db-*"):
        journal.unlink()
    (home / file).write_text("name = " * 1000)
    web = closing(Dashboard(SimpleNamespace(home=home)))
    page = web.get("").text
    assert problem in page
    assert 'data-action="stop"' in page
    assert web.do("pause").text.startswith("The agent is paused.")
    assert web.do("stop").text == "The agent is stopped."
    assert Switch(Home.at(home), owner.clock).position == "stopped"


def test_a_press_that_is_sent_again_acts_once_also_after_a_restart_or_from_a_terminal(
    owner, web, closing
):
    for _ in range(2):
        assert web.do("say", "one", text="Hello.").status_code == 200
        assert web.do("fund", "two", usd="2").status_code == 200
    assert (
        closing(Dashboard(owner)).do("fund", "two", usd="2").text
        == "Granted $2.00 before, not again."
    )
    assert "not again" in owner.do("fund", "2", "--idempotency-key", "two")
    for other in (["3"], ["2", "--take"]):
        assert (
            "used for something else"
            in owner.attempt("fund", *other, "--idempotency-key", "two").err
        )
    assert (web.text("chat").count("Hello. You"), owner.balance) == (1, 7)


def test_cancel_ends_only_the_job_that_was_shown(owner, web):
    owner.have_it()
    owner.do("say", "Next.")
    assert web.do("cancel", id=1).text == "Job 1 is done already, so nothing was cancelled."
    assert web.do("cancel", id=2).text.startswith("Job 2 is cancelled.")
    assert re.search(
        r"Job 2 cancelled .* Next\. .* Job 1 done .* 1 turn Go\. \$0\.0024", web.text("jobs")
    )
    assert web.do("cancel", id=9).text == "There is no job 9. See Jobs."


def test_earlier_requests_are_listed_with_their_outcomes(owner, web):
    for dollars in "123":
        ask_to_pay(owner, new_address(), dollars)
    owner.do("deny", 1)
    owner.do("approve", 2)
    owner.settle()
    owner.wait(2 * DAY)
    outcomes = [each["outcome"] for each in owner.json("approvals", "--decided")]
    assert outcomes == ["denied", "approved", "expired"]
    assert re.findall(r"Request \d (\w+)", web.text("approvals")) == outcomes[::-1]


def test_what_is_unread_is_counted_and_a_childs_advice_is_no_button_here(owner, web):
    notices = Core(Home.at(owner.home)).notices
    for _ in range(120):
        notices.tell(NoticeKind.MESSAGE, "Blue or green?")
    notices.tell(NoticeKind.FAULT, "From the child Bo: try `automaton resume`.")
    notices.tell(NoticeKind.FAULT, "Try `automaton resume`, `automaton soul` or `automaton run`.")
    assert re.search(r"Chat 99\+ .* Notices 2 .* unread messages. Blue or green\?", web.text(""))
    page = web.html("notices")
    assert re.findall("<code>automaton (\\w+)", page.partition("<main")[2]) == ["run", "resume"]
    assert ('form="do-resume">Resume<' in page, 'href="/soul">Soul<' in page) == (True, True)
    assert ('id="receipt"' in page, "Mark all as read" in web.text("notices?before=9")) == (
        True,
        True,
    )
    for up_to in (119, 3):
        web.do("mark-read", feed="chat", up_to=up_to)
    web.do("mark-read", feed="notices", up_to=10**6)
    notices.tell(NoticeKind.MONEY, "A deposit arrived.")
    assert 'data-title="(2) Ada' in web.html("jobs")


def test_an_open_shop_says_which_services_turn_their_buyers_away(owner, practice, closing):
    owner.join(practice, "100")
    service = {"description": "Words.", "price_usd": "0.50"}
    owner.have_it(
        call("publish_service", name="shout", command="cat", **service),
        call("publish_service", name="haiku", instructions="Write a haiku.", **service),
    )
    web = closing(Dashboard(owner))
    with mock.patch.object(AgentProcess, "running", True):
        assert "2 services on sale" in web.text("shop")
        owner.have_it(error(401, "invalid_api_key"))
        assert web.text("shop").count("turned away. openai:gpt-5.2 has no valid API key") == 1
        owner.set(upkeep_per_day="100000")
        owner.wait(30)
        assert "turned away. It needs the agent to think" in web.text("service?name=haiku")
        assert "On sale at $0.50" in web.text("service?name=shout")
        assert "on sale" not in web.text("shop")
    assert "There is no order 1," in web.get("order?id=1").text
