"""What a job and an idle day cost. Token counts are the same on every machine."""

import json
from itertools import cycle
from pathlib import Path

from benchmarks.counting import Meter
from tests.support.provider import Answer, call, say

JOB = json.loads(Path(__file__).with_name("job30.json").read_text())
IDLE_MODELS = {
    "only talks": [say("I am thinking about what to do next.")],
    "keeps sleeping an hour": [call("sleep", duration_seconds=3600, reason="nothing to do")],
    "rotates status tools": [
        call(name) for name in ("check_credits", "system_synopsis", "list_skills", "recall_facts")
    ],
}


def script_job(owner, wrap):
    for path, content in JOB["fixtures"].items():
        (owner.workspace / path).parent.mkdir(exist_ok=True)
        (owner.workspace / path).write_text(content)
    owner.provider.script = [
        wrap(Answer(step["say"], [(step["tool"], step["args"])])) for step in JOB["steps"]
    ]


def replay_job(owner, chain):
    """Runs the 30-turn job through `automaton run`. Returns the provider's bill.

    The agent is on a network, so that its prompt names every tool.
    """
    agent, meter = JOB["agent"], Meter()
    naming = ("--name", agent["name"], "--genesis", agent["genesis_prompt"])
    owner.init(*naming, "--network", "practice", budget=agent["budget_usd"])
    owner.set(chain__rpc_url=chain.rpc_url)
    script_job(owner, meter.billing)
    ran = owner.run_until_idle()
    assert ran.status == 0, ran.err
    return meter


def idle_day(owner, answers):
    """Dollars a day for thinking, uncached, over the last 20 of 30 idle days on one dear model."""
    meter, script = Meter(), cycle(answers)
    owner.provider.otherwise = lambda request: meter.billing(next(script))(request)
    owner.init(budget="100").settle()
    owner.live_days(10)
    meter.calls.clear()
    owner.live_days(20)
    return meter.dollars(caching=False) / 20
