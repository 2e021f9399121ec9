"""Proof that an agent holds the key of its address. The signature is good for nothing else."""

import re

from automaton.core.address import Address
from automaton.wallet.signatures import keccak, signed_by

_PREFIX = b"automaton: this wallet answers the challenge "


def sign_proof(key: bytes, nonce: str) -> str:
    from eth_keys.datatypes import PrivateKey

    return PrivateKey(key).sign_msg(_PREFIX + nonce.encode()).to_hex()


def proves(address: Address, nonce: str, signature: str) -> bool:
    as_signed = re.fullmatch(r"(0x)?[0-9a-fA-F]{128}0[01]", signature) is not None
    return as_signed and signed_by(address, keccak(_PREFIX + nonce.encode()), signature)
