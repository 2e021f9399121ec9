"""What a job and an idle day cost. Token counts are the same on every machine."""

import json
import os
import random
from itertools import cycle
from pathlib import Path
from unittest import mock

from automaton.core.clock import HOUR, ManualClock
from benchmarks.counting import Meter, messages_in, request_tokens
from tests.support.provider import Answer, call, say

JOB = json.loads(Path(__file__).with_name("job30.json").read_text())
FOLLOW_UP = "What did you change in the parser?"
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


def replay_job(owner, chain, *, watched):
    """Runs the 30-turn job through `automaton run` and OpenAI's Responses API. Returns the bill.

    The job is the genesis, and is waited for if it runs under the live view. The agent is on a
    network, so that its prompt names every tool.
    """
    agent, meter = JOB["agent"], Meter()
    naming = ("--name", agent["name"], "--genesis", agent["genesis_prompt"])
    owner.init(*naming, "--network", "practice", budget=agent["budget_usd"], direct=True)
    owner.set(chain__rpc_url=chain.rpc_url)
    script_job(owner, meter.billing)
    if watched:
        owner.on_a_terminal("run", "--until-idle").read_to_the_end()
    else:
        ran = owner.run_until_idle()
        assert ran.status == 0, ran.err
    return meter


def at_the_script(owner):
    """The environment in which the scripted provider stands in for OpenAI."""
    variables = {"OPENAI_BASE_URL": owner.provider.url, "OPENAI_API_KEY": "sk-none"}
    return mock.patch.dict(os.environ, variables)


def follow_up(owner, meter, *, seconds_later):
    """Asks one question. Returns the request that read it, whose bill is left in `meter`."""
    owner.clock = ManualClock(owner.clock.now() + seconds_later)
    owner.restart()
    meter.start_again()
    if seconds_later > HOUR:
        meter.expire_cache()
    asked = len(owner.provider.requests)
    owner.provider.script = [meter.billing(say("The parser now takes quoted commas."))]
    owner.do("say", FOLLOW_UP)
    owner.settle()
    return owner.provider.requests[asked]


def outputs_held(request):
    outputs = [each["content"] for each in messages_in(request) if each["role"] == "tool"]
    return sum(any(text in output for output in outputs) for text in JOB["fixtures"].values())


def request_sizes(owner, messages):
    """Tokens in each request of a chat, in which both sides write 60 to 120 words at a time."""
    words, chance, sizes = " ".join(JOB["fixtures"].values()).split(), random.Random(1), []

    def text():
        start = chance.randrange(len(words) - 120)
        return " ".join(words[start : start + chance.randint(60, 120)])

    def answer(request):
        if request.get("tools"):
            sizes.append(len(request_tokens(request)))
        return say(text())

    owner.init(budget="100").settle()
    owner.provider.otherwise = answer
    for _ in range(messages):
        owner.do("say", f"Tell me about this: {text()}")
        owner.settle()
        owner.provider.requests.clear()
    return sizes


def idle_day(owner, answers):
    """Dollars a day for thinking, uncached, over the last 20 of 30 idle days on one dear model."""
    meter, script = Meter(), cycle(answers)
    owner.provider.otherwise = lambda request: meter.billing(next(script))(request)
    owner.init(budget="100").settle()
    owner.live_days(10)
    meter.start_again()
    owner.live_days(20)
    return meter.dollars(caching=False) / 20
