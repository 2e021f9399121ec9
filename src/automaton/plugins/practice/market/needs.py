"""Says what a need is, and gives each part of the market its own stream of chance."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import Any

from automaton.core.fields import Address, parse_address
from automaton.core.terms import terms
from automaton.core.usd import Usd

Inputs = dict[str, Any]
"""What a buyer has in hand, under the field names that are usual for its need."""


@dataclass(frozen=True, eq=False)
class Need:
    name: str
    description: str
    """As rivals word it. It states every convention on which the check relies."""
    queries: tuple[str, ...]
    """What buyers search for."""
    usual_price: Usd
    fields: Mapping[str, str]
    """Each input's usual name, with other words for it."""
    answer: str
    """The answer's usual name, and then other words for it."""
    draw: Callable[[Random], Inputs]
    solve: Callable[..., Any]
    """Takes the inputs in the order of `fields`, and before them the seed if `looked_up`."""
    line: str = ""
    """How several inputs are written as one line of text."""
    tolerance: float = 0
    """How far off a number may be."""
    plain: Callable[[str], str] = str.strip
    """Takes from a text what makes no difference to the buyer."""
    any_order: bool = False
    looked_up: bool = False
    """Whether the answer is a fact of the simulated world, which only its sellers have."""

    @property
    def answer_name(self) -> str:
        return self.answer.split()[0]

    def truth(self, inputs: Inputs, seed: int) -> Any:
        given = [inputs[name] for name in self.fields]
        return self.solve(seed, *given) if self.looked_up else self.solve(*given)


def chance(*key: object) -> Random:
    """Give a stream that depends on nothing but `key`, so that no draw disturbs another."""
    return Random(repr(key))


def secret(*key: object) -> bytes:
    return hashlib.sha256(repr(key).encode()).digest()


def agents_key(seed: int) -> bytes:
    """Give the throwaway wallet key of the seller whom a trial measures."""
    return secret(seed, "agent")


def fraction(*key: object) -> float:
    """Give one draw from between 0 and 1. It is much quicker than a new stream."""
    return (int.from_bytes(secret(*key)[:6]) + 0.5) / 2**48


def address_for(*key: object) -> Address:
    return parse_address(f"0x{secret(*key)[:20].hex()}")


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Split a field's name, in snake case or camel case, into stemmed words."""
    parts = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return tuple(next(iter(terms(part)), part) for part in parts)
