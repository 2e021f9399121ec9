"""A chain that mines each transaction at once, and tells the time by a `Clock`."""

from dataclasses import replace

from eth.abc import SignedTransactionAPI, StateAPI
from eth_keys.datatypes import PrivateKey
from eth_typing import Address

from automaton.core.clock import Clock
from automaton.practice import evm
from automaton.practice.contracts import contracts
from automaton.practice.evm import BASE_FEE_WEI, GAS_LIMIT, TIP_WEI, Call, Evm, RefusedError
from automaton.practice.history import Block, History, Mined
from automaton.practice.store import Store
from automaton.practice.wire import read_account
from automaton.wallet.networks import Network

_OPERATOR_WEI = 2**200
_OPERATOR_GAS = 500_000


class Chain:
    def __init__(self, store: Store, clock: Clock, network: Network) -> None:
        self.network = network
        self.history = History(store)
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
                self._add_missing_contracts(block, self.state(block))

    def head(self) -> Block:
        """The latest block. If the clock has moved on since, an empty one is mined first."""
        with self._store.transaction():
            if self.history.last_block().timestamp < int(self._clock.now()):
                self.mine(1)
            return self.history.last_block()

    def next_block(self) -> Block:
        """Blocks may share a second, so that many of them never outrun the clock."""
        last = self.history.last_block()
        return Block(last.number + 1, max(last.timestamp, int(self._clock.now())))

    def mine(self, blocks: int) -> None:
        with self._store.transaction():
            for _ in range(blocks):
                self.history.add_block(self.next_block())

    def state(self, block: Block) -> StateAPI:
        return self._evm.state(block)

    def call(self, call: Call, block: Block) -> bytes:
        return evm.run_call(self.state(block), call).output

    def estimate_gas(self, call: Call, block: Block) -> int:
        most = min(call.gas, GAS_LIMIT)
        gas = most - evm.run_call(self.state(block), call).get_gas_remaining()
        # Inner calls and storage writes need gas in hand beyond what they use.
        while gas < most:
            try:
                evm.run_call(self.state(block), replace(call, gas=gas))
            except RefusedError:
                gas += gas // 10
            else:
                return gas
        return most

    def submit(self, raw: bytes) -> Mined:
        return self._include(self._evm.decode(raw), even_if_reverted=True)

    def transact(self, to: bytes, data: bytes = b"", wei: int = 0) -> Mined:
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

    def _include(self, transaction: SignedTransactionAPI, *, even_if_reverted: bool) -> Mined:
        with self._store.transaction():
            block = self.next_block()
            state = self._evm.state(block, BASE_FEE_WEI)
            computation = evm.run_transaction(state, transaction)
            if not even_if_reverted:
                evm.require_success(computation)
            state.persist()
            mined = Mined(
                block=block.number,
                hash=transaction.hash,
                raw=transaction.encode(),
                sender=transaction.sender,
                succeeded=computation.is_success,
                gas_used=evm.gas_used(transaction, computation),
                created=None if transaction.to else computation.msg.storage_address,
            )
            self.history.add_block(block, state.state_root)
            self.history.add_transaction(mined, computation.get_log_entries())
            return mined

    def _create_genesis(self) -> None:
        genesis = Block(0, int(self._clock.now()))
        state = self.state(genesis)
        state.set_balance(self.operator, _OPERATOR_WEI)
        self._add_missing_contracts(genesis, state)

    def _add_missing_contracts(self, block: Block, state: StateAPI) -> None:
        known = {
            read_account(each.address): each for each in contracts(self.network, self.operator)
        }
        missing = [address for address in known if not state.get_code(address)]
        for address in missing:
            state.set_code(address, known[address].code)
            if setup := known[address].setup:
                evm.run_call(state, Call(address, setup, sender=self.operator))
        if missing:
            state.persist()
            self.history.add_block(block, state.state_root)
