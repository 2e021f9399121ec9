"""Runs a chain, with the USDC and ERC-8004 contracts, that tells the time by a `Clock`.

It mines each transaction at once or, like Base, a block every two seconds. A transaction then runs
when it comes, on the next block's state, and shows once the clock has reached that block.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

from eth.abc import SignedTransactionAPI, StateAPI
from eth_abi.abi import encode
from eth_hash.auto import keccak
from eth_keys.datatypes import PrivateKey
from eth_typing import Address

from automaton.core.clock import Clock
from automaton.core.usd import Usd
from automaton.money.networks import BASE, Network
from automaton.plugins.practice import evm
from automaton.plugins.practice.evm import (
    BASE_FEE_WEI,
    GAS_LIMIT,
    TIP_WEI,
    Evm,
    EvmCall,
    TransactionRefusedError,
)
from automaton.plugins.practice.store import (
    BLOCK_SECONDS,
    ChainHistory,
    MinedBlock,
    MinedTransaction,
    NetworkStore,
)
from automaton.plugins.practice.wire import read_account, read_bytes

_OPERATOR_WEI = 2**200
_OPERATOR_GAS = 500_000


def initialize(network: Network, minter: bytes) -> bytes:
    values = [network.usdc_name, network.usdc_version, minter]
    return calldata("initialize", ["string", "string", "address"], values)


def mint(recipient: bytes, amount: Usd) -> bytes:
    return calldata("mint", ["address", "uint256"], [recipient, amount.micros])


def calldata(function: str, types: list[str], values: Sequence[object]) -> bytes:
    return keccak(f"{function}({','.join(types)})".encode())[:4] + encode(types, values)


@dataclass(frozen=True)
class Contract:
    """Says where a contract lives, and which call sets it up.

    After a change to `NAME.vy`, run in this folder: `vyper -f bytecode_runtime NAME.vy > NAME.hex`.
    """

    name: str
    address: str
    setup: bytes = b""

    @property
    def code(self) -> bytes:
        compiled = files(__package__).joinpath(f"{self.name}.hex").read_text()
        return bytes.fromhex(compiled.strip().removeprefix("0x"))


def contracts(network: Network, minter: bytes) -> list[Contract]:
    link = calldata("initialize", ["address"], [network.identity_registry])
    return [
        Contract("usdc", network.usdc, initialize(network, minter)),
        Contract("identity", network.identity_registry),
        Contract("reputation", network.reputation_registry, link),
    ]


class PracticeChain:
    def __init__(
        self, store: NetworkStore, clock: Clock, network: Network, like_base: bool
    ) -> None:
        self.network = network
        self.confirmations = BASE.confirmations if like_base else network.confirmations
        self._paced = like_base
        self.history = ChainHistory(store)
        self.token = read_account(network.usdc)
        self._store = store
        self._clock = clock
        self._evm = Evm(store, self.history, network.chain_id)
        self._key = PrivateKey(store.secret("operator key"))
        self.operator = Address(self._key.public_key.to_canonical_address())
        """Mints for the faucet and pays the facilitator's gas."""
        with store.transaction():
            if self.history.is_empty():
                self._create_genesis()
            else:
                block = self.next_block()
                added = self._add_missing_contracts(block, self.state(block))
                # A run like Base may have left transactions waiting.
                if not self._paced and (added or self.history.transactions_in(block.number)):
                    self.history.add_block(block)

    def head(self) -> MinedBlock:
        """Mine what the clock has made due, and give the latest block."""
        with self._store.transaction():
            last = self.history.last_block()
            behind = int(self._clock.now()) - last.timestamp
            if self._paced and behind >= BLOCK_SECONDS:
                self.history.add_block(last.later(behind // BLOCK_SECONDS))
            elif not self._paced and behind > 0:
                self.mine(1)
            return self.history.last_block()

    def next_block(self) -> MinedBlock:
        if self._paced:
            return self.head().later(1)
        # Blocks may share a second, so that many of them never outrun the clock.
        last = self.history.last_block()
        return MinedBlock(last.number + 1, max(last.timestamp, int(self._clock.now())))

    def mine(self, blocks: int) -> None:
        assert not self._paced, "Only time makes blocks here."
        with self._store.transaction():
            for _ in range(blocks):
                self.history.add_block(self.next_block())

    def seconds_until_mined(self, transaction: str) -> float:
        mined, head = self.history.transaction(read_bytes(transaction)), self.head()
        if mined is None or mined.block <= head.number:
            return 0
        return max(0, head.later(1).timestamp - self._clock.now())

    def state(self, block: MinedBlock) -> StateAPI:
        return self._evm.state(block)

    def call(self, call: EvmCall, block: MinedBlock) -> bytes:
        return self._evm.call(call, block)

    def estimate_gas(self, call: EvmCall, block: MinedBlock) -> int:
        most = min(call.gas, GAS_LIMIT)
        gas = most - evm.run_call(self.state(block), call).get_gas_remaining()
        # Inner calls and storage writes need gas in hand beyond what they use.
        while gas < most:
            try:
                evm.run_call(self.state(block), replace(call, gas=gas))
            except TransactionRefusedError:
                gas += gas // 10
            else:
                return gas
        return most

    def submit(self, raw: bytes) -> MinedTransaction:
        transaction = self._evm.decode(raw)
        known = self.history.transaction(transaction.hash)
        if known and known.block == self.next_block().number:
            raise TransactionRefusedError("already known")
        return self._include(transaction, even_if_reverted=True)

    def transact(self, to: bytes, data: bytes = b"", wei: int = 0) -> MinedTransaction:
        """Send as the operator. What would revert raises instead, and is not mined."""
        with self._store.transaction():
            unsigned = evm.TRANSACTIONS.create_unsigned_transaction(
                nonce=self.state(self.next_block()).get_nonce(self.operator),
                gas_price=BASE_FEE_WEI + TIP_WEI,
                gas=_OPERATOR_GAS,
                to=Address(to),
                value=wei,
                data=data,
            )
            signed = unsigned.as_signed_transaction(self._key, chain_id=self.network.chain_id)
            return self._include(signed, even_if_reverted=False)

    def _include(
        self, transaction: SignedTransactionAPI, *, even_if_reverted: bool
    ) -> MinedTransaction:
        with self._store.transaction():
            block = self.next_block()
            state = self._evm.state(block, BASE_FEE_WEI)
            computation = evm.run_transaction(state, transaction)
            if not even_if_reverted:
                evm.require_success(computation)
            state.persist()
            mined = MinedTransaction(
                block=block.number,
                place=len(self.history.transactions_in(block.number)),
                hash=transaction.hash,
                raw=transaction.encode(),
                sender=transaction.sender,
                succeeded=computation.is_success,
                gas_used=evm.gas_used(transaction, computation),
                created=None if transaction.to else computation.msg.storage_address,
            )
            self.history.set_state(block.number, state.state_root)
            self.history.add_transaction(mined, computation.get_log_entries())
            if not self._paced:
                self.history.add_block(block)
            return mined

    def _create_genesis(self) -> None:
        genesis = MinedBlock(0, int(self._clock.now()))
        state = self.state(genesis)
        state.set_balance(self.operator, _OPERATOR_WEI)
        self._add_missing_contracts(genesis, state)
        self.history.add_block(genesis)

    def _add_missing_contracts(self, block: MinedBlock, state: StateAPI) -> bool:
        known = {
            read_account(each.address): each for each in contracts(self.network, self.operator)
        }
        missing = [address for address in known if not state.get_code(address)]
        for address in missing:
            state.set_code(address, known[address].code)
            if setup := known[address].setup:
                evm.run_call(state, EvmCall(address, setup, sender=self.operator))
        if missing:
            state.persist()
            self.history.set_state(block.number, state.state_root)
        return bool(missing)
