"""Calls an agent's model layer as its loop does, to see what no command shows."""

import asyncio
from decimal import Decimal

import pytest

from automaton.core.base import Core
from automaton.core.home import Home
from automaton.core.usd import Usd
from automaton.models.messages import ToolResult, UserMessage, UserText
from automaton.models.metered import Inference
from automaton.models.request import InferenceRequest
from automaton.money.bank import open_bank
from automaton.money.funds import Tier
from automaton.money.limits import Budget, Cause

WIRES = ("chat", "responses", "anthropic")
every_wire = pytest.mark.parametrize("wire", WIRES)
_PARAMETERS = {"command": {"type": "string"}, "timeout": {"type": "integer"}}
_SCHEMA = {"type": "object", "properties": _PARAMETERS}
_TOOLS = [{"name": "exec", "description": "Run a command.", "parameters": _SCHEMA}]


def request(text="Go.", *, history=(), tokens=1000, cache_key=None):
    addition = text if isinstance(text, UserMessage) else UserMessage([UserText(text)])
    return InferenceRequest(
        *("Be useful.", [*history, addition], _TOOLS, 2 * tokens, tokens),
        *(cache_key, bool(history), isinstance(text, str)),
    )


def with_results(asked, reply):
    calls = reply.response.tool_calls
    results = UserMessage([ToolResult(c.name, "ok", c.call_id) for c in calls])
    return request(results, history=[*asked.messages, reply.response])


def usage(read, written, **more):
    counts = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return counts | more


def thinking_entries(owner):
    return [entry for entry in owner.json("ledger") if "inference" in entry["debit"]]


def costs(owner):
    return [entry["amount"] for entry in thinking_entries(owner)]


def point_at(provider, monkeypatch, name):
    """Make the scripted provider stand in for the named provider's own API."""
    url = provider.origin if name == "anthropic" else provider.url
    monkeypatch.setenv(f"{name.upper()}_BASE_URL", url)
    monkeypatch.setenv(f"{name.upper()}_API_KEY", "sk-test")


class Caller:
    def __init__(self, owner):
        self.owner = owner
        self.core = Core(Home.at(owner.home), owner.clock)
        self.inference = Inference(self.core, open_bank(self.core))
        self.hurried = True
        self.budget = Budget(Cause.OWNER.account, Usd.parse("1"), hurried=lambda: self.hurried)
        self.texts = []
        self.run = owner._loop.run_until_complete

    def thinking(self, asked=None, tier=Tier.NORMAL):
        return self.inference.think(asked or request(), tier, self.budget, self.texts.append)

    def think(self, *answers, asked=None, tier=Tier.NORMAL):
        self.owner.provider.script += answers
        return self.run(self.thinking(asked, tier))

    def begin(self, *answers):
        """Start a call, which goes on during `until` and `run`."""
        self.owner.provider.script += answers
        return self.owner._loop.create_task(self.thinking())

    def until(self, condition):
        async def poll():
            async with asyncio.timeout(30):
                while not condition():
                    await asyncio.sleep(0.005)

        self.run(poll())

    def assert_books_match_the_tab(self):
        assert sum(map(Decimal, costs(self.owner))) == Decimal(self.budget.spent.decimal)
        assert self.owner.status["held"] == "0.000000"


@pytest.fixture
def caller_on(owner, provider, monkeypatch):
    """Creates an agent that speaks a wire format, with settings as for `owner.set`."""

    def create(wire="chat", *, model=None, budget="5", **settings):
        usual = "anthropic:claude-sonnet-4-6" if wire == "anthropic" else "openai:gpt-5.2"
        model = model or usual
        if wire != "chat":
            point_at(provider, monkeypatch, model.partition(":")[0])
        owner.init(model=model, budget=budget, direct=wire != "chat").set(**settings)
        return Caller(owner)

    return create
