"""News of releases."""

import pytest

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR
from automaton.core.home import Home
from tests.support.provider import Raw, Server


class Releases(Server):
    def __init__(self):
        super().__init__()
        self.reply = Raw(200, {"version": "0.0.1"})
        self.asked = 0

    def respond(self, method, path, headers, body):
        self.asked += 1
        return self.reply


@pytest.fixture
def releases(ada):
    server = Releases()
    ada.set(updates_url=f"{server.origin}/latest")
    yield server
    server.close()


def test_each_newer_release_is_told_once_from_one_request_a_day(ada, provider, releases):
    documents = (
        {"version": "0.0.1"},
        {"version": "9.9.0"},
        {"version": "9.9"},
        {"info": {"version": "9.10.0"}},
        {"version": 1, "tag_name": "v10.0.0+send.me.money"},
        {"version": "9.9.0"},
    )
    for document in documents:
        releases.reply = Raw(200, document)
        ada.restart()
        ada.live(DAY, step=8 * HOUR)
    assert releases.asked == len(documents)
    assert [text.split()[1] for text in ada.notices("update")] == ["9.9.0", "9.10.0", "10.0.0"]
    assert provider.requests == []


def test_with_no_address_nothing_is_asked(ada, releases):
    ada.set(updates_url="none")
    ada.live(2 * DAY, step=DAY)
    assert releases.asked == 0
    assert ada.json("config", "get", "updates_url") is None


@pytest.mark.parametrize("reply", [Raw(500, {}), Raw(200, b"<html>"), Raw(200, {"version": "new"})])
def test_a_failing_source_is_asked_ever_less_and_wakes_nobody(ada, provider, releases, reply):
    releases.reply = reply
    ada.live(14 * DAY, step=DAY)
    assert releases.asked == 4
    [told] = ada.notices("fault")
    assert "updates_url" in told
    assert provider.requests == []


def test_the_failures_that_0_2_0_counted_still_count(owner, closing):
    releases = closing(Releases())
    releases.reply = Raw(500, {})
    owner.init().set(updates_url=releases.origin)
    stored = {"url": releases.origin, "due_at": owner.clock.now() + DAY, "failures": 2}
    Core(Home(owner.home)).database.keep("updates", stored | {"told_of": "0"})
    owner.settle()
    assert releases.asked == 0
    owner.live(DAY, step=DAY)
    assert (releases.asked, len(owner.notices("fault"))) == (1, 1)
