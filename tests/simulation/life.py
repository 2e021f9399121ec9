"""One seeded run: the world, an agent that crashes and is started again, and its owner."""

import asyncio
import shutil
import traceback

from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.money.keys import Keyring
from tests.simulation.agent import SimulatedAgent
from tests.simulation.auditor import Record
from tests.simulation.buyers import Buyers
from tests.simulation.chain import MICROS, Chain
from tests.simulation.homes import START
from tests.simulation.internet import Internet
from tests.simulation.luck import Luck
from tests.simulation.node import NodeLimits
from tests.simulation.owner import SimulatedOwner
from tests.simulation.virtual_time import Process, VirtualLoop

_TICK_SECONDS = 60


class Life:
    def __init__(self, seed, template, network, folder):
        self.home = Home.at(shutil.copytree(template, folder))
        self.luck, self.clock = Luck(seed), VirtualLoop(START)
        self.chain = Chain(self.clock, network)
        self.internet = Internet(self.chain, self.luck, latency=0.3)
        self.errors = []
        self.crashes = False
        self._process, self._agent = Process(), None
        self._process.kill()
        self._supervisor, self._kept_down = Process(), False

    async def begin(self):
        self.owner = SimulatedOwner(self.home, self.clock)
        self.me = Keyring(self.owner.core).addresses()[self.chain.network.name].lower()
        facilitator = self.internet.facilitator
        self.buyers = Buyers(self.chain, self.luck, facilitator, self.me, self._door)
        self.record = Record(self.me, self.chain, self.internet, self.buyers.errands)
        self.chain.deposit(self.me, self.luck.choice([25, 60, 200]) * MICROS)
        await asyncio.sleep(20)

    def limit_the_node(self):
        luck = self.luck
        self.internet.node.limits = NodeLimits(
            blocks_per_query=luck.choice([2000, 2000, 2000, 500, 10, 5]),
            requests_per_second=luck.choice([None, None, 5]),
            blocks_of_state=luck.choice([None, 1000]),
            logs=luck.choice(["true"] * 4 + ["empty", "refused"]),
            receipts=luck.random() < 0.8,
        )

    def start_trouble(self):
        self.limit_the_node()
        self.luck.trouble, self.crashes = self.luck.choice([0.02, 0.1, 0.25]), True

    async def round(self, *activities):
        """Lets them happen at once, beside the heartbeat, and then lets time pass."""
        luck, limits = self.luck, self.internet.node.limits
        await self.start_agent()
        stuck = luck.trouble and luck.random() < 0.12
        limits.stuck_at = (limits.stuck_at or self.chain.head()) if stuck else None
        self.internet.facilitator.refusing = luck.trouble and luck.random() < 0.12
        self._plan_crash(self._process, 0.4, 100)
        under_way = asyncio.gather(*activities)
        while not under_way.done():
            await asyncio.gather(
                self.in_agent(SimulatedAgent.tick), asyncio.wait([under_way], timeout=_TICK_SECONDS)
            )
        under_way.result()
        await asyncio.sleep(luck.choice([1, 10, 10, 100, 400, 4000, 40_000]))

    async def calm_down(self, chores=None):
        """Ends all faults, and waits until the books have caught up or have had ample time."""
        self.luck.trouble, self.crashes, self._process.steps_to_crash = 0, False, None
        self.internet.node.limits, self.internet.facilitator.refusing = NodeLimits(), False
        await self.start_agent()
        for _ in range(30):
            await asyncio.sleep(3700)
            done = await chores() if chores else True
            await asyncio.sleep(20)
            await self.in_agent(SimulatedAgent.tick)
            await asyncio.sleep(250)
            if done and self.owner.all_is_settled():
                return

    async def start_agent(self):
        if self._process.alive or self._kept_down:
            return

        async def start():
            self._agent = SimulatedAgent(self.home, self.clock)

        self._process = Process()
        self._process.on_crash = self._restart_soon
        self._agent = None
        await self._process.start(start())
        await self.in_agent(SimulatedAgent.read_wallet)

    async def stop_agent(self, while_down):
        self._kept_down = True
        self._process.kill()
        await while_down
        self._kept_down = False

    async def in_agent(self, action, *arguments):
        """Returns None if it was refused, or the agent was down or went down."""
        if not (self._process.alive and self._agent):
            return None
        return await self._outcome(self._process, action(self._agent, *arguments))

    async def as_owner(self, command):
        process = Process()
        self._plan_crash(process, 0.2, 60)
        outcome = await self._outcome(process, command)
        self.luck.counts["crash: owner's command"] += process.crashed
        process.kill()
        return outcome

    async def end(self):
        self._supervisor.kill()
        self._process.kill()
        self.owner.core.database.close()
        await asyncio.sleep(1)
        shutil.rmtree(self.home.root)

    def _restart_soon(self):
        async def restart():
            await asyncio.sleep(self.luck.choice([1, 1, 5, 30, 400]))
            await self.start_agent()

        self.luck.counts["crash: agent"] += 1
        self._supervisor.start(restart())

    def _plan_crash(self, process, probability, most_steps):
        crashes = self.crashes and self.luck.random() < probability
        process.steps_to_crash = self.luck.randrange(1, most_steps) if crashes else None

    async def _outcome(self, process, work):
        task = process.start(work)
        await asyncio.wait([task])
        error = None if task.cancelled() else task.exception()
        if not (error or task.cancelled()):
            return task.result()
        if process.alive and not isinstance(error, AutomatonError):
            self.errors.append("it raised: " + "".join(traceback.format_exception(error)[-3:]))
        return None

    async def _door(self, method, path, headers, body, patience):
        hung_up = asyncio.Event()
        serving = self.in_agent(SimulatedAgent.serve, method, path, headers, body, hung_up)
        reply = asyncio.ensure_future(serving)
        await asyncio.wait([reply], timeout=patience)
        hung_up.set()
        return reply.result() if reply.done() else None
