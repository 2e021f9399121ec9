"""Those whom the agent pays over x402: a seller of goods, and a gateway to a model."""

import base64
import json
from collections import Counter

from tests.simulation.chain import GATEWAY, MICROS, SELLER


def payment_in(request):
    header = request.headers.get("payment-signature")
    return header and json.loads(base64.b64decode(header))["payload"]["authorization"]


def _demand(network, payee, micros):
    offer = {"scheme": "exact", "network": network.caip2, "asset": network.usdc, "payTo": payee}
    offer |= {"amount": str(micros), "maxTimeoutSeconds": 300}
    return 402, {"x402Version": 2, "accepts": [offer]}


class Seller:
    """Asks the price that the URL ends in."""

    def __init__(self, chain, luck, facilitator):
        self._chain, self._luck, self._facilitator = chain, luck, facilitator
        self.refunds = False

    async def answer(self, _body, request):
        signed = payment_in(request)
        if signed and (await self._facilitator.settle(signed))[1]["success"]:
            failed = self._luck.strikes("seller: paid and failed")
            if self.refunds and self._luck.happens("seller: refund", 0.3):
                back = {"from": SELLER, "to": signed["from"], "value": signed["value"]}
                self._chain.submit(back, self._luck.choice([0, 10, 1000]))
            return self._luck.choice([401, 500]) if failed else 200, "goods"
        return _demand(self._chain.network, SELLER, request.url.rpartition("/")[2])


class ModelGateway:
    def __init__(self, chain, luck, facilitator):
        self._chain, self._luck, self._facilitator = chain, luck, facilitator
        self.remembers = False
        """Whether it answers a payment that it has taken before. A standard one does not."""
        self.questions = {}
        """What each payment was sent with, by nonce, oldest first."""
        self.sendings, self.replied = Counter(), set()
        self._taken = set()

    def note_sending(self, request):
        if signed := payment_in(request):
            self.questions[signed["nonce"]] = json.loads(request.body)["messages"][-1]["content"]
            self.sendings[signed["nonce"]] += 1

    def note_reply(self, request):
        if signed := payment_in(request):
            self.replied.add(signed["nonce"])

    async def answer(self, body, request):
        signed, luck = payment_in(request), self._luck
        if signed and self.remembers and signed["nonce"] in self._taken:
            luck.counts["gateway: answered again"] += 1
        elif signed and (await self._facilitator.settle(signed))[1]["success"]:
            self._taken.add(signed["nonce"])
        else:
            greedy = luck.strikes("gateway: greedy quote")
            return _demand(self._chain.network, GATEWAY, MICROS if greedy else 1000)
        await self._chain.clock.sleep(luck.choice([1, 8]))
        if luck.strikes("gateway: paid and failed"):
            return 500, {"error": {"message": "The model is down."}}
        message = {"role": "assistant", "content": "An answer."}
        return 200, {
            "id": "1",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13},
        }
