"""Times and memory, through the command line, on a new agent and on an old one."""

import json
import statistics
import subprocess
import time
from itertools import pairwise

import psutil

from automaton.core.base import Core
from automaton.core.clock import DAY, ManualClock, utc
from automaton.core.home import Home
from automaton.core.money import Usd
from automaton.ledger import accounts
from automaton.ledger.books import Books
from automaton.mind.journal import Call, Journal, Turn
from benchmarks.cost import JOB, script_job
from tests.support.owner import wait_until

LARGE = 100_000
REPEATS = 7


def age(owner, count=LARGE):
    """Gives the agent a past of so many turns, entries in the books and memories."""
    clock = ManualClock(time.time() - 30 * DAY)
    core = Core(Home.at(owner.home), clock)
    journal, books = Journal(core.database, clock), Books(core.database, clock)
    words = JOB["fixtures"]["fixtures/out10.txt"].split()
    with core.database.transaction():
        for number in range(count):
            clock.advance(20 * DAY / count)
            wake, calls = journal.begin_wake(), [Call("c", "exec", '{"command": "ls"}')]
            turn = Turn(wake.id, utc(clock.now()), "timer", "m", "high", 9, 0, 9, Usd(1), "", calls)
            journal.add_turn(wake, turn, b"")
            journal.end_wake(wake, "replied")
            spent = f"{accounts.INFERENCE}:owner"
            books.enter(Usd(1), debit=spent, credit=accounts.ALLOWANCE, memo=f"Turn {number}")
    episodes = owner.home / "episodes.jsonl"
    with episodes.open("w") as file:
        for number in range(count):
            text = " ".join(words[number % 900 :][:15])
            print(json.dumps({"id": str(number), "text": f"{text} {number}"}), file=file)
    owner.do("memory", "import", episodes)


def status_seconds(owner):
    def once():
        start = time.perf_counter()
        assert owner.start("status").wait() == 0
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(REPEATS))


def start_seconds(owner):
    """From `run` to the first request."""

    def once():
        owner.do("say", "Hello.")
        start = time.perf_counter()
        owner.run_until_idle()
        return owner.provider.arrivals[-1] - start

    return statistics.median(once() for _ in range(REPEATS))


def living(owner):
    """Seconds per turn without a command in it, from a message to its request, and MB asleep."""
    provider = owner.provider
    process = owner.start("run", stdout=subprocess.DEVNULL)
    wait_until(lambda: owner.status["process_running"])
    owner.do("say", "Warm up.", "--wait")
    script_job(owner, lambda answer: answer)
    provider.arrivals.clear()
    owner.do("say", "Do the job.", "--wait")
    gaps = [later - earlier for earlier, later in pairwise(provider.arrivals)]
    own = [gap for gap, step in zip(gaps, JOB["steps"], strict=False) if step["tool"] != "exec"]

    def latency():
        start = time.perf_counter()
        owner.do("say", "Hello.", "--wait")
        return provider.arrivals[-1] - start

    message = statistics.median(latency() for _ in range(REPEATS))
    megabytes = psutil.Process(process.pid).memory_info().rss / 10**6
    process.terminate()
    process.wait()
    return statistics.median(own), message, megabytes
