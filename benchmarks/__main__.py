"""`python -m benchmarks [LOCOMO_JSON]` prints the table "Cost and speed" of docs/benchmarks.md."""

import statistics
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from automaton.core.clock import DAY, Clock
from benchmarks import cost, speed
from benchmarks.ageing import age
from benchmarks.cost import IDLE_MODELS, idle_day
from benchmarks.recall import recall_by_conversation
from benchmarks.setting import fresh_owner, funded_owner, heading, row
from tests.support.owner import SharedClock
from tests.support.practice import RunningNetwork

# Each with how ours is written, its target, and the figure of Conway Automaton 0.2.1.
MEASURES = {
    "30-turn job, someone waiting, no caching": ("${:.3f}", 0.55, "$1.124"),
    "A follow-up a day later": ("${:.4f}", 0.015, ""),
    "Largest request among messages 51 to 100, and 951 to 1,000": ("{:,} tokens", None, ""),
    "Idle day, model only talks": ("${:.4f}", 0.02, "$45"),
    "Idle day, model keeps sleeping an hour": ("${:.4f}", 0.02, "$0.80"),
    "Idle day, model rotates status tools": ("${:.4f}", 0.02, "$453"),
    "Message to the model's request, once warm, new and large": ("{:.0f} ms", 100, "92 to 116 s"),
    "`status`, new and large": ("{:.2f} s", 0.3, "0.95 s, 1.9 s"),
    "Runtime's own time per turn, new and large": ("{:.0f} ms", 20, "14 ms, 117 ms"),
    "Processor time asleep, a minute, new and large": ("{:.0f} ms", None, ""),
    "`cancel` of a command, and of a model call": ("{:.2f} s", 2, ""),
    "Recall@10 on LoCoMo turns": ("{:.1%}", 0.75, "0%"),
}


@contextmanager
def after_the_job(*, watched):
    with (
        fresh_owner() as owner,
        closing(RunningNetwork(SharedClock(owner), instant=True)) as chain,
        cost.at_the_script(owner),
    ):
        yield owner, cost.replay_job(owner, chain, watched=watched)


def costs():
    with after_the_job(watched=True) as (_, bill):
        yield [bill.dollars(caching=False)]
    with after_the_job(watched=False) as (owner, bill):
        cost.follow_up(owner, bill, seconds_later=DAY)
        yield [bill.dollars()]
    with fresh_owner() as owner:
        sizes = cost.request_sizes(owner, 1000)
        yield [max(sizes[50:100]), max(sizes[950:])]
    for answers in IDLE_MODELS.values():
        with fresh_owner() as owner:
            yield [idle_day(owner, answers)]


def speeds(*, large):
    with funded_owner(Clock()) as owner:
        if large:
            age(owner)
        status = speed.status_seconds(owner)
        turn, message, asleep = speed.living(owner)
    return message * 1000, status, turn * 1000, asleep * 1000


def figures(locomo):
    """In the order of the measures."""
    yield from costs()
    yield from zip(speeds(large=False), speeds(large=True), strict=True)
    with funded_owner(Clock()) as owner:
        yield speed.cancel_seconds(owner)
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
