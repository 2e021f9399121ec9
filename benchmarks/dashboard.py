"""`python -m benchmarks.dashboard [TURNS]` times each page of an old agent's dashboard.

Its workspace has 100,000 files, half of them in one folder, and a file of 100 MB.
"""

import json
import statistics
import sys
import time

import psutil

from automaton.core.base import Core
from automaton.core.clock import Clock
from automaton.core.home import Home
from automaton.core.jobs import JobState
from automaton.core.notices import NoticeKind
from benchmarks.ageing import LARGE, add_files, add_services, age
from benchmarks.setting import funded_owner, heading, row
from benchmarks.wide.pages import ADDRESSES, numbers
from benchmarks.wide.tools import use
from tests.support.dashboard import REPORT
from tests.support.market import HTTP

REPEATS = 10
LARGE_FILE_BYTES, HANDED_IN_BYTES = 100 * 2**20, 64 * 2**20


def add_conversation(owner, count):
    core = Core(Home.at(owner.home))
    with core.database.transaction():
        for number in range(count):
            core.jobs.submit(f"Question {number}")
            core.jobs.end(core.jobs.current().id, JobState.DONE)
            core.inbox.claim(core.inbox.waiting(), 1)
            core.notices.tell(NoticeKind.MESSAGE, f"Answer {number}. {REPORT}")


def add_large_file(owner):
    line = b"2027-01-04,shout,0.10,delivered\n"
    (owner.workspace / "large.csv").write_bytes(line * (LARGE_FILE_BYTES // len(line)))


def time_pages(owner):
    process = owner.start("web", "--port", "0", "--json")
    told, server = json.loads(process.stdout.readline()), psutil.Process(process.pid)
    headers = {"authorization": f"Bearer {told['token']}"}

    def once(page):
        start = time.perf_counter()
        HTTP.get(f"{told['origin']}/view/{page}", headers=headers).raise_for_status()
        return (time.perf_counter() - start) * 1000

    heading("Page", "First", "Median", "Slowest after the first", "Processor time")
    known = numbers(owner)
    for address in (*ADDRESSES, "file?path=large.csv", "child/{child}/", "child/{child}/turns"):
        page = address.format(**known)
        first, before = once(page), sum(server.cpu_times()[:2])
        times = [once(page) for _ in range(REPEATS)]
        own = (sum(server.cpu_times()[:2]) - before) * 1000 / REPEATS
        figures = (first, statistics.median(times), max(times), own)
        row(f"`{address}`", *(f"{ms:.0f} ms" for ms in figures))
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
    with funded_owner(Clock()) as owner:
        owner.set(lineage__require_approval=False)
        owner.do(
            "services",
            "publish",
            "shout",
            "--description",
            "Loud.",
            "--price",
            1,
            "--command",
            "cat",
        )
        use(owner, "update_soul", section="strategy", content="Be brief.")
        try:
            use(owner, "spawn_child", name="Bo", genesis="Wait.", amount_usd="1")
        finally:
            use(owner, "stop_child", name="Bo")
        age(owner, turns)
        add_services(owner)
        add_conversation(owner, 100)
        add_files(owner)
        add_large_file(owner)
        time_pages(owner)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else LARGE)
