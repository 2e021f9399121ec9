"""The agent's process: the real treasury, heartbeat, shop, tools and model calls."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from automaton.core.base import Core
from automaton.core.money import ZERO, Usd
from automaton.core.origin import Origin
from automaton.heartbeat import tasks
from automaton.heartbeat.beat import Heartbeat, Task
from automaton.heartbeat.schedules import Schedules
from automaton.inference.metered import Inference
from automaton.inference.request import Request
from automaton.ledger import accounts
from automaton.owner.wallet import open_bank
from automaton.runtime.wiring import Parts
from automaton.sandbox.command import Completed
from automaton.shop.front import Front
from automaton.shop.storefront import Storefront
from automaton.shop.workshop import WorkFailedError
from automaton.tools.tool import Context
from automaton.treasury.tab import Tab
from automaton.treasury.tiers import Tier
from automaton.wallet.errors import ChainError
from tests.simulation.buyers import result_of
from tests.simulation.virtual_time import step


class _Work:
    """Stands in for the sandbox and the model of an order. The request says how the work goes."""

    def apart(self, _folder):
        return self

    async def run(self, _command, _seconds, request, service):
        return Completed(int(await self._fails(request)), result_of(request), b"", None)

    def least_cost(self, _instructions, _request):
        return Usd(100)

    async def work(self, commission, _tab):
        if await self._fails(commission.request):
            raise WorkFailedError("The model gave up.")
        return result_of(commission.request.encode()).decode()

    async def _fails(self, request):
        work = json.loads(request)
        await asyncio.sleep(work["seconds"])
        return work["fails"]


class SimulatedAgent:
    """Make it, and call it, inside its process."""

    def __init__(self, home, clock):
        self.core = core = Core(home, clock)
        self._bank = open_bank(core)
        self._bank.treasury.recover()
        self._storefront = Storefront(core, self._bank, _Work(), _Work(), None)
        beats = [
            tasks.chain(core, self._bank),
            Task("orders", lambda _: self._storefront.office.tend()),
        ]
        schedules = Schedules(core.database, clock)
        self._heartbeat = Heartbeat(core, self._bank.treasury.survival, schedules, beats)

    @cached_property
    def _parts(self):
        return Parts(self.core, self._bank)

    @cached_property
    def _inference(self):
        return Inference(self.core, self._bank)

    @cached_property
    def _application(self):
        return Front(self.core, self._storefront.intake).application(None, [])

    async def read_wallet(self):
        with suppress(ChainError):
            await self._bank.sync()

    async def tick(self):
        await self._heartbeat.tick()

    async def carry_out_approvals(self):
        await self._parts.approved.carry_out()

    async def use_tool(self, name, arguments, turn):
        facilities = vars(self._parts.facilities)
        context = Context(**facilities, origin=Origin.SELF, tab=Tab("", ZERO), wake=1, turn=turn)
        outcome = await self._parts.executor.run(context, name, json.dumps(arguments), 0)
        assert f"{name} failed" not in outcome.text, outcome.text
        with self.core.database.transaction():
            outcome.once_saved()
        return outcome.text

    async def think(self, question):
        request = replace(Request.asking("Answer.", question), question=question)
        tab = Tab(f"{accounts.INFERENCE}:self", Usd.parse("5"))
        return await self._inference.think(request, Tier.NORMAL, tab)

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
