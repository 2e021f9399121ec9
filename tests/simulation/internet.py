"""Stands in for the product's HTTP client: it loses, delays and duplicates what it carries."""

import json

from automaton.core.http import HttpResponse, NoReplyError
from tests.simulation.facilitator import Facilitator, key_of
from tests.simulation.node import Node
from tests.simulation.vendors import ModelGateway, Seller
from tests.simulation.virtual_time import step


class Internet:
    def __init__(self, chain, luck, latency=0):
        self._clock, self._luck, self._latency = chain.clock, luck, latency
        self.node, self.facilitator = Node(chain, luck), Facilitator(chain, luck)
        self.seller = Seller(chain, luck, self.facilitator)
        self.gateway = ModelGateway(chain, luck, self.facilitator)
        self.settling_since = {}
        """When the agent first set out to have each payment settled."""
        self._outages = {}

    async def send(self, request, guard=None):
        host, luck = request.url.split("/")[2].removesuffix(".test"), self._luck
        server, body = getattr(self, host), json.loads(request.body or "null")
        weight = 0.1 if server is self.node else 0.6
        step()
        if request.url.endswith("/settle"):
            payment = key_of(body["paymentPayload"]["payload"]["authorization"])
            self.settling_since.setdefault(payment, self._clock.now())
        if server is self.gateway:
            server.note_sending(request)
        if luck.strikes("network: outage", 0.02):
            self._outages[host] = self._clock.now() + luck.choice([5, 100, 2000])
        down = luck.trouble and self._clock.now() < self._outages.get(host, 0)
        if down or luck.strikes("network: request lost", weight):
            await self._give_up(request)
        if luck.strikes("network: request duplicated", weight):
            await server.answer(body, request)
        status, value = await server.answer(body, request)
        if self._latency:
            await self._clock.sleep(luck.random() * self._latency)
        if luck.strikes("machine: suspended", 0.03):
            self._clock.advance(luck.choice([3, 40, 400]))
        step()
        if luck.strikes("network: reply lost", weight):
            await self._give_up(request)
        if server is self.gateway:
            server.note_reply(request)
        if luck.strikes("network: reply garbled", weight / 2):
            return HttpResponse(502, b"<html>")
        return HttpResponse(
            status, json.dumps(value).encode(), {"content-type": "application/json"}
        )

    async def _give_up(self, request):
        await self._clock.sleep(self._luck.choice([0.1, min(request.timeout_seconds, 30)]))
        raise NoReplyError("No reply came.")
