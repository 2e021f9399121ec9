"""A JSON-RPC node that lags, sticks, limits its callers and leaves logs out."""

from collections import Counter, deque
from dataclasses import dataclass


@dataclass
class NodeLimits:
    blocks_per_query: int = 2000
    requests_per_second: int | None = None
    blocks_of_state: int | None = None
    """How far back `eth_call` reaches."""
    stuck_at: int | None = None
    logs: str = "true"
    """Or "empty", or "refused" with a 429."""
    receipts: bool = True


class Node:
    def __init__(self, chain, luck):
        self._chain, self._luck = chain, luck
        self.limits = NodeLimits()
        self.requests = Counter()
        self._served = deque(maxlen=100)

    async def answer(self, call, _request):
        method, params, head = call["method"], call["params"], self._chain.head()
        self.requests[method] += 1
        if self.limits.stuck_at:
            self._luck.counts["node: stuck"] += 1
            head = self.limits.stuck_at
        if self._luck.strikes("node: lagging", 0.5):
            head -= self._luck.randrange(1, 6)
        if refusal := self._refusal(method, params, head):
            status, code, message = refusal
            return status, {"error": {"code": code, "message": message}}
        return 200, {"result": self._result(method, params, head)}

    def _result(self, method, params, head):
        chain = self._chain
        if method == "eth_getBlockByNumber":
            number = _block(params[0], head)
            block = {"number": hex(number), "timestamp": hex(chain.timestamp(number))}
            return block if number <= head else None
        if method == "eth_getLogs":
            return self._logs(params[0], head)
        if method == "eth_getTransactionReceipt":
            return self._receipt(int(params[0], 16), head)
        if method == "eth_call":
            data, block = params[0]["data"], _block(params[1], head)
            if data.startswith("0x70a08231"):
                return hex(chain.balance("0x" + data[-40:], block))
            return hex(chain.used("0x" + data[-104:-64], "0x" + data[-64:], block))
        no_gas = {"eth_getBalance": "0x0", "eth_getTransactionCount": "0x0", "eth_gasPrice": "0x1"}
        return {"eth_chainId": hex(chain.network.chain_id), **no_gas}[method]

    def _logs(self, wanted, head):
        def is_wanted(log):
            pairs = zip(wanted["topics"], log["topics"], strict=False)
            return all(want is None or got in want for want, got in pairs)

        first, last = int(wanted["fromBlock"], 16), min(int(wanted["toBlock"], 16), head)
        logs = filter(is_wanted, self._chain.events(first, last))
        logs = [log for log in logs if not self._luck.strikes("node: log left out", 0.3)]
        if logs and self._luck.strikes("node: log repeated", 0.3):
            logs.append(logs[0])
        return [] if self.limits.logs == "empty" else logs

    def _receipt(self, block, head):
        logs = list(self._chain.events(block, block))
        if block > head or not logs:
            return None
        if not self.limits.receipts or self._luck.strikes("node: receipt unknown"):
            return None
        fee = {"gasUsed": "0x1", "effectiveGasPrice": "0x1"}
        return {"blockNumber": hex(block), "status": "0x1", "logs": logs, **fee}

    def _refusal(self, method, params, head):
        limits, now, served = self.limits, self._chain.clock.now(), self._served
        most, counts = limits.requests_per_second, self._luck.counts
        too_fast = most and len(served) >= most and served[-most] > now - 1
        if too_fast or (method == "eth_getLogs" and limits.logs == "refused"):
            counts["node: rate limit"] += 1
            return 429, -32016, "over rate limit"
        served.append(now)
        if method == "practice_confirmations":
            return 200, -32601, "no such method"
        if method == "eth_getLogs":
            first, last = (int(params[0][end], 16) for end in ("fromBlock", "toBlock"))
            if last - first >= limits.blocks_per_query:
                counts["node: range limit"] += 1
                return 413, -32614, f"limited to a {limits.blocks_per_query} range"
        if method == "eth_call":
            age = head - _block(params[1], head)
            if age < 0:
                return 200, -32000, "header not found"
            if limits.blocks_of_state and age > limits.blocks_of_state:
                return 200, -32000, "missing trie node"
        return None


def _block(tag, head):
    return head if tag in ("latest", "pending") else int(tag, 16)
