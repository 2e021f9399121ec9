"""Reads a chain and sends to it over JSON-RPC. It asks each node in turn, and waits out limits."""

import asyncio
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, Self, TypeVar

from automaton.core.clock import MINUTE, Clock
from automaton.core.fields import Address
from automaton.core.http import Http, HttpRequest, HttpResponse, NoReplyError
from automaton.core.settings import Settings
from automaton.core.text import excerpt
from automaton.core.usd import Usd
from automaton.money.contracts import ContractCall
from automaton.money.networks import (
    ChainError,
    GarbledReplyError,
    Network,
    NodeRefusedError,
    RateLimitedError,
    RevertedError,
    WrongChainError,
)
from automaton.money.signing import Authorization, word

_TIMEOUT_SECONDS = 10
_LAST_IN_LINE_SECONDS = 10 * MINUTE
# Rate limits are counted by the second.
_PAUSE_SECONDS, _MOST_PAUSES = 1, 8
_RATE_LIMIT = re.compile(
    r"-32016\b|rate.?limit|too many requests|request limit|per second", re.IGNORECASE
)

TRANSFER_TOPIC = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
AUTHORIZATION_USED_TOPIC = "0x98de503528ee59b575ef0c0a2576a82497bfc029a5685b209e9ec333479b10a5"
_BALANCE_OF = "0x70a08231"
_AUTHORIZATION_STATE = "0xe94a0102"
_NONCES_PER_QUERY = 200
T = TypeVar("T")
Use = tuple[str, str]
"""An authorization's payer and nonce, in lower case."""


@dataclass
class _Node:
    url: str
    verified: bool = False
    passed_over_at: float = -math.inf


class Nodes:
    def __init__(self, http: Http, urls: Sequence[str], network: Network, clock: Clock) -> None:
        self._http = http
        self._nodes = [_Node(url) for url in urls]
        self._network = network
        self._clock = clock
        self._pausing, self._pauses = asyncio.Lock(), 0
        self.confirmations = network.confirmations

    def __len__(self) -> int:
        return len(self._nodes)

    @property
    def url(self) -> str:
        """Give the URL of the node that is asked first."""
        return self._in_order()[0].url

    def pass_over(self) -> None:
        """Put the node that is asked first at the end of the line, for a while."""
        first = self._in_order()[0]
        latest = max(node.passed_over_at for node in self._nodes)
        first.passed_over_at = max(self._clock.now(), math.nextafter(latest, math.inf))

    async def ask(self, read: Callable[[Any], T], method: str, *params: object) -> T:
        """Return the first answer that `read` takes, pausing while every node is rate-limited."""
        for _ in range(_MOST_PAUSES):
            pauses = self._pauses
            try:
                return await self.ask_once(read, method, *params)
            except RateLimitedError:
                # One pause serves all the requests that were refused together.
                async with self._pausing:
                    if self._pauses == pauses:
                        await self._clock.sleep(_PAUSE_SECONDS)
                        self._pauses += 1
        return await self.ask_once(read, method, *params)

    async def ask_once(self, read: Callable[[Any], T], method: str, *params: object) -> T:
        """Try each node once. If all fail, raise the error that the caller can best act on."""
        errors = []
        for node in self._in_order():
            try:
                await self._verify(node)
                return await self._post(node, read, method, *params)
            except RevertedError:
                raise
            except ChainError as error:
                errors.append(error)
        # A plain refusal may be of a range, which is no use waiting for.
        ranks: dict[type, int] = {
            NodeRefusedError: 0 if method == "eth_getLogs" else 2,
            RateLimitedError: 1,
        }
        raise min(errors, key=lambda error: ranks.get(type(error), 2))

    def _in_order(self) -> list[_Node]:
        forgiven = self._clock.now() - _LAST_IN_LINE_SECONDS
        return sorted(self._nodes, key=lambda node: max(node.passed_over_at, forgiven))

    async def _verify(self, node: _Node) -> None:
        if node.verified:
            return
        network = self._network
        if (chain_id := await self._post(node, quantity, "eth_chainId")) != network.chain_id:
            node.passed_over_at = self._clock.now()
            raise WrongChainError(chain_id, network)
        if network.is_local:
            try:
                self.confirmations = await self._post(node, quantity, "practice_confirmations")
            except (RateLimitedError, GarbledReplyError):
                raise
            except NodeRefusedError:
                self.confirmations = 0
        node.verified = True

    async def _post(self, node: _Node, read: Callable[[Any], T], method: str, *params: object) -> T:
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        try:
            request = HttpRequest.posting(node.url, body, timeout_seconds=_TIMEOUT_SECONDS)
            reply = await self._http.send(request)
        except NoReplyError as error:
            node.verified, node.passed_over_at = False, self._clock.now()
            raise ChainError(f"The chain cannot be read. {error}") from None
        try:
            return read(reply.json_object()["result"])
        except (LookupError, TypeError, ValueError, AttributeError):
            said = f"({reply.status}): {excerpt(reply.text, 160)}"
            raise _kind_of(reply)(f"The chain's node failed {method} {said}") from None


