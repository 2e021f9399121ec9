"""Holds the key, and signs only what it knows: payments on one chain, and statements."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from automaton.core.address import Address
from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError
from automaton.wallet import erc8004
from automaton.wallet.authorization import Authorization
from automaton.wallet.networks import Network
from automaton.wallet.signatures import text_digest
from automaton.wallet.statements import Statement

LONGEST_VALIDITY_SECONDS = 600


@dataclass(frozen=True)
class Fee:
    """A transaction's place in the wallet's queue, and the most that it may burn."""

    nonce: int
    gas: int
    price: int

    @property
    def most_wei(self) -> int:
        return self.gas * self.price


class Signer:
    def __init__(self, key: bytes, network: Network, clock: Clock) -> None:
        from eth_keys.datatypes import PrivateKey

        self._key = PrivateKey(key)
        self.network = network
        self._clock = clock
        self.address = Address(self._key.public_key.to_checksum_address())

    def sign_authorization(self, authorization: Authorization) -> str:
        if authorization.payer != self.address:
            raise AutomatonError("The signer signs only for its own address.")
        if authorization.valid_before > self._clock.now() + LONGEST_VALIDITY_SECONDS:
            raise AutomatonError("The signer signs nothing that stays valid for long.")
        return self._sign(authorization.digest(self.network))

    def sign_statement(self, statement: Statement) -> str:
        return self._sign(text_digest(statement.text))

    def _sign(self, digest: bytes) -> str:
        raw = self._key.sign_msg_hash(digest).to_bytes()
        return "0x" + (raw[:64] + bytes([raw[64] + 27])).hex()

    def sign_submission(
        self, authorization: Authorization, signature: str, fee: Fee
    ) -> tuple[str, str]:
        """A transaction that submits one of its own authorizations: raw, and its hash."""
        assert authorization.payer == self.address
        call = {"to": self.network.usdc, "data": authorization.calldata(signature)}
        return self._sign_transaction(call, fee)

    def sign_registry_call(self, call: erc8004.Call, fee: Fee) -> tuple[str, str]:
        if call.function not in erc8004.WRITES:
            raise AutomatonError(f"The signer signs no call of {call.function.name}.")
        return self._sign_transaction(call.on(self.network), fee)

    def _sign_transaction(self, call: Mapping[str, object], fee: Fee) -> tuple[str, str]:
        """It never carries ETH."""
        transaction = {
            **call,
            "chainId": self.network.chain_id,
            "nonce": fee.nonce,
            "gas": fee.gas,
            "gasPrice": fee.price,
        }
        signed = account_library().sign_transaction(transaction, self._key.to_bytes())
        return signed.raw_transaction.to_0x_hex(), signed.hash.to_0x_hex()


@cache
def account_library() -> Any:
    """Importing it lifts the recursion limit so far that nested JSON could crash the process."""
    limit = sys.getrecursionlimit()
    from eth_account import Account

    sys.setrecursionlimit(limit)
    return Account
