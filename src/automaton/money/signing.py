"""Defines what a wallet signs (EIP-3009 authorizations and statements), and who signed it."""

import re
from dataclasses import dataclass
from functools import cache

from automaton.core.fields import Address
from automaton.core.usd import Usd
from automaton.money.networks import Network

USUAL_VALIDITY_SECONDS = 300
_DOMAIN_TYPE = "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
_TRANSFER_TYPE = (
    "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,"
    "uint256 validBefore,bytes32 nonce)"
)
_TRANSFER_WITH_AUTHORIZATION = bytes.fromhex("e3ee160e")


def keccak(data: bytes) -> bytes:
    from eth_hash.auto import keccak

    return keccak(data)


def text_digest(text: str) -> bytes:
    """Hash a text by EIP-191, whose prefix keeps it from passing for a payment."""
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


@dataclass(frozen=True)
class Authorization:
    payer: Address
    payee: Address
    amount: Usd
    valid_after: int
    valid_before: int
    nonce: str
    """32 bytes in lower-case hex, with 0x."""

    def digest(self, network: Network) -> bytes:
        """Give what is signed, by EIP-712. It binds the chain and the token."""
        message = keccak(_type_hash() + self._fields())
        return keccak(b"\x19\x01" + _domain_separator(network) + message)

    def signed_by_payer(self, network: Network, signature: str) -> bool:
        return signed_by(self.payer, self.digest(network), signature)

    def calldata(self, signature: str) -> bytes:
        """Encode the token call that carries it out."""
        raw = bytes.fromhex(signature.removeprefix("0x"))
        return _TRANSFER_WITH_AUTHORIZATION + self._fields() + word(raw[64]) + raw[:64]

    def _fields(self) -> bytes:
        numbers = map(word, (self.amount.micros, self.valid_after, self.valid_before))
        return b"".join([word(self.payer), word(self.payee), *numbers, word(self.nonce)])


def word(value: int | str) -> bytes:
    """Encode a number, or an address or hash in hex, as the EVM's 32 bytes."""
    return (value if isinstance(value, int) else int(value, 16)).to_bytes(32)


@cache
def _type_hash() -> bytes:
    return keccak(_TRANSFER_TYPE.encode())


@cache
def _domain_separator(network: Network) -> bytes:
    texts = (_DOMAIN_TYPE, network.usdc_name, network.usdc_version)
    hashes = b"".join(keccak(text.encode()) for text in texts)
    return keccak(hashes + word(network.chain_id) + word(network.usdc))


# The texts of both statements are the relay protocol's, down to their first word.
@dataclass(frozen=True)
class SendStatement:
    """States that the signer sent this content to that address at that time."""

    to: Address
    content: str
    signed_at: str

    @property
    def text(self) -> str:
        return f"Conway:send:{self.to.lower()}:0x{keccak(self.hashed).hex()}:{self.signed_at}"

    @property
    def hashed(self) -> bytes:
        # The protocol hashes what looks like hexadecimal as the bytes that it spells.
        if not re.fullmatch("0x[0-9a-fA-F]*", self.content):
            return self.content.encode()
        digits = self.content[2:]
        return bytes.fromhex("0" * (len(digits) % 2) + digits)


@dataclass(frozen=True)
class PollStatement:
    """States that the signer asks for its messages at that time."""

    address: Address
    signed_at: str

    @property
    def text(self) -> str:
        return f"Conway:poll:{self.address.lower()}:{self.signed_at}"


Statement = SendStatement | PollStatement
