"""What is read from a chain, and sent to it, over JSON-RPC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from automaton.core.address import Address
from automaton.core.http import Http, NoReplyError, Request
from automaton.core.money import Usd
from automaton.core.text import excerpt
from automaton.wallet import erc8004
from automaton.wallet.authorization import Authorization, word
from automaton.wallet.errors import ChainError, NodeRefusedError, RevertedError
from automaton.wallet.networks import Network

TRANSFER_TOPIC = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
AUTHORIZATION_USED_TOPIC = "0x98de503528ee59b575ef0c0a2576a82497bfc029a5685b209e9ec333479b10a5"
_BALANCE_OF = "0x70a08231"
_AUTHORIZATION_STATE = "0xe94a0102"
_NONCES_PER_QUERY = 200
_TIMEOUT_SECONDS = 10
T = TypeVar("T")


@dataclass(frozen=True)
class Receipt:
    block: int
    succeeded: bool
    fee_wei: int


@dataclass(frozen=True)
class Block:
    number: int
    timestamp: int


@dataclass(frozen=True)
class Transfer:
    """Its addresses are in lower case."""

    transaction: str
    log_index: int
    sender: str
    recipient: str
    amount: Usd


class Chain:
    def __init__(self, http: Http, url: str, network: Network) -> None:
        self._http = http
        self.url = url
        self._network = network
        self._verified = False
        self.latest_timestamp = 0

    async def confirmed_block(self) -> Block:
        if not self._verified:
            chain_id = await self._ask(_number, "eth_chainId")
            if chain_id != self._network.chain_id:
                raise ChainError(
                    f"`chain.rpc_url` serves chain {chain_id}, but {self._network.name} is "
                    f"{self._network.chain_id}."
                )
            self._verified = True
        latest = await self._ask(_block, "eth_getBlockByNumber", "latest", False)
        self.latest_timestamp = latest.timestamp
        if not self._network.confirmations:
            return latest
        number = max(0, latest.number - self._network.confirmations)
        return await self._ask(_block, "eth_getBlockByNumber", hex(number), False)

    async def usdc_balance(self, address: Address, block: int) -> Usd:
        return Usd(await self._call_token(_BALANCE_OF + word(address).hex(), block))

    async def is_used(self, authorization: Authorization, block: int) -> bool:
        arguments = word(authorization.payer) + word(authorization.nonce)
        return bool(await self._call_token(_AUTHORIZATION_STATE + arguments.hex(), block))

    async def transfers(self, address: Address, first: int, last: int) -> list[Transfer]:
        """To and from `address`, without those that move nothing."""
        party = f"0x{word(address).hex()}"
        sent = await self._logs(_transfer, [TRANSFER_TOPIC, party], first, last)
        received = await self._logs(_transfer, [TRANSFER_TOPIC, None, party], first, last)
        # A node may repeat a log.
        return [t for t in dict.fromkeys(sent + received) if t.amount and t.sender != t.recipient]

    async def uses(
        self, authorizations: Sequence[Authorization], first: int, last: int
    ) -> dict[tuple[str, str], str]:
        """The transaction that used each, by lower-case payer and nonce."""
        nonces = [authorization.nonce for authorization in authorizations]
        found: dict[tuple[str, str], str] = {}
        for start in range(0, len(nonces), _NONCES_PER_QUERY):
            topics = [AUTHORIZATION_USED_TOPIC, None, nonces[start : start + _NONCES_PER_QUERY]]
            found.update(await self._logs(_use, topics, first, last))
        return found

    async def eth_balance(self, address: Address) -> int:
        return await self._ask(_number, "eth_getBalance", address, "latest")

    async def gas_price(self) -> int:
        return await self._ask(_number, "eth_gasPrice")

    async def next_nonce(self, address: Address, block: int | Literal["latest", "pending"]) -> int:
        """`pending` also counts the transactions that wait at the node."""
        when = hex(block) if isinstance(block, int) else block
        return await self._ask(_number, "eth_getTransactionCount", address, when)

    async def estimate_gas(self, call: dict[str, str]) -> int:
        return await self._ask(_number, "eth_estimateGas", call)

    async def read(self, call: erc8004.Call, block: int) -> tuple[Any, ...]:
        return await self._ask(call.function.decode, "eth_call", call.on(self._network), hex(block))

    async def identities_minted(self, owner: Address, first: int, last: int) -> list[int]:
        topics = [erc8004.REGISTERED_TOPIC, None, f"0x{word(owner).hex()}"]
        return await self._logs(_agent_id, topics, first, last, self._network.identity_registry)

    async def broadcast(self, raw_transaction: str) -> None:
        await self._ask(str, "eth_sendRawTransaction", raw_transaction)

    async def receipt(self, transaction: str) -> Receipt | None:
        """None until the transaction is in a block."""
        return await self._ask(_receipt, "eth_getTransactionReceipt", transaction)

    async def _call_token(self, data: str, block: int) -> int:
        call = {"to": self._network.usdc, "data": data}
        return await self._ask(_number, "eth_call", call, hex(block))

    async def _logs(
        self, read: Callable[[Any], T], topics: list[Any], first: int, last: int, of: str = ""
    ) -> list[T]:
        """Of the token, unless another contract is named."""
        blocks = {"fromBlock": hex(first), "toBlock": hex(last)}
        wanted = {"address": of or self._network.usdc, "topics": topics, **blocks}
        return await self._ask(
            lambda logs: [read(log) for log in logs if not log.get("removed")],
            "eth_getLogs",
            wanted,
        )

    async def _ask(self, read: Callable[[Any], T], method: str, *params: object) -> T:
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        try:
            request = Request.posting(self.url, body, timeout_seconds=_TIMEOUT_SECONDS)
            reply = await self._http.send(request)
            return read(reply.json_object()["result"])
        except NoReplyError as error:
            self._verified = False
            raise ChainError(f"The chain cannot be read. {error}") from None
        except (LookupError, TypeError, ValueError, AttributeError):
            said = excerpt(reply.text, 160)
            refusal = RevertedError if "execution reverted" in said.lower() else NodeRefusedError
            raise refusal(f"The chain's node failed {method} ({reply.status}): {said}") from None


def _number(text: str) -> int:
    return int(text, 16)


def _block(block: dict[str, str]) -> Block:
    return Block(_number(block["number"]), _number(block["timestamp"]))


def _party(topic: str) -> str:
    return f"0x{topic[-40:].lower()}"


def _transfer(log: dict[str, Any]) -> Transfer:
    _, sender, recipient = log["topics"]
    return Transfer(
        log["transactionHash"].lower(),
        _number(log["logIndex"]),
        _party(sender),
        _party(recipient),
        Usd(_number(log["data"])),
    )


def _use(log: dict[str, Any]) -> tuple[tuple[str, str], str]:
    _, payer, nonce = log["topics"]
    return (_party(payer), nonce.lower()), log["transactionHash"].lower()


def _agent_id(log: dict[str, Any]) -> int:
    return _number(log["topics"][1])


def _receipt(receipt: dict[str, str] | None) -> Receipt | None:
    if receipt is None:
        return None
    # A rollup such as Base also charges for posting the transaction to Ethereum.
    posting = _number(receipt.get("l1Fee") or "0x0")
    fee = _number(receipt["gasUsed"]) * _number(receipt["effectiveGasPrice"]) + posting
    return Receipt(_number(receipt["blockNumber"]), bool(_number(receipt["status"])), fee)
