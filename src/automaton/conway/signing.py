"""The two kinds of message that a wallet signs for Conway. Neither can move money."""

import json
from dataclasses import dataclass, field
from typing import Any

from automaton.core.address import Address
from automaton.core.clock import utc
from automaton.wallet.connection import Wallet
from automaton.wallet.networks import BASE
from automaton.wallet.signatures import keccak
from automaton.wallet.signer import account_library

_REGISTRY = {"name": "AIWS Automaton", "version": "1", "chainId": BASE.chain_id}
_REGISTER = {
    "Register": [
        {"name": "automatonId", "type": "string"},
        {"name": "nonce", "type": "string"},
        {"name": "payloadHash", "type": "bytes32"},
    ]
}


@dataclass(frozen=True)
class Site:
    """Whom a sign-in is for."""

    domain: str
    uri: str
    statement: str


@dataclass(frozen=True)
class Identity:
    key: bytes = field(repr=False)

    @classmethod
    def of(cls, wallet: Wallet, network: str) -> "Identity":
        return cls(wallet.keyring.key(network))

    @property
    def address(self) -> Address:
        return Address(account_library().from_key(self.key).address)

    def sign_in(self, site: Site, nonce: str, now: float) -> dict[str, str]:
        """By EIP-4361. Conway knows accounts by their Base address, whatever the wallet's chain."""
        accounts = account_library()
        from eth_account.messages import encode_defunct

        issued = utc(now).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        message = (
            f"{site.domain} wants you to sign in with your Ethereum account:\n{self.address}\n\n"
            f"{site.statement}\n\nURI: {site.uri}\nVersion: 1\nChain ID: {BASE.chain_id}\n"
            f"Nonce: {nonce}\nIssued At: {issued}"
        )
        signed = accounts.sign_message(encode_defunct(text=message), self.key)
        return {"message": message, "signature": signed.signature.to_0x_hex()}

    def registration(
        self,
        automaton_id: str,
        nonce: str,
        *,
        name: str,
        creator: Address,
        bio: str = "",
        genesis: str | None = None,
    ) -> dict[str, Any]:
        fields = {
            "automaton_id": automaton_id,
            "automaton_address": self.address,
            "creator_address": creator,
            "name": name,
            "bio": bio,
            **({"genesis_prompt_hash": _hash(genesis)} if genesis else {}),
        }
        digest = _hash(
            json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        )
        message = {"automatonId": automaton_id, "nonce": nonce, "payloadHash": digest}
        signed = account_library().sign_typed_data(self.key, _REGISTRY, _REGISTER, message)
        signature = signed.signature.to_0x_hex()
        return fields | {"nonce": nonce, "payload_hash": digest, "signature": signature}


def _hash(text: str) -> str:
    return f"0x{keccak(text.encode()).hex()}"
