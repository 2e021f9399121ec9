"""`python -m benchmarks.fleet [AGENTS]` measures agents asleep, and calculates larger fleets."""

import argparse
import math
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import psutil

from automaton.agent.heartbeat import TICK_SECONDS
from automaton.core.clock import Clock
from benchmarks.processes import footprint, wait_for_deep_sleep
from tests.support.owner import COMMAND, Owner, wait_until
from tests.support.practice import RunningNetwork
from tests.support.provider import Provider

SIZES = (1000, 100_000)
# The most that Kubernetes documents for a node.
PODS_PER_NODE = 110


@dataclass(frozen=True)
class Usage:
    """The mean of some processes."""

    resident_mb: float
    proportional_mb: float
    millicores: float


def usage(agents, supervisors, seconds):
    """An agent counts with its descendants, and a supervisor without its agent."""

    def look():
        return [
            [footprint(each.pid, descendants=group is agents, proportional=True) for each in group]
            for group in (agents, supervisors)
        ]

    before = look()
    time.sleep(seconds)
    for earlier, later in zip(before, look(), strict=True):
        spent = sum(each.seconds for each in later) - sum(each.seconds for each in earlier)
        yield Usage(
            statistics.mean(each.resident_mb for each in later),
            statistics.mean(each.proportional_mb for each in later),
            spent / len(later) / seconds * 1000,
        )


def timed(*words):
    start = time.perf_counter()
    subprocess.run([*COMMAND, *words], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def measure(count, seconds):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        provider = stack.enter_context(closing(Provider()))
        chain = stack.enter_context(closing(RunningNetwork(Clock(), instant=True)))
        supervisors = []
        for number in range(count):
            owner = stack.enter_context(closing(Owner(folder / str(number), provider, Clock())))
            owner.join(chain, "1")
            silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
            supervisor = owner.start("supervise", **silent)
            stack.callback(supervisor.wait)
            stack.callback(supervisor.terminate)
            wait_until(lambda owner=owner: owner.status["process_running"], 120)
            owner.do("say", "Hello.", "--wait")
            supervisors.append(psutil.Process(supervisor.pid))
        agents = [agent for each in supervisors for agent in each.children()]
        assert len(agents) == count
        for each in agents:
            wait_for_deep_sleep(each.pid)
        provider.requests.clear()
        agent, supervisor = usage(agents, supervisors, seconds)
        assert not provider.requests, "an agent woke"
        disk_mb = sum(file.stat().st_size for file in folder.rglob("*")) / count / 10**6
        looking, stopping = timed("fleet", "status", folder), timed("fleet", "stop", folder)
        wait_until(lambda: not any(each.is_running() for each in agents))
    row(f"Measured, {count} agents", "Figure")
    row("---", "---")
    for name, each in (("An agent asleep", agent), ("Its supervisor, in a pod", supervisor)):
        memory = f"{each.resident_mb:.0f} MB resident, {each.proportional_mb:.0f} MB proportional"
        row(name, f"{memory}, {each.millicores:.2f} millicores")
    row("A new home on disk", f"{disk_mb:.1f} MB")
    row("`fleet status`", f"{looking:.1f} s")
    row("`fleet stop`", f"{stopping:.1f} s")
    return agent, supervisor


def calculate(agent, supervisor):
    row("Calculated, all asleep", *(f"{size:,} agents" for size in SIZES))
    row(*["---"] * (len(SIZES) + 1))
    for kind, parts in (("processes", [agent]), ("pods", [agent, supervisor])):
        megabytes = sum(part.proportional_mb for part in parts)
        millicores = sum(part.millicores for part in parts)
        row(f"Memory, as {kind}", *(f"{size * megabytes / 1000:,.0f} GB" for size in SIZES))
        row(f"Cores, as {kind}", *(f"{size * millicores / 1000:,.1f}" for size in SIZES))
    nodes = (f"{math.ceil(size / PODS_PER_NODE):,}" for size in SIZES)
    row(f"Nodes, at {PODS_PER_NODE} pods each", *nodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="?", type=int, default=50)
    parser.add_argument("--ticks", type=int, default=5, help="minutes to watch them sleep")
    asked = parser.parse_args()
    measured = measure(asked.agents, asked.ticks * TICK_SECONDS)
    print()
    calculate(*measured)
