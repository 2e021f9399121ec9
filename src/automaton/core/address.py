"""Ethereum addresses, as people and models type them."""

import re
from functools import lru_cache
from typing import NewType

from automaton.core.errors import InputError

Address = NewType("Address", str)
"""In the mixed-case form of EIP-55, so that equal addresses are equal strings."""


def parse_address(typed: str) -> Address:
    text = typed.strip()
    shown = repr(text[:60])
    if not re.fullmatch(r"0[xX][0-9a-fA-F]*", text):
        raise InputError(f"{shown} is not an address. Give 0x and 40 hexadecimal digits.")
    digits = text[2:]
    if len(digits) != 40:
        raise InputError(
            f"{shown} has {len(digits)} digits after 0x, but an address has 40. Copy it again."
        )
    checksummed = _with_checksum(digits.lower())
    # An address in one case carries no checksum.
    if digits not in (checksummed, digits.lower(), digits.upper()):
        raise InputError(f"{shown} fails its checksum, so it may hold a typo. Copy it again.")
    return Address(f"0x{checksummed}")


@lru_cache(maxsize=1024)
def _with_checksum(digits: str) -> str:
    from eth_hash.auto import keccak

    marks = keccak(digits.encode()).hex()
    return "".join(d.upper() if mark >= "8" else d for d, mark in zip(digits, marks, strict=False))