def quantity(text: str) -> int:
    return int(text, 16)


def _kind_of(reply: HttpResponse) -> type[NodeRefusedError]:
    error = str(reply.json_object().get("error") or "")
    if "execution reverted" in error.lower():
        return RevertedError
    if reply.status == 429 or _RATE_LIMIT.search(error):
        return RateLimitedError
    return NodeRefusedError if error or reply.status == 413 else GarbledReplyError


@dataclass(frozen=True)
class Block:
    number: int
    timestamp: int


@dataclass(frozen=True)
class Transfer:
    """Holds one Transfer log of the token. Its addresses are in lower case."""

    block: int
    transaction: str
    log_index: int
    sender: str
    recipient: str
    amount: Usd

    def looks_like(self, signed: Authorization) -> bool:
        wanted = (signed.payer.lower(), signed.payee.lower(), signed.amount)
        return (self.sender, self.recipient, self.amount) == wanted


@dataclass(frozen=True)
class UseLog:
    """Says where an authorization was used."""

    transaction: str
    log_index: int

    def caused(self, transfer: Transfer) -> bool:
        """Say whether this use made the Transfer, which the token writes right after it."""
        return (self.transaction, self.log_index + 1) == (transfer.transaction, transfer.log_index)


@dataclass(frozen=True)
class Receipt:
    block: int
    succeeded: bool
    fee_wei: int
    has_logs: bool
    """Of the token's."""
    authorized: Mapping[Use, Transfer]
    """What each authorization in the transaction moved."""


def use_of(signed: Authorization) -> Use:
    return signed.payer.lower(), signed.nonce.lower()


