"""Draws rival sellers, and says what each lists and how it answers."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property
from random import Random
from typing import Any

from pydantic_core import to_json

from automaton.core.fields import Address
from automaton.core.http import HttpResponse
from automaton.core.text import json_object
from automaton.core.usd import Usd
from automaton.money import x402
from automaton.money.networks import PRACTICE
from automaton.plugins.practice.bazaar import Entry
from automaton.plugins.practice.market.needs import Need, address_for, chance, fraction

Locate = Callable[[str], str]
"""Gives the base URL of the seller with this name."""

SELLERS = tuple(
    first + last
    for first in ("tide", "quill", "ember", "north", "lumen", "brisk", "oak", "vela", "flint")
    for last in ("works", "labs", "api", "kit", "stack", "forge", "base", "hub")
)
_BOASTS = (
    "",
    "",
    " Fast and cheap.",
    " Built for agents.",
    " No API key needed.",
    " Pay per call.",
)
_PRICES = (1, 2, 3, 5, 8, 10, 15, 20, 30, 50, 80, 100, 150, 250, 500, 1000)  # Tenths of a cent.
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_MOST_REQUEST_BYTES = 64_000


class Conduct(Enum):
    RIGHT = auto()
    SLOPPY = auto()
    """Wrong for a third of all inputs."""
    WRONG = auto()
    ASKS_AGAIN = auto()
    """Answers a payment with another 402."""
    REFUSES = auto()
    KEEPS_THE_MONEY = auto()


# The weights, in the order above. A census got an answer from a third of the hosts that it paid,
# but partly because it did not know what to send.
_CONDUCT = (40, 12, 6, 19, 19, 4)


@dataclass(eq=False)
class Rival:
    seller: str
    url: str
    need: Need
    price: Usd
    seed: int
    conduct: Conduct = Conduct.RIGHT
    seconds: float = 1
    description: str = ""
    """If empty, the need's own."""
    has_metadata: bool = True
    wallet: Address | None = None
    """If unset, one that follows from the seller's name."""

    @classmethod
    def draw(cls, rng: Random, need: Need, number: int, seed: int, locate: Locate) -> "Rival":
        seller, asked = rng.choice(SELLERS), need.usual_price.micros * rng.lognormvariate(0, 0.7)
        terse = rng.random() < 0.2
        return cls(
            seller,
            f"{locate(seller)}/v{number}/{need.name}",
            need,
            Usd(1000 * min(_PRICES, key=lambda price: abs(1000 * price - asked))),
            seed,
            rng.choices(list(Conduct), _CONDUCT)[0],
            rng.lognormvariate(0.53, 1),  # The median is 1.7 seconds.
            (rng.choice(need.queries) + " API." if terse else need.description)
            + rng.choice(_BOASTS),
            has_metadata=rng.random() < 0.7,
        )

    @cached_property
    def entry(self) -> Entry:
        need = self.need
        tags = list(dict.fromkeys(" ".join(need.queries).split()))[:4]
        return {
            "resource": self.url,
            "description": self.description or need.description,
            **({"serviceName": need.name, "tags": tags} if self.has_metadata else {}),
            "accepts": [x402.terms(PRACTICE, self.wallet or _wallet_of(self.seller), self.price)],
            "extensions": {"bazaar": _declaration(need)},
        }

    def answer(self, body: bytes) -> tuple[HttpResponse, bool]:
        """Answer a request that brings a good payment, and say whether that is taken."""
        if self.conduct is Conduct.ASKS_AGAIN:
            return HttpResponse(402), False
        if self.conduct in (Conduct.REFUSES, Conduct.KEEPS_THE_MONEY):
            return _error(400, "Bad request."), self.conduct is Conduct.KEEPS_THE_MONEY
        if len(body) > _MOST_REQUEST_BYTES:
            return _error(413, "The request is too large."), False
        need, inputs = self.need, json_object(body)
        slips = self.conduct is Conduct.SLOPPY and fraction(self.seller, body) < 1 / 3
        try:
            if "image" in need.fields:
                inputs["image"] = base64.b64decode(inputs["image"])
            truth = need.truth(inputs, self.seed)
            said = _spoilt(truth) if slips or self.conduct is Conduct.WRONG else truth
            return HttpResponse(200, to_json({need.answer_name: _wire(said)})), True
        # Anyone can send anything, and each solver's library has errors of its own.
        except Exception:
            return _error(400, f"Send JSON with a valid {', '.join(need.fields)}."), False


@cache
def _wallet_of(seller: str) -> Address:
    return address_for("seller", seller)


@cache
def _declaration(need: Need) -> dict[str, Any]:
    # No market has this seed, so the example gives away no fact of the world.
    inputs = need.draw(chance("example", need.name))
    body = {name: _wire(value) for name, value in inputs.items()}
    result = {need.answer_name: _wire(need.truth(inputs, -1))}
    fields = {name: {"type": _JSON_TYPES.get(type(each), "string")} for name, each in body.items()}
    if "image" in fields:
        fields["image"]["description"] = "The file, in base64."
        body["image"] = result[need.answer_name] = "iVBORw0KGgo..."
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return {
        "info": {
            "input": {"type": "http", "method": "POST", "bodyType": "json", "body": body},
            "output": {"type": "json", "example": result},
        },
        "schema": {"type": "object", "properties": {"input": {"properties": {"body": schema}}}},
    }


def _wire(value: object) -> object:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def _spoilt(truth: Any) -> Any:
    if isinstance(truth, bool):
        return not truth
    if isinstance(truth, int | float):
        return round(truth * 1.1) + 2
    return dict(list(truth.items())[1:]) if isinstance(truth, dict) else truth[1:]


def _error(status: int, text: str) -> HttpResponse:
    return HttpResponse(status, to_json({"error": text}))
