"""Serves Ethereum's JSON-RPC over the chain. No method signs, mints or moves the clock."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from automaton.core.clock import Clock
from automaton.core.errors import InputError
from automaton.plugins.practice import wire
from automaton.plugins.practice.chain import PracticeChain
from automaton.plugins.practice.evm import (
    BASE_FEE_WEI,
    TIP_WEI,
    EvmRevertedError,
    TransactionRefusedError,
)
from automaton.plugins.practice.http import parse_json
from automaton.plugins.practice.store import MOST_TOPICS, MinedBlock
from automaton.plugins.practice.wire import Json, read_account, read_bytes

_PARSE_ERROR, _BAD_REQUEST, _NO_METHOD, _BAD_PARAMS = -32700, -32600, -32601, -32602
_REFUSED, _REVERTED = -32000, 3
_OVER_RATE, _RANGE_TOO_WIDE = -32016, -32614
_HTTP_STATUS = {_BAD_REQUEST: 400, _RANGE_TOO_WIDE: 413, _OVER_RATE: 429}
_LARGEST_BATCH = 1000
_HEAD_TAGS = (None, "latest", "pending", "safe", "finalized")


class _RangeTooWideError(TransactionRefusedError):
    pass


@dataclass
class NodeConditions:
    """Holds a node's limits and faults, which may change while it runs. By default it has none."""

    log_range: int | None = None
    """The most blocks in one `eth_getLogs`."""
    requests_per_second: int | None = None
    logs_per_second: int | None = None
    """With 0, every log query is refused."""
    refuses_logs_beyond_head: bool = False
    empty_logs: bool = False
    """Whether every log query finds nothing."""
    lag_blocks: int = 0
    stuck_at: int | None = None
    """The last block that it ever learns of."""
    requests: Counter[str] = field(default_factory=Counter)
    """By method, with those that it refused."""
    _second: int = 0
    _served: Counter[str] = field(default_factory=Counter)

    @classmethod
    def like_base(cls) -> "NodeConditions":
        """Give the limits reported of mainnet.base.org."""
        return cls(2000, requests_per_second=25, logs_per_second=5, refuses_logs_beyond_head=True)

    def head(self, true_head: int) -> int:
        known = max(0, true_head - self.lag_blocks)
        return known if self.stuck_at is None else min(known, self.stuck_at)

    def admit(self, method: str, now: float) -> bool:
        """Count a request, and say whether this second's rates have room for it."""
        self.requests[method] += 1
        if int(now) != self._second:
            self._second = int(now)
            self.reset_rates()
        rates = [(self._served.total(), self.requests_per_second)]
        if method == "eth_getLogs":
            rates.append((self._served[method], self.logs_per_second))
        if any(most is not None and served >= most for served, most in rates):
            return False
        self._served[method] += 1
        return True

    def reset_rates(self) -> None:
        self._served = Counter()


