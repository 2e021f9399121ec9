"""The x402 SDK's view of the chain: direct calls, with no RPC in between."""

from typing import Any

from eth_abi.abi import decode
from eth_typing import ABIFunction
from eth_utils.abi import get_abi_input_types, get_abi_output_types
from x402.mechanisms.evm.constants import BALANCE_OF_ABI, MULTICALL3_ADDRESS
from x402.mechanisms.evm.types import TransactionReceipt
from x402.mechanisms.evm.verify import verify_typed_data_strict

from automaton.core.address import parse_address
from automaton.practice import usdc, wire
from automaton.practice.chain import Chain
from automaton.practice.evm import Call, RefusedError


class ChainSigner:
    """Implements the SDK's `FacilitatorEvmSigner`."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    def get_addresses(self) -> list[str]:
        return [parse_address(wire.data(self._chain.operator))]

    def get_chain_id(self) -> int:
        return self._chain.network.chain_id

    def get_code(self, address: str) -> bytes:
        return self._chain.state(self._chain.next_block()).get_code(wire.read_account(address))

    def get_balance(self, address: str, token_address: str) -> int:
        return int(self.read_contract(token_address, BALANCE_OF_ABI, "balanceOf", address))

    def verify_typed_data(self, *arguments: Any, **named: Any) -> bool:
        return verify_typed_data_strict(self, *arguments, **named)

    def read_contract(self, address: str, abi: list[Any], function_name: str, *args: Any) -> Any:
        # The SDK finds out why a payment fails through Multicall3, which this chain lacks.
        if (address, function_name) == (MULTICALL3_ADDRESS, "tryAggregate"):
            return [self._attempt(target, data) for target, data in args[1]]
        function = _function(abi, function_name)
        output = self._call(address, _calldata(function, args))
        values = decode(get_abi_output_types(function), output)
        return values[0] if len(values) == 1 else values

    def write_contract(
        self,
        address: str,
        abi: list[Any],
        function_name: str,
        *args: Any,
        data_suffix: str | None = None,
    ) -> str:
        suffix = bytes.fromhex((data_suffix or "").removeprefix("0x"))
        data = _calldata(_function(abi, function_name), args)
        return self.send_transaction(address, data + suffix)

    def send_transaction(self, to: str, data: bytes) -> str:
        return wire.data(self._chain.transact(wire.read_account(to), data).hash)

    def wait_for_transaction_receipt(self, tx_hash: str) -> TransactionReceipt:
        history = self._chain.history
        mined = history.transaction(wire.read_bytes(tx_hash))
        assert mined, "A transaction has run before its hash is given out."
        logs = [wire.log(history, entry) for entry in history.logs_of(mined)]
        return TransactionReceipt(
            status=int(mined.succeeded), block_number=mined.block, tx_hash=tx_hash, logs=logs
        )

    def _call(self, address: str, data: bytes) -> bytes:
        call = Call(wire.read_account(address), data, sender=self._chain.operator)
        return self._chain.call(call, self._chain.next_block())

    def _attempt(self, address: str, data: bytes) -> tuple[bool, bytes]:
        try:
            return True, self._call(address, data)
        except RefusedError:
            return False, b""


def _function(abi: list[ABIFunction], name: str) -> ABIFunction:
    return next(entry for entry in abi if entry.get("name") == name)


def _calldata(function: ABIFunction, arguments: tuple[object, ...]) -> bytes:
    return usdc.calldata(function["name"], get_abi_input_types(function), arguments)
