"""The agent's process: the real treasury, heartbeat, shop, tools and model calls."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from automaton.agent import heartbeat
from automaton.agent.heartbeat import Heartbeat, Task
from automaton.agent.tool import Context
from automaton.core.base import Core
from automaton.core.schedules import Schedules
from automaton.core.text import Origin
from automaton.core.usd import ZERO, Usd
from automaton.features.shop.fulfilment import WorkFailedError
from automaton.features.shop.order_agent import FirstCall
from automaton.features.shop.routes import ShopRoutes
from automaton.features.shop.server import ShopServer
from automaton.models.metered import Inference
from automaton.models.request import InferenceRequest
from automaton.money import accounts
from automaton.money.bank import open_bank
from automaton.money.funds import Tier
from automaton.money.limits import Budget
from automaton.money.networks import ChainError
from automaton.runtime.app import App
from automaton.sandbox.confinement import Completed
from tests.simulation.buyers import result_of
from tests.simulation.virtual_time import step


class _Work:
    """Stands in for the sandbox and the model of an order. The request says how the work goes."""

    def apart(self, _folder, **_):
        return self

    async def pipe(self, _command, _seconds, source, sink, service, when):
        await when
        request = b"".join(source)
        sink(result_of(request))
        return Completed(int(await self._fails(request)), b"", b"", None)

    def first_call(self, _service, _request):
        return FirstCall(Usd(100), Usd(100))

    async def work(self, model_order, _budget):
        if await self._fails(model_order.request):
            raise WorkFailedError("The model gave up.")
        return result_of(model_order.request.encode()).decode()

    async def _fails(self, request):
        work = json.loads(request)
        await asyncio.sleep(work["seconds"])
        return work["fails"]


class SimulatedAgent:
    """Make it, and call it, inside its process."""

    def __init__(self, home, clock):
        self.core = core = Core(home, clock)
        self._bank = open_bank(core)
        self._bank.gate.recover()
        self._shop_server = ShopServer(core, self._bank, _Work(), _Work(), None, list)
        beats = [
            heartbeat.chain(core, self._bank),
            Task("orders", lambda _: self._shop_server.worker.poll()),
        ]
        schedules = Schedules(core)
        self._heartbeat = Heartbeat(core, self._bank.gate.survival, schedules, beats)

    @cached_property
    def _parts(self):
        return App(self.core, self._bank)

    @cached_property
    def _inference(self):
        return Inference(self.core, self._bank)

    @cached_property
    def _application(self):
        return ShopRoutes(self.core, self._shop_server.intake).application(None, [])

    async def read_wallet(self):
        with suppress(ChainError):
            await self._bank.sync()

    async def tick(self):
        await self._heartbeat.tick()

    async def carry_out_approvals(self):
        await self._parts.approved.carry_out()

    async def use_tool(self, name, arguments, turn):
        resources = vars(self._parts.resources)
        context = Context(
            **resources, origin=Origin.SELF, budget=Budget("", ZERO), wake=1, turn=turn
        )
        outcome = await self._parts.executor.run(context, name, json.dumps(arguments), 0)
        assert f"{name} failed" not in outcome.text, outcome.text
        with self.core.database.transaction():
            outcome.once_saved()
        return outcome.text

    async def think(self, question):
        request = replace(InferenceRequest.asking("Answer.", question), question=question)
        budget = Budget(f"{accounts.INFERENCE}:self", Usd.parse("5"))
        return await self._inference.think(request, Tier.NORMAL, budget)

    async def serve(self, method, path, headers, body, hung_up):
        """Answers one request to the shop with a status and a body."""
        unread, sent = [{"type": "http.request", "body": body}], []

        async def receive():
            if unread:
                return unread.pop()
            await hung_up.wait()
            return {"type": "http.disconnect"}

        async def send(message):
            step()
            sent.append(message)

        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        scope = {"type": "http", "method": method, "path": path, "headers": pairs}
        await self._application(scope | {"query_string": b""}, receive, send)
        return sent[0]["status"], sent[1]["body"]
