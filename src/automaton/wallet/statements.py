"""The texts that the wallet signs. Their forms are those of Conway's relay."""

import re
from dataclasses import dataclass

from automaton.core.address import Address
from automaton.wallet.signatures import keccak


@dataclass(frozen=True)
class Sending:
    """I sent this content to that address at that time."""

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
class Polling:
    """I ask for my messages at that time."""

    address: Address
    signed_at: str

    @property
    def text(self) -> str:
        return f"Conway:poll:{self.address.lower()}:{self.signed_at}"


Statement = Sending | Polling
