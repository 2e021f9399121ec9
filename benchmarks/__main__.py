"""`python -m benchmarks` prints the table in docs/benchmarks.md."""

import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from automaton.core.clock import Clock
from benchmarks import speed
from benchmarks.cost import IDLE_MODELS, idle_day, replay_job
from tests.support.owner import Owner, SharedClock
from tests.support.practice import RunningNetwork
from tests.support.provider import Provider


@contextmanager
def fresh_owner(clock=None):
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Provider()) as provider,
        closing(Owner(Path(folder, "home"), provider, clock)) as owner,
    ):
        yield owner


def row(measure, figure):
    print(f"| {measure} | {figure} |", flush=True)


with fresh_owner() as owner, closing(RunningNetwork(SharedClock(owner))) as chain:
    bill = replay_job(owner, chain)
row("First request of a new agent", f"{bill.calls[0][0]:,} tokens")
row("30-turn job, with prompt caching", f"${bill.dollars():.4f}")
row("30-turn job, no caching", f"${bill.dollars(caching=False):.3f}")
for behaviour, answers in IDLE_MODELS.items():
    with fresh_owner() as owner:
        row(f"Idle day, model {behaviour}", f"${idle_day(owner, answers):.4f}")
for size in ("new", "large"):
    with fresh_owner(Clock()) as owner, closing(RunningNetwork(Clock())) as chain:
        owner.join(chain, "1", budget="100")
        if size == "large":
            speed.age(owner)
        row(f"`status`, {size}", f"{speed.status_seconds(owner):.2f} s")
        row(f"Start to first request, {size}", f"{speed.start_seconds(owner):.2f} s")
        turn, message, megabytes = speed.living(owner)
        row(f"Runtime's own time per turn, {size}", f"{turn * 1000:.0f} ms")
        row(f"Message to the model's request, {size}", f"{message * 1000:.0f} ms")
        row(f"Memory asleep after a wake, {size}", f"{megabytes:.0f} MB")
