"""Plays and shows the demo. All but the model and the customers is the production path.

A real model's bill is real although the agent's money is not, so it goes through the gate of a
second home, whose whole allowance is the cap.
"""

import asyncio
import json
import logging
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from automaton.agent import talk
from automaton.commands.live_view import line_style, logging_to
from automaton.commands.money import report_lines
from automaton.commands.output import STYLES
from automaton.core.clock import DAY, HOUR, ManualClock
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.core.serving import free_port, listen, serving, url_of
from automaton.core.text import excerpt, printable
from automaton.core.usd import ZERO, Usd
from automaton.features.shop.public import Location, Services, service_url
from automaton.models.messages import (
    ModelMessage,
    ModelResponse,
    ToolCall,
    ToolResult,
    UserMessage,
    UserText,
)
from automaton.models.metered import Inference
from automaton.models.request import InferenceRequest
from automaton.money import x402
from automaton.money.bank import open_bank
from automaton.money.funds import Tier
from automaton.money.gate import Gate
from automaton.money.limits import Budget, Cause
from automaton.plugins.practice.answers import completion
from automaton.plugins.practice.market.buyers import Buyer
from automaton.plugins.practice.market.catalogue import BY_NAME
from automaton.plugins.practice.market.paying import HttpCheckout
from automaton.plugins.practice.network import PracticeNetwork
from automaton.runtime import admin, views
from automaton.runtime.creation import Blueprint, create, unmet_needs
from automaton.runtime.scheduler import Scheduler

_PROGRAM = """\
# The three most frequent words of standard input.
tr -cs '[:alpha:]' '\\n' | tr '[:upper:]' '[:lower:]' | sort | uniq -c | sort -k1,1nr -k2 |
  head -3 | tr -cd '[:alpha:]\\n'
"""
_EXAMPLE = "to be or not to be"
_SERVICE = {
    "name": "top-words",
    "description": "The three most frequent words of a text.",
    "price_usd": "0.20",
    "command": "sh top-words.sh",
    "example": _EXAMPLE,
}
Step = tuple[str, dict[str, Any]]
"""What it says, and the tools that it calls with their arguments."""

_BIRTH: list[Step] = [
    (
        "I am a stand-in for a model: a script. I will write a word counter.",
        {"write_file": {"path": "top-words.sh", "content": _PROGRAM}},
    ),
    ("Does it work?", {"exec": {"command": f"echo {_EXAMPLE} | sh top-words.sh"}}),
    ("It does. On sale it goes.", {"publish_service": _SERVICE}),
    ("The shop needs no thinking, and sleep is free.", {"sleep": {}}),
]
_REVIVAL: list[Step] = [("I am back, and the shop never closed. Thank you.", {})]
_BY_TIER: dict[str, list[Step]] = {
    "high": [("Business is good.", {})],
    "normal": [("No buyer for a while, but I have enough for now.", {})],
    "low_compute": [
        ("Perhaps I am too dear.", {"reprice_service": {"name": "top-words", "price_usd": "0.10"}}),
        ("Money is short. I think on a cheaper model, and have halved my price.", {}),
    ],
    "critical": [
        ("Time to call for help.", {"distress_signal": {"message": "No customers, no money."}}),
        ("I am nearly broke, on the cheapest model.", {}),
    ],
}

log = logging.getLogger(__name__)

_ENDOWMENT, _RESCUE = Usd.parse("5.60"), Usd.parse("3")
_GENESIS = (
    "Earn your keep. Write one small shell service that gives the three most frequent words of a "
    "text, try it, publish it for about $0.20, then sleep."
)
_BARS = "▁▂▃▄▅▆▇█"
_SECONDS_PER_LINE = 0.55
_CUSTOMERS = ("a poet", "a lawyer")
_GENEROUS = Usd.parse("1")


async def scripted_answer(request: dict[str, Any]) -> dict[str, Any]:
    """Stand in for the model, with the next step of the script that fits the briefing."""
    messages = request["messages"]
    latest = max(n for n, message in enumerate(messages) if message["role"] == "user")
    briefing = messages[latest]["content"]
    if "# You are born" in briefing:
        script = _BIRTH
    elif "revived you" in briefing:
        script = _REVIVAL
    else:
        script = _BY_TIER[briefing.rpartition("tier ")[2].rstrip("]")]
    done = sum(message["role"] == "assistant" for message in messages[latest:])
    words, tools = script[done] if done < len(script) else ("That did not go to plan.", {})
    calls = [(f"call_{len(messages)}", name, json.dumps(given)) for name, given in tools.items()]
    return completion(request, words, calls)


