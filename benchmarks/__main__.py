"""`python -m benchmarks [LOCOMO_JSON]` prints the first table in docs/benchmarks.md."""

import statistics
import sys
from contextlib import closing
from pathlib import Path

from automaton.core.clock import Clock
from benchmarks import speed
from benchmarks.ageing import age
from benchmarks.cost import IDLE_MODELS, idle_day, replay_job
from benchmarks.recall import recall_by_conversation
from benchmarks.setting import fresh_owner, funded_owner, heading, row
from tests.support.owner import SharedClock
from tests.support.practice import RunningNetwork

# Each with how ours is written, its target, and the figure of Conway Automaton 0.2.1.
MEASURES = {
    "First request of a new agent": ("{:,} tokens", 2500, "13,995"),
    "30-turn job, with prompt caching": ("${:.4f}", 0.125, "$0.586"),
    "30-turn job, no caching": ("${:.3f}", 0.55, "$1.124"),
    "Idle day, model only talks": ("${:.4f}", 0.02, "$45"),
    "Idle day, model keeps sleeping an hour": ("${:.4f}", 0.02, "$0.80"),
    "Idle day, model rotates status tools": ("${:.4f}", 0.02, "$453"),
    "Message to the model's request, once warm, new and large": ("{:.0f} ms", 100, "92 to 116 s"),
    "`status`, new and large": ("{:.2f} s", 0.3, "0.95 s, 1.9 s"),
    "Start to first request, new and large": ("{:.2f} s", 1.5, "1.5 s, 3.0 s"),
    "Runtime's own time per turn, new and large": ("{:.0f} ms", 20, "14 ms, 117 ms"),
    "Memory asleep after a wake, new and large": ("{:.0f} MB", 130, "137 to 151 MB"),
    "Processor time asleep, a minute, new and large": ("{:.0f} ms", None, ""),
    "Recall@10 on LoCoMo turns": ("{:.1%}", 0.75, "0%"),
}


def costs():
    with fresh_owner() as owner, closing(RunningNetwork(SharedClock(owner))) as chain:
        bill = replay_job(owner, chain)
    yield from ([bill.calls[0][0]], [bill.dollars()], [bill.dollars(caching=False)])
    for answers in IDLE_MODELS.values():
        with fresh_owner() as owner:
            yield [idle_day(owner, answers)]


def speeds(*, large):
    with funded_owner(Clock()) as owner:
        if large:
            age(owner)
        status, start = speed.status_seconds(owner), speed.start_seconds(owner)
        turn, message, megabytes, asleep = speed.living(owner)
    return message * 1000, status, start, turn * 1000, megabytes, asleep * 1000


def figures(locomo):
    """In the order of the measures."""
    yield from costs()
    yield from zip(speeds(large=False), speeds(large=True), strict=True)
    shares = [s for each in recall_by_conversation(locomo).values() for s in each] if locomo else []
    yield [statistics.mean(shares)] if shares else []


def main(locomo):
    heading("Measure", "automaton", "Target", "Conway Automaton 0.2.1")
    for (name, (form, target, original)), ours in zip(
        MEASURES.items(), figures(locomo), strict=True
    ):
        sign = -1 if name.startswith("Recall") else 1
        missed = target and any(sign * figure > sign * target for figure in ours)
        shown = ", ".join(map(form.format, ours)) or "needs a LoCoMo file"
        aim = form.format(target) + " (missed)" * missed if target else ""
        row(name, shown, aim, original)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
