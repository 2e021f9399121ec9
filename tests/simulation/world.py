"""A chain, a facilitator and a seller that misbehave by a seed. Shares no code with the product."""

import asyncio
import base64
import json
from collections import Counter, deque
from dataclasses import dataclass

from automaton.core.http import NoReplyError, Response

TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
USED = "0x98de503528ee59b575ef0c0a2576a82497bfc029a5685b209e9ec333479b10a5"
SELLER, FAUCET = "0x" + "5" * 40, "0x" + "7" * 40
BLOCK_SECONDS = 2


@dataclass(frozen=True)
class Movement:
    block: int
    sender: str
    recipient: str
    micros: int
    nonce: str | None


@dataclass
class NodeLimits:
    blocks_per_query: int = 2000
    requests_per_second: int | None = None
    blocks_of_state: int | None = None
    """How far back `eth_call` reaches."""
    stuck_at: int | None = None
    logs: str = "true"
    """Or "empty", or "refused" with a 429."""


class Chain:
    """Everything in one block shares one transaction, as when a facilitator batches."""

    def __init__(self, clock, network):
        self.clock, self.network = clock, network
        self.start = int(clock.now()) - 100
        self.movements = []
        self._pending = []

    def timestamp(self, block):
        return self.start + block * BLOCK_SECONDS

    def head(self):
        head = int(self.clock.now() - self.start) // BLOCK_SECONDS
        self._pending.sort(key=lambda pair: pair[0])
        while self._pending and self._pending[0][0] <= head:
            self._execute(*self._pending.pop(0))
        return head

    def submit(self, authorization, delay=0):
        self._pending.append((self.head() + 1 + delay // BLOCK_SECONDS, authorization))

    def deposit(self, recipient, micros):
        self.submit({"from": FAUCET, "to": recipient, "value": micros})

    def balance(self, address, block):
        return sum(
            m.micros * ((m.recipient == address) - (m.sender == address))
            for m in self.movements
            if m.block <= block
        )

    def used(self, nonce, block):
        return any(m.nonce == nonce and m.block <= block for m in self.movements)

    def events(self, first, last):
        for index, m in enumerate(self.movements):
            if not first <= m.block <= last:
                continue
            sender, recipient = (f"0x{int(party, 16):064x}" for party in (m.sender, m.recipient))
            place = {"blockNumber": hex(m.block), "transactionHash": f"0x{m.block:064x}"}
            place |= {"address": self.network.usdc, "data": hex(m.micros)}
            if m.nonce:
                yield {"topics": [USED, sender, m.nonce], "logIndex": hex(2 * index), **place}
            yield {"topics": [TRANSFER, sender, recipient], "logIndex": hex(2 * index + 1), **place}

    def logs(self, wanted):
        def is_wanted(log):
            pairs = zip(wanted["topics"], log["topics"], strict=False)
            return all(want is None or got in want for want, got in pairs)

        first, last = int(wanted["fromBlock"], 16), int(wanted["toBlock"], 16)
        return list(filter(is_wanted, self.events(first, last)))

    def receipt(self, transaction):
        block = int(transaction, 16)
        if not (logs := list(self.events(block, block))):
            return None
        fee = {"gasUsed": "0x1", "effectiveGasPrice": "0x1"}
        return {"blockNumber": hex(block), "status": "0x1", "logs": logs, **fee}

    def _execute(self, block, signed):
        sender, micros, nonce = signed["from"].lower(), int(signed["value"]), signed.get("nonce")
        if nonce:
            timely = int(signed["validAfter"]) < self.timestamp(block) < int(signed["validBefore"])
            if not timely or self.used(nonce, block) or self.balance(sender, block) < micros:
                return
        self.movements.append(Movement(block, sender, signed["to"].lower(), micros, nonce))


class Internet:
    """Stands in for the product's HTTP client."""

    def __init__(self, chain, chance, step):
        self.chain, self.chance, self._step = chain, chance, step
        self.trouble = 0.0
        self.outages = {}
        self.limits = NodeLimits()
        self.requests = Counter()
        """To the node, by method."""
        self._served = deque(maxlen=100)

    def _happens(self, weight=1.0):
        return self.chance.random() < self.trouble * weight

    async def send(self, request, guard=None):
        host = request.url.split("/")[2].split(".")[0]
        weight = 0.1 if host == "node" else 1
        await self._travel()
        if self._happens(0.03):
            self.outages[host] = self.chain.clock.now() + self.chance.choice([5, 100, 2000])
        down = self.trouble and self.chain.clock.now() < self.outages.get(host, 0)
        if down or self._happens(weight):
            raise NoReplyError("The request was lost.")
        answer = getattr(self, f"_{host}")
        if self._happens(weight):
            answer(request)  # Duplicated on the way.
        reply = answer(request)
        await self._travel()
        if self._happens(weight):
            raise NoReplyError("The reply was lost.")
        return Response(502, b"<html>") if self._happens(weight / 2) else reply

    async def _travel(self):
        self._step()
        if self._happens(0.05):
            self.chain.clock.advance(self.chance.choice([3, 40, 400]))
        for _ in range(self.chance.randrange(3)):
            await asyncio.sleep(0)

    def _node(self, request):
        chain, call = self.chain, json.loads(request.body)
        method, params, head = call["method"], call["params"], chain.head()
        self.requests[method] += 1
        head = self.limits.stuck_at or head
        if refusal := self._refusal(method, params, head):
            return refusal
        if method == "eth_chainId":
            result = hex(chain.network.chain_id)
        elif method == "eth_getBlockByNumber":
            latest = head - self._happens() * self.chance.randrange(5)
            number = latest if params[0] == "latest" else int(params[0], 16)
            result = {"number": hex(number), "timestamp": hex(chain.timestamp(number))}
        elif method == "eth_getLogs":
            result = [log for log in chain.logs(params[0]) if not self._happens(0.3)]
            result += result[:1] * self._happens(0.3)
            result *= self.limits.logs != "empty"
        elif method == "eth_getTransactionReceipt":
            known = int(params[0], 16) <= head and not self._happens()
            result = chain.receipt(params[0]) if known else None
        elif method == "eth_call":
            data, block = params[0]["data"], head if params[1] == "latest" else int(params[1], 16)
            is_balance = data.startswith("0x70a08231")
            value = chain.balance("0x" + data[-40:], block) if is_balance else 0
            result = hex(value if is_balance else chain.used("0x" + data[-64:], block))
        else:
            no_gas = {"eth_getBalance": "0x0", "eth_getTransactionCount": "0x0"}
            result = {"eth_gasPrice": "0x1", **no_gas}[method]
        return _json(200, {"result": result})

    def _refusal(self, method, params, head):
        limits, now, served = self.limits, self.chain.clock.now(), self._served
        most = limits.requests_per_second
        too_fast = most and len(served) >= most and served[-most] > now - 1
        if too_fast or (method == "eth_getLogs" and limits.logs == "refused"):
            return _error(429, -32016, "over rate limit")
        served.append(now)
        if method == "practice_confirmations":
            return _error(200, -32601, "no such method")
        if method == "eth_getLogs":
            first, last = (int(params[0][end], 16) for end in ("fromBlock", "toBlock"))
            if last - first >= limits.blocks_per_query:
                return _error(413, -32614, f"limited to a {limits.blocks_per_query} range")
        pruned = method == "eth_call" and params[1] != "latest" and limits.blocks_of_state
        if pruned and int(params[1], 16) < head - limits.blocks_of_state:
            return _error(200, -32000, "missing trie node")
        return None

    def _settle(self, signed):
        """Perhaps late, perhaps never, and says so truly or not."""
        submitted = not self._happens()
        if submitted:
            late = self._happens(1.5)
            self.chain.submit(signed, self.chance.choice([20, 200, 298, 700]) if late else 0)
            self.chain.clock.advance(BLOCK_SECONDS)
        return submitted != self._happens()

    def _facilitator(self, request):
        signed = json.loads(request.body)["paymentPayload"]["payload"]["authorization"]
        # The right one, unless the payment is late.
        transaction = f"0x{self.chain.head() + 1:064x}"
        return _json(200, {"success": self._settle(signed), "transaction": transaction})

    def _shop(self, request):
        if header := request.headers.get("payment-signature"):
            signed = json.loads(base64.b64decode(header))["payload"]["authorization"]
            if not self.chain.used(signed["nonce"], self.chain.head()) and self._settle(signed):
                return Response(
                    self.chance.choice([401, 500]) if self._happens() else 200, b"goods"
                )
        offer = {
            "scheme": "exact",
            "network": self.chain.network.caip2,
            "asset": self.chain.network.usdc,
            "payTo": SELLER,
            "amount": request.url.rpartition("/")[2],
            "maxTimeoutSeconds": 300,
        }
        return _json(402, {"x402Version": 2, "accepts": [offer]})


def _error(status, code, message):
    return _json(status, {"error": {"code": code, "message": message}})


def _json(status, value):
    return Response(status, json.dumps(value).encode())
