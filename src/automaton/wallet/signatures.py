"""Ethereum's hash, and who made a signature."""

from automaton.core.address import Address


def keccak(data: bytes) -> bytes:
    from eth_hash.auto import keccak

    return keccak(data)


def text_digest(text: str) -> bytes:
    """By EIP-191, whose prefix keeps a signed text from passing for a payment."""
    data = text.encode()
    return keccak(b"\x19Ethereum Signed Message:\n%d%b" % (len(data), data))


def signed_by(address: Address, digest: bytes, signature: str) -> bool:
    from eth_keys.datatypes import Signature
    from eth_keys.exceptions import BadSignature
    from eth_utils.exceptions import ValidationError

    try:
        raw = bytes.fromhex(signature.removeprefix("0x"))
        parsed = Signature(raw[:64] + bytes([raw[64] % 27]))
        signer = parsed.recover_public_key_from_msg_hash(digest)
    except (BadSignature, ValidationError, IndexError, ValueError):
        return False
    return signer.to_address() == address.lower()
