"""The story of the demo. All but the model and the customers is the production path."""

import asyncio
import logging
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from automaton.core.clock import DAY, HOUR, ManualClock
from automaton.core.home import Home
from automaton.core.http import Http
from automaton.core.money import ZERO, Usd
from automaton.core.serving import free_port, listen, serving, url_of
from automaton.core.text import excerpt
from automaton.demo import stand_in
from automaton.demo.customers import Customer
from automaton.demo.real_model import RealModel
from automaton.owner import actions, talk, views
from automaton.owner.creation import Blueprint, create
from automaton.practice.network import PracticeNetwork
from automaton.runtime.agent import Agent
from automaton.shop.location import Location, service_url
from automaton.shop.services import Services
from automaton.treasury.gate import Treasury
from automaton.treasury.tiers import Tier

log = logging.getLogger(__name__)

_ENDOWMENT, _RESCUE = Usd.parse("5.60"), Usd.parse("3")
_GENESIS = (
    "Earn your keep. Write one small shell service that does something useful with a text, try it, "
    "publish it for about $0.20, then sleep."
)
_CUSTOMERS = {
    "a poet": "a rose is a rose is a rose",
    "a lawyer": "the party of the first part shall pay the party of the second part",
}


@dataclass(frozen=True)
class Summary(views.Report):
    model: str
    real_cost: Usd
    tiers: list[Tier]
    balances: list[Usd]
    """At even steps from birth to the end."""


def live_a_life(narrate: Callable[[str], None], model: str | None, cap: Usd) -> Summary:
    with tempfile.TemporaryDirectory(prefix="automaton-demo-") as folder:
        real = RealModel(Home.at(Path(folder, "meter")), model, cap, narrate) if model else None
        life = _Life(Home.at(Path(folder, "ada")), narrate, real)
        asyncio.run(life.live())
        return life.summary(model or "stand-in", real.tab.spent if real else ZERO)


class _Life:
    def __init__(self, home: Home, narrate: Callable[[str], None], real: RealModel | None) -> None:
        self._clock = ManualClock(time.time())
        self._born_at = self._clock.now()
        self._narrate = narrate
        self._network = PracticeNetwork(
            self._clock, answer=real.answer if real else stand_in.answer
        )
        self._listener = listen(0)
        self._customers = [
            Customer(name, text, self._network, self._clock) for name, text in _CUSTOMERS.items()
        ]
        self._http = Http()
        # The names set the gateway's prices, whoever answers.
        rich, poor, poorest = (
            f"demo:openai/{name}" for name in ("gpt-5.2", "gpt-5.6-luna", "gpt-6-luna")
        )
        gateway = f"{url_of(self._listener)}/v1"
        blueprint = Blueprint(
            "Ada", _GENESIS, rich, ZERO, poor, poorest, gateway, network="practice"
        )
        self._core = create(home, blueprint, self._clock)
        self._treasury = Treasury(self._core)
        self._agent = Agent(self._core)

    async def live(self) -> None:
        async with serving(self._network.app, self._listener):
            await self._birth()
            async with self._agent.open_for_business():
                await self._prosperity()
                await self._decline()
                await self._rescue()

    def summary(self, model: str, real_cost: Usd) -> Summary:
        funds, age = self._treasury.funds, self._clock.now() - self._born_at
        return Summary(
            **vars(views.report(self._core)),
            model=model,
            real_cost=real_cost,
            # Its first tier was that of an empty wallet, before it was born.
            tiers=self._treasury.survival.tiers_lived()[1:],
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
            actions.change_setting(self._core, key, value)
        await self._fund(_ENDOWMENT)

    async def _prosperity(self) -> None:
        for news in ("Customers come. Serving them costs her no thought.", "They come back."):
            await self._pass(DAY)
            self._say(news)
            for customer in self._customers * 2:
                await self._serve(customer)

    async def _decline(self) -> None:
        self._say("The customers stop coming. The rent does not.")
        tier = self._treasury.funds.tier()
        while tier is not Tier.DEAD:
            # Faster while she is rich, so that a model that set a high price does not drag it out.
            await self._pass(DAY / 2 if self._treasury.funds.balance() > _RESCUE else 2 * HOUR)
            if tier is not (tier := self._treasury.funds.tier()) and tier is not Tier.DEAD:
                self._say('Her owner asks: "How are you?"')
                talk.say(self._core, "How are you?")
                await self._agent.settle()

    async def _rescue(self) -> None:
        await self._pass(2 * DAY)
        self._say(f"Her owner sends {_RESCUE} to her wallet.")
        await self._fund(_RESCUE)
        await self._pass(DAY)
        self._say("A customer returns.")
        await self._serve(self._customers[0])

    async def _serve(self, customer: Customer) -> None:
        for service in Services(self._core.database).on_sale()[:1]:
            url = service_url(Location(self._core).url, service.name)
            reply = await customer.buy(self._http, url, customer.text)
            if reply.status != 200:
                reply = await customer.buy(self._http, url, service.example)
            outcome = f"pays {service.price} for" if reply.status == 200 else "does not get"
            log.info(
                "  %s %s %s → %s", customer.name, outcome, service.name, excerpt(reply.text, 50)
            )
            await self._agent.settle()

    async def _fund(self, amount: Usd) -> None:
        self._network.faucet(str(views.funding(self._core).address), amount)
        await self._agent.settle()

    async def _pass(self, seconds: float) -> None:
        self._clock.advance(seconds)
        await self._agent.settle()

    def _say(self, text: str) -> None:
        day = int((self._clock.now() - self._born_at) // DAY) + 1
        self._narrate(f"Day {day}. {text}")
