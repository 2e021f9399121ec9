"""`python -m benchmarks.dashboard [TURNS]` times each page of an old agent's dashboard."""

import json
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import psutil

from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.home import Home
from automaton.core.inbox import Reason
from automaton.core.notices import NoticeKind
from automaton.core.text import Origin
from benchmarks.ageing import LARGE, age
from tests.support.dashboard import MENU
from tests.support.market import HTTP
from tests.support.owner import Owner
from tests.support.provider import Provider, call

REPEATS = 20


def add_conversation(owner, count):
    core = Core(Home.at(owner.home))
    with core.database.transaction():
        for number in range(count):
            core.inbox.post(Reason.MESSAGE, f"Question {number}", origin=Origin.OWNER)
            core.inbox.claim(core.inbox.waiting(), 1)
            core.notices.tell(NoticeKind.MESSAGE, f"Answer {number}")


def time_pages(owner, turns):
    process = owner.start("web", "--port", "0", "--json")
    told, server = json.loads(process.stdout.readline()), psutil.Process(process.pid)
    headers = {"authorization": f"Bearer {told['token']}"}

    def once(page):
        start = time.perf_counter()
        HTTP.get(f"{told['origin']}/view/{page}", headers=headers).raise_for_status()
        return (time.perf_counter() - start) * 1000

    deep = (f"turns?before={turns // 2}", f"turn?id={turns // 2}", "money?days=0&before=100")
    # Words that thousands of the memories hold.
    search = "memory?" + urlencode({"q": owner.json("memory", "list", "-n", 1)[0]["text"]})
    print("| Page | First | Median | Slowest after the first | Processor time |")
    for page in (*MENU, *deep, search, "change?id=1"):
        first, before = once(page), sum(server.cpu_times()[:2])
        times = [once(page) for _ in range(REPEATS)]
        own = (sum(server.cpu_times()[:2]) - before) * 1000 / REPEATS
        figures = (first, statistics.median(times), max(times), own)
        print(
            f"| /{page[:30]} | " + " | ".join(f"{ms:.0f} ms" for ms in figures) + " |", flush=True
        )


def main(turns):
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Provider()) as provider,
        closing(Owner(Path(folder, "home"), provider, Clock())) as owner,
    ):
        owner.init(budget="100").settle()
        owner.have_it(call("update_soul", section="strategy", content="Be brief."))
        for done in range(0, turns, LARGE):
            age(owner, min(LARGE, turns - done))
        add_conversation(owner, min(LARGE, turns))
        time_pages(owner, turns)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else LARGE)
