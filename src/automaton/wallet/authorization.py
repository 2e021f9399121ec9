"""EIP-3009: a signed permission for one USDC transfer, which can be used only once."""

from dataclasses import dataclass
from functools import cache

from automaton.core.address import Address
from automaton.core.money import Usd
from automaton.wallet.networks import Network
from automaton.wallet.signatures import keccak, signed_by

USUAL_VALIDITY_SECONDS = 300
_DOMAIN_TYPE = "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
_TRANSFER_TYPE = (
    "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,"
    "uint256 validBefore,bytes32 nonce)"
)
_TRANSFER_WITH_AUTHORIZATION = bytes.fromhex("e3ee160e")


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
        """What is signed, by EIP-712. It binds the chain and the token."""
        message = keccak(_type_hash() + self._fields())
        return keccak(b"\x19\x01" + _domain_separator(network) + message)

    def signed_by_payer(self, network: Network, signature: str) -> bool:
        return signed_by(self.payer, self.digest(network), signature)

    def calldata(self, signature: str) -> bytes:
        """The token call that carries it out."""
        raw = bytes.fromhex(signature.removeprefix("0x"))
        return _TRANSFER_WITH_AUTHORIZATION + self._fields() + word(raw[64]) + raw[:64]

    def _fields(self) -> bytes:
        numbers = map(word, (self.amount.micros, self.valid_after, self.valid_before))
        return b"".join([word(self.payer), word(self.payee), *numbers, word(self.nonce)])


def word(value: int | str) -> bytes:
    """A number, or an address or hash in hex, as the EVM's 32 bytes."""
    return (value if isinstance(value, int) else int(value, 16)).to_bytes(32)


@cache
def _type_hash() -> bytes:
    return keccak(_TRANSFER_TYPE.encode())


@cache
def _domain_separator(network: Network) -> bytes:
    texts = (_DOMAIN_TYPE, network.usdc_name, network.usdc_version)
    hashes = b"".join(keccak(text.encode()) for text in texts)
    return keccak(hashes + word(network.chain_id) + word(network.usdc))
