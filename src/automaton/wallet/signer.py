"""Holds the key, and signs only what it knows: payments on one chain, and statements."""

import sys
from functools import cache
from typing import Any

from automaton.core.address import Address
from automaton.core.clock import Clock
from automaton.core.errors import AutomatonError
from automaton.wallet.authorization import Authorization
from automaton.wallet.networks import Network
from automaton.wallet.signatures import text_digest
from automaton.wallet.statements import Statement

LONGEST_VALIDITY_SECONDS = 600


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
        self, authorization: Authorization, signature: str, *, nonce: int, gas: int, price: int
    ) -> tuple[str, str]:
        """A transaction that submits one of its own authorizations: raw, and its hash."""
        assert authorization.payer == self.address
        transaction = {
            "chainId": self.network.chain_id,
            "to": self.network.usdc,
            "data": authorization.calldata(signature),
            "nonce": nonce,
            "gas": gas,
            "gasPrice": price,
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
