"""Every command of a chat, and its messages. Each figure includes the tick that hears it."""

from contextlib import closing

from automaton.features.chat.slash import COMMANDS
from benchmarks.effort import measured
from benchmarks.wide.tools import two_requests
from tests.support.telegram import FakeTelegram, pair

# Each with words of its answer. Braces name a request that waits.
LINES = {
    "/help": "Show this list",
    "/status": "A chat may approve",
    "/approve": "asks to pay",
    "/approve {first}": "Approved request",
    "/deny {second}": "Denied request",
    "/new": "fresh conversation",
    "/cancel": "",
    "/pause": "Paused",
    "/resume": "Resumed",
    "/stop": "Stopped",
}


def left_out():
    return sorted(COMMANDS.keys() - {line.split()[0][1:] for line in LINES})


def efforts(owner, _):
    found = {}

    def send(label, answer, *text, **more):
        telegram.write(*text, **more)
        with measured() as found[label]:
            owner.run_once()
        assert any(answer in each for each in telegram.news()), label

    with closing(FakeTelegram(token="a-line-of-input")) as telegram:
        pair(owner, telegram)
        send("A message, with its wake", "Done.", "Hello.")
        send("A file of 19 MB", "Done.", document=telegram.document("a.bin", bytes(19 * 2**20)))
        first, second = two_requests(owner)
        for line, answer in LINES.items():
            label = line.partition("{")[0] + "N" * ("{" in line)
            send(label, answer, line.format(first=first, second=second))
        owner.do("disconnect", "telegram")
    owner.do("resume")
    owner.restart()
    return found
