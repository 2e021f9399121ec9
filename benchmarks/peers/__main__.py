"""Measures automaton beside release 0.2.0, nanobot and pi, and prints one table."""

import argparse
import os
import statistics
import sys
import time
from collections import defaultdict
from contextlib import ExitStack

from benchmarks import cost
from benchmarks.counting import Meter, messages_in
from benchmarks.peers import installing
from benchmarks.peers.others import Nanobot, Pi
from benchmarks.peers.ours import WIRES, Release, Today
from benchmarks.setting import heading, row

RUNTIMES = {"automaton": Today, "0.2.0": Release, "nanobot": Nanobot, "pi": Pi}
# Each with how it is written, and the target for today's automaton.
MEASURES = {
    "first": ("First request", "{:,} tokens", 1700),
    "waited": ("The job, someone waiting", "${:.4f}", 0.118),
    "alone": ("The job, nobody waiting", "${:.4f}", 0.059),
    "held": ("Command outputs that a follow-up holds, of 11", "{}", 11),
    "start": ("Start to first request", "{:.2f} s", None),
    "ratio": ("The same, against 0.2.0", "{:.2f}", 0.72),
    "asleep": ("Memory asleep", "{:.1f} MB", 60),
    "sale": ("Then, after a sale", "{:.1f} MB", 60),
    "slash": ("Then, after `/status`", "{:.1f} MB", 60),
    "calls": ("Model calls for those two", "{}", 0),
    "message": ("Then, a message to its request", "{:.2f} s", 1.25),
}


def job(kinds, options):
    for kind in kinds:
        with kind() as runtime:
            bill = replay(runtime, watched=True)
            yield "first", kind, bill.calls[0][0]
            yield "waited", kind, bill.dollars()
            runtime.provider.forget()
            runtime.run(*runtime.asking(cost.FOLLOW_UP))
            yield "held", kind, cost.outputs_held(runtime.provider.requests[0])
        with kind() as runtime:
            yield "alone", kind, replay(runtime, watched=False).dollars()


def replay(runtime, *, watched):
    """Returns the bill. A job whose tools failed would look cheap, so that is an error."""
    meter, requests = Meter(), runtime.provider.requests
    cost.script_job(runtime, lambda answer: meter.billing(runtime.in_own_words(answer)))
    runtime.run(*runtime.job_command(), watched=watched)
    assert len(requests) == len(cost.JOB["steps"]), f"{runtime.title}: {len(requests)} requests"
    files = dict(cost.JOB["fixtures"])
    for step, following in zip(cost.JOB["steps"], requests[1:], strict=False):
        given = step["args"]
        if step["tool"] == "write_file":
            files[given["path"]] = given["content"]
        elif step["tool"] in ("exec", "read_file"):
            lines = files[given.get("path") or given["command"].removeprefix("cat ")].splitlines()
            result = [each for each in messages_in(following) if each["role"] == "tool"][-1]
            assert all(line.strip() in result["content"] for line in lines), (runtime.title, result)
    return meter


def new(opened, options, kind, *wire):
    runtime = opened.enter_context(kind(*wire))
    if options.large and kind is Today:
        runtime.grow_old()
    return runtime


def start(kinds, options):
    """The runtimes take turns, so that a change in the machine's load falls on all."""
    with ExitStack() as opened:
        runtimes = [new(opened, options, kind) for kind in kinds]
        # The first round fills the caches of the disk and of compiled code.
        _, *rounds = [[r.start_seconds() for r in runtimes] for _ in range(1 + options.starts)]
    medians = dict(zip(kinds, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    for kind, seconds in medians.items():
        yield "start", kind, seconds
        if Release in medians:
            yield "ratio", kind, seconds / medians[Release]


def memory(kinds, options):
    """The sleeps overlap, and each runtime is weighed when its own has lasted long enough."""
    with ExitStack() as opened:
        due = {}
        for kind in kinds:
            for wire in [(wire,) for wire in WIRES] if kind is Today else [()]:
                runtime = new(opened, options, kind, *wire)
                runtime.fall_asleep()
                due[runtime] = time.monotonic() + options.sleep
        for runtime, moment in due.items():
            time.sleep(max(0, moment - time.monotonic()))
            yield "asleep", type(runtime), runtime.megabytes()
        for agent in (runtime for runtime in due if isinstance(runtime, Today)):
            earlier = len(agent.provider.requests)
            agent.sell()
            yield "sale", Today, agent.megabytes()
            agent.show_status()
            yield "slash", Today, agent.megabytes()
            yield "calls", Today, len(agent.provider.requests) - earlier
            yield "message", Today, agent.message_seconds()
            agent.stop()


PARTS = {"job": job, "start": start, "memory": memory}


def show(figures, kinds):
    heading("Measure", *(kind.title for kind in kinds), "Target")
    for key, (name, form, target) in MEASURES.items():
        if by_kind := figures.get(key):
            aim = "" if target is None else form.format(target)
            if aim and by_kind[Today]:
                met = (
                    min(by_kind[Today]) >= target
                    if key == "held"
                    else max(by_kind[Today]) <= target
                )
                aim += ", met" if met else ", **missed**"
            row(name, *(", ".join(map(form.format, by_kind[kind])) for kind in kinds), aim)
    if figures["sale"]:
        print(f"\nThree figures in a cell are for these wire formats: {', '.join(WIRES)}.")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=RUNTIMES, default=RUNTIMES)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sleep", type=float, default=120, help="seconds before the weighing")
    parser.add_argument("--starts", type=int, default=5, help="timed starts of each runtime")
    parser.add_argument("--large", action="store_true", help="start and weigh an old automaton")
    options = parser.parse_args()
    if options.starts < 1:
        parser.error("--starts must be at least 1")
    kinds = [kind for name, kind in RUNTIMES.items() if name in options.only]
    for kind in kinds:
        installing.install(kind.installed, kind.fill, anew=kind is Today)
    installing.enter_namespace()
    figures, loads = defaultdict(lambda: defaultdict(list)), [os.getloadavg()[0]]
    for part in options.part:
        print(f"Measuring: {part}", file=sys.stderr)
        for key, kind, figure in PARTS[part](kinds, options):
            figures[key][kind].append(figure)
        loads.append(os.getloadavg()[0])
    show(figures, kinds)
    print(f"Load before, and after each part: {', '.join(f'{load:.1f}' for load in loads)}.")


if __name__ == "__main__":
    main()
