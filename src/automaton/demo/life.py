"""The story of the demo. Only the model is made up; the rest is the production path."""

import asyncio
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from automaton.core.clock import HOUR, ManualClock
from automaton.core.home import Home
from automaton.core.money import Usd
from automaton.core.serving import listen, serving, url_of
from automaton.demo import stand_in
from automaton.owner import actions, talk, views
from automaton.owner.creation import Blueprint, create
from automaton.runtime.agent import Agent
from automaton.treasury.gate import Treasury
from automaton.treasury.tiers import Tier

_RENT = "0.50"


@dataclass(frozen=True)
class Summary(views.Report):
    model: str
    tiers: list[Tier]


async def _complete(request: Request) -> JSONResponse:
    return JSONResponse(stand_in.answer(await request.json()))


def live_a_life(narrate: Callable[[str], None]) -> Summary:
    with tempfile.TemporaryDirectory(prefix="automaton-demo-") as folder:
        return asyncio.run(_life(Home.at(Path(folder)), narrate))


async def _life(home: Home, narrate: Callable[[str], None]) -> Summary:
    clock, listener = ManualClock(time.time()), listen(0)
    blueprint = Blueprint(
        name="Ada",
        genesis="Write a small, useful program.",
        model="stand-in:openai/gpt-5.2",
        cheap_model="stand-in:openai/gpt-5-mini",
        cheapest_model="stand-in:openai/gpt-4.1-nano",
        base_url=url_of(listener),
        budget=Usd.parse("5.25"),
    )
    core = create(home, blueprint, clock)
    survival, agent = Treasury(core).survival, Agent(core)
    provider = Starlette(routes=[Route("/chat/completions", _complete, methods=["POST"])])
    async with serving(provider, listener):
        narrate(f"Ada is born with {blueprint.budget}. Her model is a stand-in, at list prices.")
        await agent.settle()
        narrate(f"She sleeps for free. To speed things up: upkeep_per_day = {_RENT}")
        actions.change_setting(core, "upkeep_per_day", _RENT)
        tier = survival.review()
        while tier is not Tier.DEAD:
            clock.advance(HOUR)
            if tier is not (tier := survival.review()) and tier is not Tier.DEAD:
                talk.say(core, "How are you?")
            await agent.settle()
        narrate("Her owner funds her.")
        actions.fund(core, Usd.parse("2"))
        await agent.settle()
    return Summary(**vars(views.report(core)), model="stand-in", tiers=survival.tiers_lived())
