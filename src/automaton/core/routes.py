"""Describes the routes that other features add to the shop's HTTP server."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from automaton.core.errors import AutomatonError

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response


@dataclass(frozen=True)
class Route:
    """Binds a path to `answer`, whose `RequestRefusedError` or `InputError` is sent as JSON."""

    method: Literal["GET", "POST"]
    path: str
    answer: Callable[["Request"], Awaitable["Response"]]


class RequestRefusedError(AutomatonError):
    """Makes the server refuse the request with this HTTP status."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status
