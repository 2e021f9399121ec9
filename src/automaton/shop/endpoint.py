"""What a feature other than the shop serves at the same front door."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response


@dataclass(frozen=True)
class Endpoint:
    """`answer` may raise `RefusedError` or `InputError`, which the door explains as JSON."""

    method: Literal["GET", "POST"]
    path: str
    answer: Callable[["Request"], Awaitable["Response"]]
