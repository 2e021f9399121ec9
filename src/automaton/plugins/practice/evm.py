"""Runs calls and transactions on py-evm, with its state trie kept in the store.

py-evm's chain classes are left out: they force each block a second past its parent, which would
carry a busy chain ahead of the clock.
"""

from dataclasses import dataclass
from typing import cast

from eth.abc import ComputationAPI, SignedTransactionAPI, StateAPI
from eth.constants import BLANK_ROOT_HASH, ZERO_ADDRESS, ZERO_HASH32
from eth.db.atomic import AtomicDB
from eth.db.backends.base import BaseDB
from eth.exceptions import Revert, VMError
from eth.vm.execution_context import ExecutionContext
from eth.vm.forks.cancun import CancunVM
from eth.vm.spoof import SpoofTransaction
from eth_abi.abi import decode
from eth_abi.exceptions import DecodingError
from eth_typing import Address, BlockNumber, Hash32
from eth_utils.exceptions import ValidationError

from automaton.core.errors import AutomatonError
from automaton.plugins.practice.store import ChainHistory, MinedBlock, NetworkStore

GAS_LIMIT = 15_000_000
# Fixed, and of the size usual on Base, so that gas caps bite here as they would there.
BASE_FEE_WEI = 10_000_000
TIP_WEI = 1_000_000
TRANSACTIONS = CancunVM.get_transaction_builder()
_ERROR_STRING = bytes.fromhex("08c379a0")
_DYNAMIC_FEE_TYPE = 2
_OUTPUTS_KEPT, _LARGEST_KEPT_BYTES = 1000, 4096


class TransactionRefusedError(AutomatonError):
    """Refuses a transaction in geth's words, since clients tell the causes apart by their text."""


class EvmRevertedError(TransactionRefusedError):
    def __init__(self, output: bytes) -> None:
        reason = ""
        if output.startswith(_ERROR_STRING):
            try:
                reason = f": {decode(['string'], output[4:])[0]}"
            except (DecodingError, ValueError, OverflowError):
                reason = ""
        super().__init__(f"execution reverted{reason}")
        self.output = output


@dataclass(frozen=True)
class EvmCall:
    to: bytes
    """Empty to create a contract."""
    data: bytes = b""
    sender: bytes = ZERO_ADDRESS
    value: int = 0
    gas: int = GAS_LIMIT


class _TrieNodes(BaseDB):
    def __init__(self, store: NetworkStore) -> None:
        self._store = store

    def __getitem__(self, key: bytes) -> bytes:
        if row := self._store.row("SELECT value FROM trie_nodes WHERE key = ?", key):
            return bytes(row[0])
        raise KeyError(key)

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self._store.run("INSERT OR IGNORE INTO trie_nodes VALUES (?, ?)", key, value)

    def __delitem__(self, key: bytes) -> None:
        """Keep the node, since older blocks still need it."""

    def _exists(self, key: bytes) -> bool:
        return self._store.row("SELECT 1 FROM trie_nodes WHERE key = ?", key) is not None


class _Context(ExecutionContext):
    """Notes whether the code that ran asked which block it is in."""

    dated = False

    @property
    def timestamp(self) -> int:
        self.dated = True
        return super().timestamp

    @property
    def block_number(self) -> BlockNumber:
        self.dated = True  # The hash of an earlier block is found by this too.
        return super().block_number


