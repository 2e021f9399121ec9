"""What is read from a chain, and sent to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, Self, TypeVar

from automaton.core.clock import Clock
from automaton.core.fields import Address
from automaton.core.http import Http
from automaton.core.settings import Settings
from automaton.core.usd import Usd
from automaton.money.contracts import ContractCall
from automaton.money.networks import Network
from automaton.money.nodes import Nodes, quantity
from automaton.money.signing import Authorization, word

TRANSFER_TOPIC = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
AUTHORIZATION_USED_TOPIC = "0x98de503528ee59b575ef0c0a2576a82497bfc029a5685b209e9ec333479b10a5"
_BALANCE_OF = "0x70a08231"
_AUTHORIZATION_STATE = "0xe94a0102"
_NONCES_PER_QUERY = 200
T = TypeVar("T")
Use = tuple[str, str]
"""An authorization's payer and nonce, in lower case."""


@dataclass(frozen=True)
class Block:
    number: int
    timestamp: int


@dataclass(frozen=True)
class Transfer:
    """Its addresses are in lower case."""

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
        """The token writes the Transfer right after the use."""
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
    """Waits out a rate limit, except in `transfers` and `uses`, whose callers decide."""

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
        """How many blocks must follow one before it is believed. Right after any request."""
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
        """Lists those to or from `address`, without the ones that move nothing."""
        party = f"0x{word(address).hex()}"
        topics = [TRANSFER_TOPIC, None, party] if incoming else [TRANSFER_TOPIC, party]
        query = _log_query(_transfer, self._network.usdc, topics, first, last)
        found = await self.nodes.ask_once(*query)
        # A node may repeat a log.
        return [t for t in dict.fromkeys(found) if t.amount and t.sender != t.recipient]

    async def uses(
        self, authorizations: Sequence[Authorization], first: int, last: int
    ) -> dict[Use, UseLog]:
        """Finds where each was used."""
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
        """`pending` also counts the transactions that wait at the node."""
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
        """None until the transaction is in a block."""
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