class Rpc:
    def __init__(self, chain: PracticeChain, clock: Clock, conditions: NodeConditions) -> None:
        self._clock = clock
        self._conditions = conditions
        self._chain = chain
        self._history = chain.history
        methods: dict[str, Callable[..., object]] = {
            "web3_clientVersion": lambda: "automaton-practice",
            "net_version": lambda: str(chain.network.chain_id),
            "eth_chainId": lambda: hex(chain.network.chain_id),
            "eth_syncing": lambda: False,
            "eth_accounts": lambda: (),
            "eth_gasPrice": lambda: hex(BASE_FEE_WEI + TIP_WEI),
            "eth_maxPriorityFeePerGas": lambda: hex(TIP_WEI),
            "eth_blockNumber": lambda: hex(self._head()),
            "eth_getBlockByNumber": self._block_by_number,
            "eth_getBlockByHash": self._block_by_hash,
            "eth_getBalance": self._balance,
            "eth_getCode": self._code,
            "eth_getTransactionCount": self._nonce,
            "eth_call": self._call,
            "eth_estimateGas": self._estimate_gas,
            "eth_getLogs": self._logs,
            "eth_sendRawTransaction": lambda raw: wire.data(chain.submit(read_bytes(raw)).hash),
            "eth_getTransactionByHash": self._transaction,
            "eth_getTransactionReceipt": self._receipt,
            "practice_confirmations": lambda: hex(chain.confirmations),
        }
        self._methods = {name: (run, inspect.signature(run)) for name, run in methods.items()}

    def respond(self, body: bytes) -> tuple[int, object]:
        """Give an HTTP status and a reply, which is None if only notifications came."""
        try:
            asked = parse_json(body)
        except InputError as error:
            return 400, _error(None, _PARSE_ERROR, str(error))
        if not isinstance(asked, list):
            reply = self._answer(asked)
            return _HTTP_STATUS.get((reply or {}).get("error", {}).get("code"), 200), reply
        if not 0 < len(asked) <= _LARGEST_BATCH:
            return 400, _error(None, _BAD_REQUEST, f"a batch holds 1 to {_LARGEST_BATCH} requests")
        return 200, [reply for request in asked if (reply := self._answer(request))] or None

    def _answer(self, request: Json) -> Json | None:
        if not _is_request(request):
            return _error(None, _BAD_REQUEST, "a request is an object with a method and an id")
        reply = self._run(request.get("id"), request["method"], request.get("params"))
        return reply if "id" in request else None

    def _run(self, id_: object, name: str, params: object) -> Json:
        if name not in self._methods:
            return _error(id_, _NO_METHOD, f"the method {name:.80} does not exist")
        if not self._conditions.admit(name, self._clock.now()):
            return _error(id_, _OVER_RATE, "over rate limit")
        method, signature = self._methods[name]
        params = [] if params is None else params
        if not isinstance(params, list):
            return _error(id_, _BAD_PARAMS, "params must be a list")
        try:
            signature.bind(*params)
        except TypeError as error:
            return _error(id_, _BAD_PARAMS, str(error))
        try:
            return {"jsonrpc": "2.0", "id": id_, "result": method(*params)}
        except InputError as error:
            return _error(id_, _BAD_PARAMS, str(error))
        except EvmRevertedError as error:
            return _error(id_, _REVERTED, str(error), data=wire.data(error.output))
        except _RangeTooWideError as error:
            return _error(id_, _RANGE_TOO_WIDE, str(error))
        except TransactionRefusedError as error:
            return _error(id_, _REFUSED, str(error))

    def _head(self) -> int:
        return self._conditions.head(self._chain.head().number)

    def _numbered(self, number: int) -> MinedBlock | None:
        return self._history.block(number) if number <= self._head() else None

    def _hashed(self, wanted: object) -> MinedBlock | None:
        head, block = self._head(), self._history.block_with_hash(read_bytes(wanted, 32))
        return block if block and block.number <= head else None

    def _number(self, tag: object) -> int:
        if tag in _HEAD_TAGS:
            return self._head()
        # Capped to fit SQLite's integers. No such block exists either way.
        return 0 if tag == "earliest" else min(wire.read_quantity(tag), 2**62)

    def _existing(self, tag: object) -> MinedBlock:
        if tag == "pending":
            return self._chain.next_block()
        if isinstance(tag, dict) and "blockHash" in tag:
            block = self._hashed(tag["blockHash"])
        else:
            number = self._number(tag.get("blockNumber") if isinstance(tag, dict) else tag)
            block = self._numbered(number)
        if block is None:
            raise TransactionRefusedError("header not found")
        return block

    def _block_by_number(self, tag: object, in_full: object = False) -> Json | None:
        block = self._numbered(self._number(tag))
        return wire.block(self._history, block, in_full=bool(in_full)) if block else None

    def _block_by_hash(self, wanted: object, in_full: object = False) -> Json | None:
        block = self._hashed(wanted)
        return wire.block(self._history, block, in_full=bool(in_full)) if block else None

    def _balance(self, address: object, tag: object = None) -> str:
        return hex(self._chain.state(self._existing(tag)).get_balance(read_account(address)))

    def _code(self, address: object, tag: object = None) -> str:
        return wire.data(self._chain.state(self._existing(tag)).get_code(read_account(address)))

    def _nonce(self, address: object, tag: object = None) -> str:
        return hex(self._chain.state(self._existing(tag)).get_nonce(read_account(address)))

    def _call(self, call: object, tag: object = None) -> str:
        return wire.data(self._chain.call(wire.read_call(call), self._existing(tag)))

    def _estimate_gas(self, call: object, tag: object = None) -> str:
        return hex(self._chain.estimate_gas(wire.read_call(call), self._existing(tag)))

    def _transaction(self, wanted: object) -> Json | None:
        mined = self._history.transaction(read_bytes(wanted, 32))
        if mined is None:
            return None
        waiting = dict.fromkeys(("blockNumber", "blockHash", "transactionIndex"))
        shown = wire.transaction(self._history, mined)
        return shown if mined.block <= self._head() else shown | waiting

    def _receipt(self, wanted: object) -> Json | None:
        mined = self._history.transaction(read_bytes(wanted, 32))
        return wire.receipt(self._history, mined) if mined and mined.block <= self._head() else None

    def _logs(self, criteria: object) -> list[Json]:
        fields = wire.read_object(criteria)
        if "blockHash" in fields:
            first = last = self._existing(fields).number
        else:
            first, last = self._number(fields.get("fromBlock")), self._number(fields.get("toBlock"))
        if first > last:
            raise InputError("invalid block range: fromBlock is after toBlock")
        head, widest = self._head(), self._conditions.log_range
        if widest is not None and last - first >= widest:
            raise _RangeTooWideError(f"eth_getLogs is limited to a {widest:,} range")
        if last > head and self._conditions.refuses_logs_beyond_head:
            raise InputError("block range extends beyond current head block")
        topics = fields.get("topics", [])
        if not isinstance(topics, list) or len(topics) > MOST_TOPICS:
            raise InputError(f"topics must be a list of at most {MOST_TOPICS}")
        addresses = wire.read_choices(fields.get("address"), 20)
        choices = [wire.read_choices(topic, 32) for topic in topics]
        if self._conditions.empty_logs:
            return []
        found = self._history.logs(first, min(last, head), addresses, choices)
        return [wire.log(self._history, entry) for entry in found]


def _is_request(value: object) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("method"), str)
        and isinstance(value.get("id"), str | int | None)
    )


def _error(id_: object, code: int, message: str, **more: str) -> Json:
    return {"jsonrpc": "2.0", "id": id_, "error": {"code": code, "message": message, **more}}
