"""Times, through the command line, on a new agent and on an old one."""

import statistics
import subprocess
import time
from itertools import pairwise

from automaton.core.clock import MINUTE
from benchmarks.cost import JOB, script_job
from benchmarks.processes import seconds_asleep
from tests.support.owner import wait_until
from tests.support.provider import call, say

REPEATS = 7


def status_seconds(owner):
    def once():
        start = time.perf_counter()
        assert owner.start("status").wait() == 0
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(REPEATS))


def living(owner):
    """Seconds per turn without a command in it, and from a message to its request; then
    seconds of processor time in a minute of sleep."""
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
    asleep = seconds_asleep(process.pid, MINUTE)
    process.terminate()
    process.wait()
    return statistics.median(own), message, asleep


def cancel_seconds(owner):
    """From starting `cancel` until it has confirmed the end: of a command, and of a model call."""
    started = owner.workspace / "started"
    stubborn = call("exec", command="trap '' TERM; touch started; sleep 600")
    owner.start("run", stdout=subprocess.DEVNULL)

    def once(answer, under_way):
        started.unlink(missing_ok=True)
        owner.provider.waiting.clear()
        owner.provider.script = [answer]
        owner.do("say", "Go.")
        wait_until(under_way)
        start = time.perf_counter()
        assert "It cost" in owner.start("cancel").communicate()[0]
        return time.perf_counter() - start

    cases = [
        (stubborn, started.exists),
        (say("No end.", stalls=True), owner.provider.waiting.is_set),
    ]
    return [max(once(*case) for _ in range(REPEATS)) for case in cases]