class Chain:
    """Reads and sends. It waits out a rate limit, except in `transfers` and `uses`."""

    def __init__(self, http: Http, urls: Sequence[str], network: Network, clock: Clock) -> None:
        self.nodes = Nodes(http, urls, network, clock)
        self._ask = self.nodes.ask
        self._network = network
        self.latest_timestamp = 0

    @classmethod
    def from_settings(cls, http: Http, settings: Settings, network: Network, clock: Clock) -> Self:
        return cls(http, settings.chain.rpc_urls or [network.rpc_url], network, clock)

    @property
    def confirmations(self) -> int:
        """Say how many blocks must follow one before it is believed. Known after any request."""
        return self.nodes.confirmations

    async def confirmed_block(self) -> Block:
        latest = await self._ask(_block, "eth_getBlockByNumber", "latest", False)
        self.latest_timestamp = latest.timestamp
        if not self.confirmations:
            return latest
        number = max(0, latest.number - self.confirmations)
        return await self._ask(_block, "eth_getBlockByNumber", hex(number), False)

    async def usdc_balance(self, address: Address, block: int | Literal["latest"]) -> Usd:
        return Usd(await self._call_token(_BALANCE_OF + word(address).hex(), block))

    async def is_used(self, authorization: Authorization, block: int) -> bool:
        arguments = word(authorization.payer) + word(authorization.nonce)
        return bool(await self._call_token(_AUTHORIZATION_STATE + arguments.hex(), block))

    async def transfers(
        self, address: Address, first: int, last: int, *, incoming: bool
    ) -> list[Transfer]:
        """List those to or from `address`, without the ones that move nothing."""
        party = f"0x{word(address).hex()}"
        topics = [TRANSFER_TOPIC, None, party] if incoming else [TRANSFER_TOPIC, party]
        query = _log_query(_transfer, self._network.usdc, topics, first, last)
        found = await self.nodes.ask_once(*query)
        # A node may repeat a log.
        return [t for t in dict.fromkeys(found) if t.amount and t.sender != t.recipient]

    async def uses(
        self, authorizations: Sequence[Authorization], first: int, last: int
    ) -> dict[Use, UseLog]:
        """Find where each was used."""
        nonces = [authorization.nonce for authorization in authorizations]
        found: dict[Use, UseLog] = {}
        for start in range(0, len(nonces), _NONCES_PER_QUERY):
            topics = [AUTHORIZATION_USED_TOPIC, None, nonces[start : start + _NONCES_PER_QUERY]]
            query = _log_query(_use, self._network.usdc, topics, first, last)
            found.update(await self.nodes.ask_once(*query))
        return found

    async def eth_balance(self, address: Address) -> int:
        return await self._ask(quantity, "eth_getBalance", address, "latest")

    async def gas_price(self) -> int:
        return await self._ask(quantity, "eth_gasPrice")

    async def next_nonce(self, address: Address, block: int | Literal["latest", "pending"]) -> int:
        """Count an address's transactions. `pending` includes those that wait at the node."""
        return await self._ask(quantity, "eth_getTransactionCount", address, _tag(block))

    async def estimate_gas(self, call: dict[str, str]) -> int:
        return await self._ask(quantity, "eth_estimateGas", call)

    async def read(self, call: ContractCall, block: int) -> tuple[Any, ...]:
        return await self._ask(call.function.decode, "eth_call", call.on(self._network), hex(block))

    async def logs(
        self,
        read: Callable[[Any], T],
        contract: str,
        topics: Sequence[object],
        first: int,
        last: int,
    ) -> list[T]:
        return await self._ask(*_log_query(read, contract, topics, first, last))

    async def broadcast(self, raw_transaction: str) -> None:
        await self._ask(str, "eth_sendRawTransaction", raw_transaction)

    async def receipt(self, transaction: str) -> Receipt | None:
        """Fetch a transaction's receipt. None until it is in a block."""
        return await self._ask(self._receipt, "eth_getTransactionReceipt", transaction)

    def _receipt(self, receipt: dict[str, Any] | None) -> Receipt | None:
        if receipt is None:
            return None
        # A rollup such as Base also charges for posting the transaction to Ethereum.
        posting = quantity(receipt.get("l1Fee") or "0x0")
        fee = quantity(receipt["gasUsed"]) * quantity(receipt["effectiveGasPrice"]) + posting
        # Any contract can write such logs. The token writes the Transfer right after the use.
        token = self._network.usdc.lower()
        logs = [log for log in receipt["logs"] if log["address"].lower() == token]
        authorized = {
            _use(used)[0]: _transfer(moved)
            for used, moved in pairwise(logs)
            if used["topics"][:1] + moved["topics"][:1]
            == [AUTHORIZATION_USED_TOPIC, TRANSFER_TOPIC]
        }
        succeeded = bool(quantity(receipt["status"]))
        return Receipt(quantity(receipt["blockNumber"]), succeeded, fee, bool(logs), authorized)

    async def _call_token(self, data: str, block: int | str) -> int:
        call = {"to": self._network.usdc, "data": data}
        return await self._ask(quantity, "eth_call", call, _tag(block))


def _log_query(
    read: Callable[[Any], T], contract: str, topics: Sequence[object], first: int, last: int
) -> tuple[Callable[[Any], list[T]], str, object]:
    wanted = {"address": contract, "topics": topics, "fromBlock": hex(first), "toBlock": hex(last)}
    return lambda logs: [read(log) for log in logs if not log.get("removed")], "eth_getLogs", wanted


def _tag(block: int | str) -> str:
    return hex(block) if isinstance(block, int) else block


def _block(block: dict[str, str]) -> Block:
    return Block(quantity(block["number"]), quantity(block["timestamp"]))


def _party(topic: str) -> str:
    return f"0x{topic[-40:].lower()}"


def _transfer(log: dict[str, Any]) -> Transfer:
    _, sender, recipient = log["topics"]
    return Transfer(
        quantity(log["blockNumber"]),
        log["transactionHash"].lower(),
        quantity(log["logIndex"]),
        _party(sender),
        _party(recipient),
        Usd(quantity(log["data"])),
    )


def _use(log: dict[str, Any]) -> tuple[Use, UseLog]:
    _, payer, nonce = log["topics"]
    where = UseLog(log["transactionHash"].lower(), quantity(log["logIndex"]))
    return (_party(payer), nonce.lower()), where
