"""Reads the parameters of Ethereum's RPC, and writes its blocks, receipts and logs."""

import re
from collections.abc import Iterable
from typing import Any

from eth.abc import SignedTransactionAPI
from eth.constants import BLANK_ROOT_HASH, EMPTY_UNCLE_HASH
from eth_bloom.bloom import BloomFilter
from eth_typing import Address

from automaton.core.errors import InputError
from automaton.plugins.practice.evm import BASE_FEE_WEI, GAS_LIMIT, TRANSACTIONS, EvmCall
from automaton.plugins.practice.store import ChainHistory, EventLog, MinedBlock, MinedTransaction

Json = dict[str, Any]


def read_quantity(value: object) -> int:
    if isinstance(value, str) and re.fullmatch(r"0x[0-9a-fA-F]{1,64}", value):
        return int(value, 16)
    raise InputError(f"{value!r:.80} is not a hex quantity, such as 0x1f")


def read_bytes(value: object, size: int | None = None) -> bytes:
    if not isinstance(value, str) or len(value) % 2 or not re.fullmatch(r"0x[0-9a-fA-F]*", value):
        raise InputError(f"{value!r:.80} is not hex data: 0x and an even number of digits")
    if size is not None and len(value) != 2 + 2 * size:
        raise InputError(f"{value!r:.80} is not {size} bytes long")
    return bytes.fromhex(value[2:])


def read_account(value: object) -> Address:
    return Address(read_bytes(value, 20))


def read_choices(value: object, size: int) -> list[bytes]:
    """Read a filter's value or list of values. Null anywhere means any, given as no choices."""
    choices = value if isinstance(value, list) else [value]
    if len(choices) > 1000:
        raise InputError("a filter may list at most 1000 values")
    return [] if None in choices else [read_bytes(choice, size) for choice in choices]


def read_object(value: object) -> Json:
    if not isinstance(value, dict):
        raise InputError(f"{value!r:.80} is not an object")
    return {key: item for key, item in value.items() if item is not None}


def read_call(value: object) -> EvmCall:
    fields = read_object(value)
    return EvmCall(
        to=read_bytes(fields["to"], 20) if "to" in fields else b"",
        data=read_bytes(fields.get("input", fields.get("data", "0x"))),
        sender=read_bytes(fields.get("from", data(bytes(20))), 20),
        value=read_quantity(fields.get("value", "0x0")),
        gas=read_quantity(fields.get("gas", hex(GAS_LIMIT))),
    )


def data(value: bytes) -> str:
    return f"0x{value.hex()}"


def block(history: ChainHistory, shown: MinedBlock, *, in_full: bool) -> Json:
    mined = history.transactions_in(shown.number)
    listed = [transaction(history, each) if in_full else data(each.hash) for each in mined]
    return {
        "number": hex(shown.number),
        "hash": data(history.block_hash(shown.number)),
        "parentHash": data(history.block_hash(shown.number - 1) if shown.number else bytes(32)),
        "timestamp": hex(shown.timestamp),
        "stateRoot": data(history.state_root(shown.number)),
        "transactions": listed,
        "logsBloom": _bloom(history.logs(shown.number, shown.number)),
        "gasUsed": hex(sum(each.gas_used for each in mined)),
        "gasLimit": hex(GAS_LIMIT),
        "baseFeePerGas": hex(BASE_FEE_WEI),
        "size": hex(sum(len(each.raw) for each in mined)),
        # Clients expect the rest, which means nothing on a chain with one node.
        "transactionsRoot": data(BLANK_ROOT_HASH),
        "receiptsRoot": data(BLANK_ROOT_HASH),
        "sha3Uncles": data(EMPTY_UNCLE_HASH),
        "uncles": [],
        "miner": data(bytes(20)),
        "mixHash": data(bytes(32)),
        "nonce": data(bytes(8)),
        "difficulty": "0x0",
        "extraData": "0x",
    }


def transaction(history: ChainHistory, mined: MinedTransaction) -> Json:
    signed = TRANSACTIONS.decode(mined.raw)
    shown = _shared_fields(history, mined, signed) | {
        "hash": data(mined.hash),
        "chainId": hex(signed.chain_id or 0),
        "nonce": hex(signed.nonce),
        "value": hex(signed.value),
        "input": data(signed.data),
        "gas": hex(signed.gas),
        "gasPrice": hex(_gas_price(signed)),
        "r": hex(signed.r),
        "s": hex(signed.s),
    }
    if not signed.type_id:
        return shown | {"v": hex(35 + 2 * (signed.chain_id or 0) + signed.y_parity)}
    shown["v"] = shown["yParity"] = hex(signed.y_parity)
    shown["accessList"] = [
        {"address": data(address), "storageKeys": [data(key.to_bytes(32)) for key in keys]}
        for address, keys in signed.access_list
    ]
    if signed.type_id > 1:
        shown["maxFeePerGas"] = hex(signed.max_fee_per_gas)
        shown["maxPriorityFeePerGas"] = hex(signed.max_priority_fee_per_gas)
    return shown


def receipt(history: ChainHistory, mined: MinedTransaction) -> Json:
    signed, logs = TRANSACTIONS.decode(mined.raw), history.logs_of(mined)
    so_far = history.transactions_in(mined.block)[: mined.place + 1]
    return _shared_fields(history, mined, signed) | {
        "transactionHash": data(mined.hash),
        "status": hex(mined.succeeded),
        "gasUsed": hex(mined.gas_used),
        "cumulativeGasUsed": hex(sum(each.gas_used for each in so_far)),
        "effectiveGasPrice": hex(_gas_price(signed)),
        "contractAddress": data(mined.created) if mined.created else None,
        "logs": [log(history, entry) for entry in logs],
        "logsBloom": _bloom(logs),
    }


def log(history: ChainHistory, entry: EventLog) -> Json:
    return {
        "address": data(entry.address),
        "topics": [data(topic) for topic in entry.topics],
        "data": data(entry.data),
        "blockNumber": hex(entry.block.number),
        "blockHash": data(history.block_hash(entry.block.number)),
        "blockTimestamp": hex(entry.block.timestamp),
        "transactionHash": data(entry.transaction),
        "transactionIndex": hex(entry.place),
        "logIndex": hex(entry.position),
        "removed": False,
    }


def _shared_fields(
    history: ChainHistory, mined: MinedTransaction, signed: SignedTransactionAPI
) -> Json:
    return {
        "blockNumber": hex(mined.block),
        "blockHash": data(history.block_hash(mined.block)),
        "transactionIndex": hex(mined.place),
        "type": hex(signed.type_id or 0),
        "from": data(mined.sender),
        "to": data(signed.to) if signed.to else None,
    }


def _gas_price(signed: SignedTransactionAPI) -> int:
    return min(signed.max_fee_per_gas, BASE_FEE_WEI + signed.max_priority_fee_per_gas)


def _bloom(logs: Iterable[EventLog]) -> str:
    parts = [part for entry in logs for part in (entry.address, *entry.topics)]
    return data(int(BloomFilter.from_iterable(parts)).to_bytes(256))