class RealModel:
    """Answers with a real model until that fails or reaches the cap, and then with the script."""

    def __init__(self, home: Home, name: str, cap: Usd, narrate: Callable[[str], None]) -> None:
        core = create(home, Blueprint("Meter", "Pays the real bill.", name, cap, name, name))
        if needs := unmet_needs(core):
            raise AutomatonError(
                f"The demo needs {name} to have a list price, and its key in the environment. "
                + needs[0].partition(":")[0]
            )
        self._inference = Inference(core, open_bank(core))
        self._narrate = narrate
        self._replaced = False
        self.budget = Budget(Cause.OWNER.account, cap)

    async def answer(self, chat: dict[str, Any]) -> dict[str, Any]:
        if not self._replaced:
            try:
                reply = await self._inference.think(_request(chat), Tier.CRITICAL, self.budget)
            except AutomatonError as error:
                self._narrate(f"From here on the stand-in answers. {error}")
                self._replaced = True
            else:
                said = reply.response
                calls = [(c.call_id, c.name, c.arguments) for c in said.tool_calls]
                return completion(chat, said.text or None, calls)
        return await scripted_answer(chat)


def _request(chat: dict[str, Any]) -> InferenceRequest:
    instructions, *messages = chat["messages"]
    tools = [tool["function"] for tool in chat["tools"]]
    return InferenceRequest.of(instructions["content"], tools, _converted(messages))


def _converted(messages: list[dict[str, Any]]) -> list[ModelMessage]:
    converted: list[ModelMessage] = []
    names: dict[str, str] = {}
    for message in messages:
        text = message.get("content") or ""
        if message["role"] == "assistant":
            calls = [
                ToolCall(call["function"]["name"], call["function"]["arguments"], call["id"])
                for call in message.get("tool_calls", [])
            ]
            names |= {call.call_id: call.name for call in calls}
            converted.append(ModelResponse.of(text, calls))
        elif call_id := message.get("tool_call_id"):
            converted.append(UserMessage([ToolResult(names[call_id], text, call_id)]))
        else:
            converted.append(UserMessage([UserText(text)]))
    return converted


@dataclass(frozen=True)
class DemoSummary(views.Report):
    model: str
    real_cost: Usd
    tiers: list[Tier]
    balances: list[Usd]
    """At even steps from birth to the end."""


def live_a_life(narrate: Callable[[str], None], model: str | None, cap: Usd) -> DemoSummary:
    with tempfile.TemporaryDirectory(prefix="automaton-demo-") as folder:
        real = RealModel(Home.at(Path(folder, "meter")), model, cap, narrate) if model else None
        life = _Life(Home.at(Path(folder, "ada")), narrate, real)
        asyncio.run(life.live())
        return life.summary(model or "stand-in", real.budget.spent if real else ZERO)


