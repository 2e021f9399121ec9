"""No message is lost or acted on twice, and a stop goes first."""

import asyncio
import sqlite3
from itertools import count

import pytest

from automaton.agent import talk
from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.home import Home
from automaton.features.chat import session
from automaton.features.chat.store import ChatInbox, ChatOutbox
from automaton.features.chat.telegram import Telegram
from automaton.runtime.scheduler import Scheduler
from tests.support.provider import HANG_UP
from tests.support.telegram import STALL, STRANGER, BotApiError


class Crash(BaseException):
    pass


def heard(owner, words):
    return owner.provider.text_of().count(f"# From your owner\n{words}")


def test_a_stop_behind_more_than_a_page_is_obeyed_before_all_ahead_of_it(ada, phone):
    ada.do("say", "From the terminal.")
    phone.write("First.")
    for _ in range(230):
        phone.write("Noise.", sender=STRANGER)
    phone.write("Second.")
    stop = phone.write("/stop")
    ada.settle()
    assert (ada.provider.requests, ada.status["control"]) == ([], "stopped")
    assert [text[:8] for text in phone.news()] == ["Stopped."]

    ada.restart()
    ada.do("resume")
    phone.deliver_again(stop)
    ada.settle()
    assert ada.status["control"] == "active"
    assert [heard(ada, text) for text in ("From the terminal.", "First.", "Second.")] == [1, 1, 1]

    ada.provider.requests.clear()
    for text in ("/pause", "Third.", "/cancel", "/resume", "Fourth.", "/pause"):
        phone.write(text)
    ada.settle()
    assert (ada.provider.requests, ada.status["control"]) == ([], "paused")
    assert any("Dropped unread: 1 message" in text for text in phone.news())
    phone.write("/resume")
    ada.settle()
    assert (heard(ada, "Third."), heard(ada, "Fourth.")) == (0, 1)


@pytest.mark.parametrize(
    ("place", "name"), [(ChatInbox, "add"), (talk, "say"), (ChatOutbox, "add")]
)
def test_a_crash_after_any_step_loses_and_repeats_nothing(ada, phone, monkeypatch, place, name):
    step = getattr(place, name)

    def crashing(*given, **named):
        step(*given, **named)
        raise Crash

    phone.write(caption="Once.", document=phone.document("a.txt", b"a"))
    with monkeypatch.context() as patched, pytest.raises(Crash):
        patched.setattr(place, name, crashing)
        ada.settle()
    ada.restart()
    ada.settle()
    assert (len(ada.provider.requests), heard(ada, "Once."), phone.news()) == (1, 1, ["Done."])
    assert [file.name for file in ada.workspace.glob("a*")] == ["a.txt"]


def test_outages_delay_messages_in_both_directions_and_lose_none(ada, phone):
    phone.faults = {"getUpdates": [HANG_UP], "getFile": [BotApiError(500, "Internal Error")]}
    phone.write(caption="With a file.", document=phone.document("a.txt", b"a"))
    phone.write("After it.")
    ada.settle()
    ada.wait(2)
    assert ada.provider.requests == []
    ada.wait(2)
    read = ada.provider.text_of()
    assert read.index("With a file.") < read.index("After it.") and heard(ada, "After it.") == 1

    phone.news()
    phone.down = True
    ada.do("say", "While it is down.")
    for _ in range(11):
        ada.wait(60)
    assert "Telegram cannot be reached" in ada.do("status")
    phone.down = False
    ada.wait(-3600)  # Even with the clock set back.
    assert phone.news() == ["Done."] and "Telegram" not in ada.do("status")

    phone.faults["sendMessage"] = [HANG_UP]
    phone.write("Is it paid?")
    ada.settle()
    ada.wait(2)
    assert phone.news() == ["Done.", "Sent again, in case it did not arrive:\nDone."]

    # After a silent week the ids start anywhere.
    ada.clock.advance(8 * DAY)
    phone.update_ids = count(7)
    phone.write("A week later.")
    ada.settle()
    assert heard(ada, "A week later.") == 1

    phone.webhook = "https://example.org/another-program"
    ada.settle()
    assert "Each agent needs a bot of its own" in phone.news()[-1]


def test_a_full_disk_holds_up_no_stop_and_repeats_no_reply(ada, phone, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(ChatOutbox, "remove", full)
    phone.write("/help")
    ada.settle()
    assert len(phone.news()) == 1
    monkeypatch.setattr(ChatInbox, "add", full)
    phone.write("/pause")
    ada.settle()
    assert ada.status["control"] == "paused"


def test_a_poll_that_stalls_is_given_up_and_no_two_overlap(ada, phone, monkeypatch):
    monkeypatch.setattr(session, "POLL_SECONDS", 0.2)
    monkeypatch.setattr(Telegram, "slack_seconds", 0.5)
    ada.use_real_time()
    phone.faults["getUpdates"] = [None, None, STALL]

    def owner_writes():
        assert phone.waiting.wait(40)
        phone.write("/pause")
        phone.wait_for("Paused.")

    async def live():
        living = asyncio.ensure_future(Scheduler(Core(Home.at(ada.home))).live())
        await asyncio.to_thread(owner_writes)
        living.cancel()
        await asyncio.wait([living])

    asyncio.run(live())
    assert phone.hung_up.is_set() and phone.conflicts == 0
