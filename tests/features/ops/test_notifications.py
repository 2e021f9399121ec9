"""Notices reach the owner through Apprise, each once."""

import asyncio
import stat

import apprise
import pytest

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE
from automaton.core.home import Home
from automaton.core.notices import NoticeKind
from automaton.core.serving import free_port
from automaton.features.ops import apprise_sender, notifier
from automaton.features.ops.apprise_sender import AppriseProcess
from tests.money.test_wallet import steal
from tests.support.market import Buyer, new_address
from tests.support.provider import call, say
from tests.support.webhook import TOKEN, Webhook

EVENTS = "approval,distress,death,revival,money,frozen,brake,fault"
HOSTILE = (
    "<b>hi</b> @everyone <!channel> <@42> [bank](http://127.0.0.1/x) ||x|| *y*\r\nBcc: a\x1b[2J"
)


@pytest.fixture
def in_process(monkeypatch):
    """The same Apprise, without the second that its own process takes to start."""

    async def exchange(self, letter):
        return await asyncio.to_thread(apprise_sender.deliver, self._url, letter)

    monkeypatch.setattr(AppriseProcess, "_exchange", exchange)


@pytest.fixture
def hook(ada, closing, in_process):
    server = closing(Webhook())
    ada.do("notify", "add", server.url, "--name", "hook", "--kinds", EVENTS)
    return server


def tell(owner, *texts):
    for text in texts:
        Core(Home.at(owner.home), owner.clock).notices.tell(NoticeKind.MONEY, text)
    owner.settle()


def test_channels_are_added_tested_listed_and_removed_and_their_urls_stay_private(ada, closing):
    hook = closing(Webhook())
    said = ada.do("notify", "add", stdin=f"\ufeff{hook.url}\r\n")
    said += ada.do("notify", "add", f"json://127.0.0.1:{free_port()}/{TOKEN}")
    tried = ada.attempt("notify", "test")
    assert (tried.status, hook.kinds) == (1, ["test"])
    assert "json: delivered" in tried.out and "Nothing reached json-2." in tried.err
    assert [each["url"] for each in ada.json("notify", "list")] == ["json://****"] * 2
    said += tried.out + ada.do("notify", "list") + ada.do("audit") + ada.do("config", "list")
    assert TOKEN not in said and "127.0.0.1" not in tried.out
    [file] = [f for f in ada.home.rglob("*") if f.is_file() and TOKEN.encode() in f.read_bytes()]
    assert (file.parent.name, stat.S_IMODE(file.stat().st_mode)) == ("private", 0o600)
    ada.do("notify", "remove", "JSON-2")
    assert ada.json("notify", "test") == [{"name": "json", "delivered": True, "problem": None}]


def test_bad_input_is_named_and_never_repeated(ada, hook):
    for words, cause in {
        ("add", f"nonsense://{TOKEN}"): "Apprise cannot use",
        ("add", ""): "Apprise cannot use",
        ("add", f"{hook.url}\n{hook.url}"): "Give one URL",
        ("add", hook.url): "hook has that name or URL",
        ("add", f"{hook.url}2", "--kinds", "deaths"): "death, revival",
        ("remove", hook.url): "No channel has that name",
    }.items():
        ran = ada.attempt("notify", *words)
        assert ran.status and cause in ran.err and TOKEN not in ran.err
    assert len(ada.json("notify", "list")) == 1


def test_distress_death_and_revival_arrive_once_across_restarts(ada, hook):
    ada.do("fund", "--take", ada.status["balance"])
    for _ in range(2):
        ada.settle()
        ada.restart()
        ada.clock.advance(DAY)
    ada.settle()
    assert ada.status["state"] == "dead" and "died" in hook.texts("death")[0]
    ada.do("fund", "5")
    ada.live(2 * MINUTE, MINUTE)
    assert hook.kinds == ["distress", "death", "distress", "revival"]


def test_an_approval_a_first_sale_a_brake_and_a_freeze_arrive(owner, practice, closing, in_process):
    hook = closing(Webhook())
    owner.join(practice, "100").do("notify", "add", hook.url, "--kinds", EVENTS)
    owner.use("transfer_usdc", to_address=new_address(), amount_usd="1")
    owner.use("publish_service", name="echo", description="E.", price_usd="0.05", command="cat")
    buyer, url = Buyer(practice, owner.clock), f"{owner.open_shop()}/services/echo"
    for _ in range(2):
        owner.during(buyer.buy, url, b"hi")
        owner.wait(MINUTE)
    owner.set(pace__max_turns=1)
    owner.have_it(call("check_credits"))
    steal(owner, "30")
    owner.wait(MINUTE)
    owner.wait(MINUTE)
    assert hook.kinds == ["approval", "money", "brake", "frozen"]
    assert "`automaton approve 1`" in hook.texts("approval")[0]
    assert hook.texts("money") == ["A first sale: echo, for $0.05."]