class _Life:
    def __init__(self, home: Home, narrate: Callable[[str], None], real: RealModel | None) -> None:
        self._clock = ManualClock(time.time())
        self._born_at = self._clock.now()
        self._narrate = narrate
        self._network = PracticeNetwork(
            self._clock, answer=real.answer if real else scripted_answer
        )
        self._listener = listen(0)
        self._customers = [Buyer(name, 0, BY_NAME["top-words"], _GENEROUS) for name in _CUSTOMERS]
        self._checkout = HttpCheckout(self._network, self._clock)
        # The names set the gateway's prices, whoever answers.
        rich, poor, poorest = (
            f"demo:openai/{name}" for name in ("gpt-5.2", "gpt-5.6-luna", "gpt-6-luna")
        )
        gateway = f"{url_of(self._listener)}/v1"
        blueprint = Blueprint(
            "Ada", _GENESIS, rich, ZERO, poor, poorest, gateway, network="practice"
        )
        self._core = create(home, blueprint, self._clock)
        self._gate = Gate(self._core)
        self._agent = Scheduler(self._core)

    async def live(self) -> None:
        async with serving(self._network.app, self._listener):
            await self._birth()
            async with self._agent.open_for_business():
                await self._prosperity()
                await self._decline()
                await self._rescue()

    def summary(self, model: str, real_cost: Usd) -> DemoSummary:
        funds, age = self._gate.funds, self._clock.now() - self._born_at
        return DemoSummary(
            **vars(views.report(self._core)),
            model=model,
            real_cost=real_cost,
            # Its first tier was that of an empty wallet, before it was born.
            tiers=self._gate.survival.tiers_lived()[1:],
            balances=[funds.balance(self._born_at + age * step / 59) for step in range(60)],
        )

    async def _birth(self) -> None:
        self._say(
            f"Ada is born with {_ENDOWMENT} of play money, and pays for each thought over x402."
        )
        url = url_of(self._listener)
        for key, value in {
            "models.payment": "x402",
            "chain.rpc_url": f"{url}/rpc",
            "chain.facilitator_url": f"{url}/facilitator",
            "sandbox.network": "none",
            "shop.port": str(free_port()),
            "upkeep_per_day": "0.40",
        }.items():
            log.info("  setting %s = %s", key, value)
            admin.change_setting(self._core, key, value)
        await self._fund(_ENDOWMENT)

    async def _prosperity(self) -> None:
        for news in ("Customers come. Serving them costs her no thought.", "They come back."):
            await self._pass(DAY)
            self._say(news)
            for customer in self._customers * 2:
                await self._serve(customer)

    async def _decline(self) -> None:
        self._say("The customers stop coming. The rent does not.")
        tier = self._gate.funds.tier()
        while tier is not Tier.DEAD:
            # Faster while she is rich, so that a model that set a high price does not drag it out.
            await self._pass(DAY / 2 if self._gate.funds.balance() > _RESCUE else 2 * HOUR)
            if tier is not (tier := self._gate.funds.tier()) and tier is not Tier.DEAD:
                self._say('Her owner asks: "How are you?"')
                talk.say(self._core, "How are you?")
                await self._agent.run_until_idle()

    async def _rescue(self) -> None:
        await self._pass(2 * DAY)
        self._say(f"Her owner sends {_RESCUE} to her wallet.")
        await self._fund(_RESCUE)
        await self._pass(DAY)
        self._say("A customer returns.")
        await self._serve(self._customers[0])

    async def _serve(self, customer: Buyer) -> None:
        """Send one of the market's buyers, who has the address and reads the offer there."""
        for service in Services(self._core.database).on_sale()[:1]:
            url = service_url(Location(self._core).url, service.name)
            offer = x402.demand_in(await self._checkout.offer_at(url))
            _, got = await customer.order(offer | {"resource": url}, self._checkout.buy)
            outcome = f"pays {got.paid} for" if got.reply.ok else "does not get"
            said = excerpt(got.reply.text, 50)
            log.info("  %s %s %s → %s", customer.name, outcome, service.name, said)
            await self._agent.run_until_idle()

    async def _fund(self, amount: Usd) -> None:
        self._network.faucet(str(views.funding(self._core).address), amount)
        await self._agent.run_until_idle()

    async def _pass(self, seconds: float) -> None:
        self._clock.advance(seconds)
        await self._agent.run_until_idle()

    def _say(self, text: str) -> None:
        day = int((self._clock.now() - self._born_at) // DAY) + 1
        self._narrate(f"Day {day}. {text}")


def tell_the_story(model: str | None, cap: Usd, console: Console | None = None) -> None:
    screen = console or Console()

    def line(text: str, style: str) -> None:
        screen.print(Text(printable(text), style))
        if screen.is_terminal and not screen.record:
            time.sleep(_SECONDS_PER_LINE)

    class Lines(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if not record.name.endswith("wakes"):
                line(record.getMessage(), line_style(record))

    who = model or "a stand-in script, not a model"
    line(f"A whole life on a fast clock. Her mind is {who}; her customers are made up.", "italic")
    logging.getLogger("automaton").setLevel(logging.INFO)
    with logging_to(Lines()):
        summary = live_a_life(lambda text: line(f"\n{text}", "bold"), model, cap)
    screen.print(Text("\nProfit and loss", "bold"), _chart(summary), _table(summary), sep="\n")


def _chart(summary: DemoSummary) -> Text:
    top, chart = max(summary.balances).micros, Text()
    for balance in summary.balances:
        height = max(balance.micros, 0) * (len(_BARS) - 1) // top
        chart.append(_BARS[height], STYLES[Tier.of(balance)])
    return chart


def _table(summary: DemoSummary) -> Table:
    table = Table.grid(padding=(0, 2))
    real = [("Real cost", summary.real_cost or None)]
    for label, value in [("Tiers", " → ".join(summary.tiers)), *report_lines(summary), *real]:
        if value is not None:
            table.add_row(Text(label), Text(printable(str(value))))
    return table