class Evm:
    def __init__(self, store: NetworkStore, history: ChainHistory, chain_id: int) -> None:
        self._nodes = AtomicDB(_TrieNodes(store))
        self._history = history
        self._chain_id = chain_id
        self._outputs: dict[tuple[bytes, EvmCall], bytes] = {}

    def state(self, block: MinedBlock, base_fee: int = 0) -> StateAPI:
        """Give the accounts as of `block`. Changes are dropped unless they are persisted."""
        earlier = reversed(range(max(0, block.number - 256), block.number))
        context = _Context(
            coinbase=ZERO_ADDRESS,
            timestamp=block.timestamp,
            block_number=BlockNumber(block.number),
            difficulty=0,
            mix_hash=ZERO_HASH32,
            gas_limit=GAS_LIMIT,
            prev_hashes=(Hash32(self._history.block_hash(number)) for number in earlier),
            chain_id=self._chain_id,
            base_fee_per_gas=base_fee,
            excess_blob_gas=0,
        )
        unborn = block.number == 0 and self._history.is_empty()
        root = BLANK_ROOT_HASH if unborn else Hash32(self._history.state_root(block.number))
        return CancunVM.get_state_class()(self._nodes, context, root)

    def call(self, call: EvmCall, block: MinedBlock) -> bytes:
        """Give a call's output. One that reads only accounts is run once while they stay the same.

        Wallets ask for their balance at every block, and most blocks are empty.
        """
        key = (self._history.state_root(block.number), call)
        if (output := self._outputs.get(key)) is not None:
            return output
        state = self.state(block)
        output = run_call(state, call).output
        small = len(call.data) + len(output) <= _LARGEST_KEPT_BYTES
        if small and not cast(_Context, state.execution_context).dated:
            if len(self._outputs) >= _OUTPUTS_KEPT:
                self._outputs.clear()
            self._outputs[key] = output
        return output

    def decode(self, raw: bytes) -> SignedTransactionAPI:
        try:
            transaction = TRANSACTIONS.decode(raw)
            _ = transaction.sender
        # Bad bytes surface as errors of rlp, eth-keys, py-evm and Python itself.
        except Exception:
            raise TransactionRefusedError(
                "invalid transaction: not a signed, encoded one"
            ) from None
        if (transaction.type_id or 0) > _DYNAMIC_FEE_TYPE:
            raise TransactionRefusedError("transaction type not supported")
        if transaction.chain_id != self._chain_id:
            raise TransactionRefusedError(
                f"invalid chain id: have {transaction.chain_id}, want {self._chain_id}"
            )
        return transaction


def run_call(state: StateAPI, call: EvmCall) -> ComputationAPI:
    """Run a call with no signature and no fee. Raise unless it succeeds."""
    sender = Address(call.sender)
    unsigned = TRANSACTIONS.create_unsigned_transaction(
        nonce=state.get_nonce(sender),
        gas_price=0,
        gas=min(call.gas, GAS_LIMIT),
        to=Address(call.to),
        value=call.value,
        data=call.data,
    )
    spoofed = cast(SignedTransactionAPI, SpoofTransaction(unsigned, from_=sender))
    return require_success(run_transaction(state, spoofed))


def run_transaction(state: StateAPI, transaction: SignedTransactionAPI) -> ComputationAPI:
    """Run a transaction. Raise if no block could include it; one that reverts can be included."""
    expected = state.get_nonce(transaction.sender)
    if transaction.nonce != expected:
        side = "low" if transaction.nonce < expected else "high"
        raise TransactionRefusedError(
            f"nonce too {side}: next nonce {expected}, tx nonce {transaction.nonce}"
        )
    if transaction.gas > GAS_LIMIT:
        raise TransactionRefusedError("exceeds block gas limit")
    if transaction.gas < transaction.intrinsic_gas:
        raise TransactionRefusedError("intrinsic gas too low")
    if transaction.max_fee_per_gas < state.base_fee:
        raise TransactionRefusedError("max fee per gas less than block base fee")
    if transaction.max_fee_per_gas < transaction.max_priority_fee_per_gas:
        raise TransactionRefusedError("max priority fee per gas higher than max fee per gas")
    have = state.get_balance(transaction.sender)
    want = transaction.gas * transaction.max_fee_per_gas + transaction.value
    if have < want:
        raise TransactionRefusedError(
            f"insufficient funds for gas * price + value: have {have} want {want}"
        )
    try:
        return state.apply_transaction(transaction)
    except (ValidationError, VMError) as error:
        raise TransactionRefusedError(f"invalid transaction: {error}") from None


def require_success(computation: ComputationAPI) -> ComputationAPI:
    if computation.is_success:
        return computation
    if isinstance(computation.error, Revert):
        raise EvmRevertedError(computation.output)
    raise TransactionRefusedError(f"execution failed: {computation.error}")


def gas_used(transaction: SignedTransactionAPI, computation: ComputationAPI) -> int:
    return CancunVM.finalize_gas_used(transaction, computation)
