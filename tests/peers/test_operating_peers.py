"""Operating an agent with real processes: Apprise's own, and systemd's checker."""

import threading

import pytest

from tests.support.owner import wait_until
from tests.support.provider import say
from tests.support.webhook import Webhook

pytestmark = pytest.mark.peer


def test_a_slow_endpoint_holds_up_neither_the_agent_nor_another_channel_nor_a_stop(ada, closing):
    slow, quick, let_go = closing(Webhook()), closing(Webhook()), threading.Event()
    slow.takes = lambda _: let_go.wait(120)
    for server in (slow, quick):
        ada.do("notify", "add", server.url, "--kinds", "message")
    ada.provider.script = [say("One."), say("Two.")]
    ada.do("say", "First.")
    process = ada.start("run")
    wait_until(lambda: slow.tries and quick.letters)
    assert ada.do("say", "Second.", "--wait") == "Two.\n"
    ada.do("stop")
    assert (process.wait(30), slow.tries, slow.letters) == (0, 1, [])
    assert quick.texts("message")[0] == "It says: One."
    assert ada.json("notify", "list")[0]["waiting"] == 2
    let_go.set()
