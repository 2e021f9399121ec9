"""`python -m benchmarks.dashboard [TURNS]` times each page of an old agent's dashboard.

Its workspace has a folder of 10,000 files, and a file of 100 MB.
"""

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
from automaton.core.jobs import JobState
from automaton.core.notices import NoticeKind
from benchmarks.ageing import LARGE, age
from tests.support.dashboard import MENU, REPORT
from tests.support.market import HTTP
from tests.support.owner import Owner
from tests.support.provider import Provider, call

REPEATS = 20
FILES, LARGE_FILE_BYTES, HANDED_IN_BYTES = 10_000, 100 * 2**20, 64 * 2**20


def add_conversation(owner, count):
    core = Core(Home.at(owner.home))
    with core.database.transaction():
        for number in range(count):
            core.jobs.submit(f"Question {number}")
            core.jobs.end(core.jobs.current().id, JobState.DONE)
            core.inbox.claim(core.inbox.waiting(), 1)
            core.notices.tell(NoticeKind.MESSAGE, f"Answer {number}. {REPORT}")


def add_files(owner):
    (owner.workspace / "many").mkdir()
    for number in range(FILES):
        (owner.workspace / "many" / f"note-{number}.txt").write_text("A note.")
    (owner.workspace / "large.csv").write_bytes(
        b"2027-01-04,shout,0.10,delivered\n" * (LARGE_FILE_BYTES // 32)
    )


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
    details = ("change?id=1", "job?id=2", "files?path=many", "file?path=large.csv", "memory?q=voic")
    for page in (*MENU, *deep, search, *details):
        first, before = once(page), sum(server.cpu_times()[:2])
        times = [once(page) for _ in range(REPEATS)]
        own = (sum(server.cpu_times()[:2]) - before) * 1000 / REPEATS
        figures = (first, statistics.median(times), max(times), own)
        print(
            f"| /{page[:30]} | " + " | ".join(f"{ms:.0f} ms" for ms in figures) + " |", flush=True
        )
    time_transfers(told["origin"], headers, server)


def time_transfers(origin, headers, server):
    start, before = time.perf_counter(), server.memory_info().rss
    with HTTP.stream("GET", f"{origin}/download/?path=large.csv", headers=headers) as reply:
        sizes = [(len(chunk), server.memory_info().rss) for chunk in reply.iter_bytes(2**22)]
    assert sum(size for size, _ in sizes) == LARGE_FILE_BYTES
    grown = (max(rss for _, rss in sizes) - before) / 2**20
    print(f"Downloading 100 MB: {time.perf_counter() - start:.2f} s, in {grown:.0f} MB more memory")
    start, upload = time.perf_counter(), {"files": ("in.bin", bytes(HANDED_IN_BYTES))}
    HTTP.post(f"{origin}/do/hand-in", files=upload, headers=headers).raise_for_status()
    print(f"Handing in 64 MB: {time.perf_counter() - start:.2f} s")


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
        add_files(owner)
        time_pages(owner, turns)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else LARGE)
