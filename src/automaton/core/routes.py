"""What a feature other than the shop serves at the same front door."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from automaton.core.errors import AutomatonError

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response


@dataclass(frozen=True)
class Route:
    """`answer` may raise `RefusedError` or `InputError`, which the door explains as JSON."""

    method: Literal["GET", "POST"]
    path: str
    answer: Callable[["Request"], Awaitable["Response"]]


class RequestRefusedError(AutomatonError):
    """The front door turns the request away, with this status."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status