def test_a_failed_delivery_is_retried_in_order_across_a_restart_while_paused(ada, hook, closing):
    other = closing(Webhook())
    ada.do("notify", "add", other.url, "--kinds", "money,fault")
    ada.do("pause")
    hook.takes = lambda _: False
    tell(ada, "one", "two")
    ada.live(30 * MINUTE, MINUTE)
    assert hook.tries == 9  # Six rounds; from the fourth on, each also tries the second letter.
    assert other.kinds == ["money", "money", "fault"]
    assert "500" in ada.json("notify", "list")[0]["problem"] and "keep failing" in ada.do("status")
    ada.restart()
    hook.takes = lambda _: True
    ada.live(2 * HOUR, HOUR)
    assert [letter["message"].split(" UTC: ")[1] for letter in hook.letters] == ["one", "two"]
    assert ada.json("notify", "list")[0]["waiting"] == 0 and not ada.status["notices"]


def test_a_letter_that_is_always_refused_lets_others_pass_and_is_given_up(ada, hook):
    hook.takes = lambda letter: "poison" not in letter["message"]
    tell(ada, "poison", "fine")
    ada.live(5 * MINUTE, MINUTE)
    assert (hook.texts("money"), ada.json("notify", "list")[0]["waiting"]) == (["fine"], 1)
    ada.live(8 * DAY, 8 * DAY)
    assert ada.json("notify", "list")[0]["waiting"] == 0
    tell(ada, "fine again")
    assert not any("keep failing" in notice["text"] for notice in ada.status["notices"])


def test_only_the_newest_wait(ada, hook, monkeypatch):
    monkeypatch.setattr(notifier, "MOST_WAITING", 2)
    tell(ada, *"abcde")
    assert hook.texts("money") == ["d", "e"]


def test_a_digest_comes_once_a_day_at_its_hour(ada, closing, in_process):
    ada.live(DAY, DAY)
    ada.clock.advance(DAY - ada.clock.now() % DAY)
    hook = closing(Webhook())
    ada.set(alerts__digest_hour=20)
    ada.do("notify", "add", hook.url)
    ada.have_it(say("Hello."))
    ada.live(18 * HOUR, 9 * HOUR)
    assert ada.notices("digest") == hook.letters == []
    ada.live(3 * HOUR, HOUR)
    ada.restart()
    ada.do("pause")
    ada.live(DAY, 6 * HOUR)
    first, second = hook.texts("digest")
    assert "$0.0024" in first and "State: paused" in second and hook.kinds == ["digest"] * 2


def test_a_damaged_list_of_channels_is_reported_and_stops_nothing(ada, hook):
    (ada.home / "private" / "notifications.json").write_text("[1]")
    ada.have_it(say("Still here."))
    [fault] = ada.notices("fault")
    assert "automaton notify add" in fault and ada.notices("message")[-1] == "Still here."


def test_a_secret_in_a_notice_does_not_leave_with_it(ada, hook):
    ada.do("key", "OPENAI_API_KEY", stdin="sk-0123456789")
    tell(ada, "It quoted sk-0123456789.")
    assert hook.texts("money") == ["It quoted [secret]."]


def test_the_models_text_stays_text(ada, closing, in_process, monkeypatch):
    page, markdown, mattermost, discord = map(closing, map(Webhook, ("json", "json", "mmost", "")))
    monkeypatch.setattr(
        type(apprise.Apprise.instantiate(chat := f"discord://{'1' * 24}/{'t' * 64}")),
        "notify_url",
        discord.origin,
    )
    for url in (f"{page.url}?format=html", f"{markdown.url}?format=markdown", mattermost.url, chat):
        ada.do("notify", "add", url, "--kinds", "message")
    ada.have_it(say(HOSTILE))
    assert "&lt;b&gt;" in page.texts("message")[0]
    assert r"\<b\>hi" in markdown.texts("message")[0]
    for text in (mattermost.letters[0]["text"], discord.letters[0]["content"]):
        assert "everyone" in text and "http://127.0.0.1/x" in text
        for construct in ("@everyone", "<!", "<@4", "](", "||", "*y*", "\nBcc", "\x1b"):
            assert construct not in text
