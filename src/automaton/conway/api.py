"""Requests to one of Conway's hosts: only what is safe to repeat is retried, behind a breaker."""

import random
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from automaton.core.clock import Clock, backoff
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.fields import first_problem, is_local
from automaton.core.http import Http, NoReplyError, NotConnectedError, Request, Response
from automaton.core.text import excerpt

_Shape = TypeVar("_Shape")
RETRIES = 3
_PASSING = (429, 500, 502, 503, 504)
_FAILED = ("failed", "error", "rejected", "declined", "denied", "cancelled", "canceled")
_FAILURES_TO_OPEN, _OPEN_SECONDS = 5, 60


class NotSentError(AutomatonError):
    """The request never left this machine."""


class RestingError(NotSentError, OutageError):
    """The breaker is open."""


class UnreadableError(NoReplyError):
    """Conway said yes, in a form that no source describes."""


class RefusedError(AutomatonError):
    def __init__(self, reply: Response, secret: str = "") -> None:
        said = reply.json_object()
        parts = (said.get(name) for name in ("error", "detail", "details"))
        text = "; ".join(str(part) for part in parts if part) or reply.text
        text = excerpt(text.replace(secret, "[key]") if secret else text, 240).rstrip(".")
        super().__init__(f"Conway answered HTTP {reply.status}: {text}.")
        self.status = reply.status

    @property
    def passing(self) -> bool:
        return self.status in _PASSING


def succeeded(reply: Response) -> bool:
    """Tell whether a purchase went through. Conway may report a failure under HTTP 200."""
    said = reply.json_object()
    failed = str(said.get("status")).lower() in _FAILED or said.get("success") is False
    return reply.ok and not failed


def certainly_undone(error: AutomatonError) -> bool:
    """A server that fails or falls silent may have done the work first."""
    return (
        error.status < 500
        if isinstance(error, RefusedError)
        else isinstance(error, NotSentError | NotConnectedError)
    )


def segment(text: str) -> str:
    """One part of a path, whatever it holds."""
    return quote(text, safe="") if text.strip(".") else "%2E" * len(text)


def parsed(shape: type[_Shape], reply: Response) -> _Shape:
    try:
        return TypeAdapter(shape).validate_json(reply.body)
    except ValidationError as error:
        problem = first_problem(error).rstrip(".")
        raise UnreadableError(f"Conway's reply cannot be read ({problem}).") from None


def require_private_channel(url: str) -> None:
    if urlsplit(url).scheme != "https" and not is_local(url):
        raise NotSentError(f"{url} would show the key to the network. Use https://.")


class Api:
    def __init__(self, url: str, http: Http, clock: Clock) -> None:
        require_private_channel(url)
        self.url = url
        self._http = http
        self._clock = clock
        self._failures = 0
        self._failed_at = 0.0

    def request(
        self, method: str, path: str, body: Any = None, *, token: str = "", seconds: float = 30
    ) -> Request:
        headers = {"authorization": token} if token else {}
        if body is None:
            return Request(method, self.url + path, b"", headers, seconds)
        headers["content-type"] = "application/json"
        return Request(method, self.url + path, to_json(body), headers, seconds)

    async def ask(
        self, request: Request, *, repeatable: bool, also: tuple[int, ...] = ()
    ) -> Response:
        """Returns a success, or one of the statuses in `also`."""
        for attempt in range(1, RETRIES + 1 if repeatable else 1):
            try:
                reply = await self.send(request)
                # The load balancer is reported to answer 404 for what exists.
                if reply.status in also or reply.status not in (*_PASSING, 404):
                    return self._accepted(request, reply, also)
            except NoReplyError:
                pass
            await self._clock.sleep(
                backoff(attempt, first=1, longest=30) * random.uniform(0.5, 1.5)
            )
        return self._accepted(request, await self.send(request), also)

    async def send(self, request: Request) -> Response:
        """Once."""
        self.require_reachable()
        try:
            reply = await self._http.send(request)
        except NoReplyError:
            self._count(failed=True)
            raise
        self._count(failed=reply.status in _PASSING)
        return reply

    def require_reachable(self) -> None:
        resting = 0 <= self._clock.now() - self._failed_at < _OPEN_SECONDS
        if self._failures >= _FAILURES_TO_OPEN and resting:
            raise RestingError(
                f"Conway failed {self._failures} times in a row, so it is left alone for a minute."
            )

    def _count(self, *, failed: bool) -> None:
        self._failures = self._failures + 1 if failed else 0
        self._failed_at = self._clock.now()

    def _accepted(self, request: Request, reply: Response, also: tuple[int, ...]) -> Response:
        if reply.ok or reply.status in also:
            return reply
        raise RefusedError(reply, request.headers.get("authorization", "").removeprefix("Bearer "))
