"""Proof that an agent holds the key of its address. The signature is good for nothing else."""

from automaton.core.address import Address

_PREFIX = b"automaton: this wallet answers the challenge "


def sign_proof(key: bytes, nonce: str) -> str:
    from eth_keys.datatypes import PrivateKey

    return PrivateKey(key).sign_msg(_PREFIX + nonce.encode()).to_hex()


def proves(address: Address, nonce: str, signature: str) -> bool:
    from eth_keys.datatypes import Signature
    from eth_keys.exceptions import BadSignature
    from eth_utils.exceptions import ValidationError

    try:
        signed = Signature(bytes.fromhex(signature.removeprefix("0x")))
        signer = signed.recover_public_key_from_msg(_PREFIX + nonce.encode())
    except (ValueError, BadSignature, ValidationError):
        return False
    return signer.to_address() == address.lower()
