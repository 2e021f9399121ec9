"""`python -m benchmarks.jobs [SIZE]`: jobs unlike the 30-turn one, through `automaton run`."""

import os
import random
import statistics
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

from automaton.core.clock import Clock
from benchmarks.ageing import age
from benchmarks.cost import JOB
from benchmarks.counting import Meter
from benchmarks.processes import footprint
from benchmarks.setting import fresh_owner, heading, row
from tests.support.owner import wait_until
from tests.support.provider import call, say

TEXT = "".join(JOB["fixtures"].values())
WIRES = {
    "chat completions": ("openai:gpt-5.2", None),
    "OpenAI's Responses": ("openai:gpt-5.2", "OPENAI"),
    "Anthropic's": ("anthropic:claude-sonnet-4-6", "ANTHROPIC"),
}


def long_job(owner):
    """Reads and writes 1,500 characters, in turn."""
    steps = []
    for number in range(100):
        content = TEXT[random.Random(number).randrange(len(TEXT) - 1500) :][:1500]
        steps += [call("write_file", path=f"f{number}", content=content)]
        steps += [call("read_file", path=f"f{number}")]
    return [steps[:-1]]


def huge_outputs(owner):
    (owner.workspace / "big").write_text(TEXT * (20_000_000 // len(TEXT)))
    return [[call("exec", command=f"echo {letter}; cat big") for letter in "abcdefghijklmnopqrs"]]


def short_wakes(owner):
    return [[call("remember_fact", category="log", key=n, value=f"Job {n}.")] for n in range(100)]


JOBS = [
    ("200 turns", long_job, "chat completions"),
    ("200 turns", long_job, "OpenAI's Responses"),
    ("200 turns", long_job, "Anthropic's"),
    ("20 turns that print 20 MB each", huge_outputs, "chat completions"),
    ("100 wakes of two turns", short_wakes, "chat completions"),
]


def create(owner, wire):
    model, provider = WIRES[wire]
    if provider:
        url = owner.provider.url if provider == "OPENAI" else owner.provider.origin
        os.environ.update({f"{provider}_BASE_URL": url, f"{provider}_API_KEY": "sk-none"})
    owner.init(model=model, budget="1000", direct=bool(provider))
    owner.set(pace__max_turns=250, pace__max_per_wake="100")


def live(owner, job, wire):
    """The runtime's processor time between requests, what a provider would bill, and its memory."""
    meter, marks, script = Meter(), [], []

    def answer(request):
        marks.append(footprint(runtime).seconds)
        summing_up = not request.get("tools")
        given = script.pop(0) if script and not summing_up else say("Done.")
        if wire == "chat completions":
            return meter.billing(given)(request)
        return replace(given, usage={"input_tokens": len(str(request)) // 4, "output_tokens": 50})

    runtime = owner.start("run", stdout=subprocess.DEVNULL).pid
    wait_until(lambda: owner.status["process_running"])
    owner.provider.otherwise = answer
    owner.do("say", "Warm up.", "--wait")
    marks.clear()
    meter.start_again()
    for steps in job(owner):
        script += steps
        owner.do("say", "Do the job.", "--wait")
        assert not script, owner.notices()
        owner.provider.requests.clear()
    turns = [later - earlier for earlier, later in pairwise(marks)]
    return turns, meter, footprint(runtime).resident_mb


def main(size):
    heading("Job", "Wire format", "A turn", "In the last tenth", "Memory after", "Cost, cached")
    for name, job, wire in JOBS:
        with fresh_owner(Clock()) as owner:
            create(owner, wire)
            if size:
                age(owner, size)
            turns, meter, memory = live(owner, job, wire)
        means = (statistics.mean(part) for part in (turns, turns[-len(turns) // 10 :]))
        cost = f"${meter.dollars():.2f}" if meter.calls else ""
        row(name, wire, *(f"{s * 1000:.0f} ms" for s in means), f"{memory:.0f} MB", cost)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
