"""Sends requests to Conway's hosts, retries only what is safe to repeat, and reads the replies."""

import random
from decimal import Decimal
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import quote, urlsplit

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    RootModel,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import to_json

from automaton.core.clock import Clock, backoff
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.fields import first_problem, is_local
from automaton.core.http import Http, HttpRequest, HttpResponse, NoReplyError, NotConnectedError
from automaton.core.text import excerpt
from automaton.core.usd import Usd

CENT = Usd.parse("0.01")
_Item = TypeVar("_Item")
_NUMBER = TypeAdapter[Decimal](Annotated[Decimal, Field(gt=-(10**11), lt=10**11)])
_LISTS = ("sandboxes", "tiers", "pricing", "data", "models", "results", "domains", "records")

Cents = Annotated[Usd, PlainValidator(lambda n: Usd.nearest(_NUMBER.validate_python(n) / 100))]
Dollars = Annotated[Usd, PlainValidator(lambda n: Usd.nearest(_NUMBER.validate_python(n)))]
Token = Annotated[str, Field(pattern=r"^[!-~]+$", max_length=4096)]

_Shape = TypeVar("_Shape")
RETRIES = 3
_PASSING = (429, 500, 502, 503, 504)
_FAILED = ("failed", "error", "rejected", "declined", "denied", "cancelled", "canceled")
_FAILURES_TO_OPEN, _OPEN_SECONDS = 5, 60


def spelled(*names: str, default: Any = ...) -> Any:
    paths = (AliasPath(*name.split(".")) for name in names)
    return Field(default, validation_alias=AliasChoices(*paths))


def _unwrapped(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return next((value[name] for name in _LISTS if name in value), value)


class ModelListing(RootModel[list[_Item]], Generic[_Item]):
    """A bare list, or one under a name."""

    root: Annotated[list[_Item], BeforeValidator(_unwrapped)]


class ConwayReply(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)


class Nonce(ConwayReply):
    # It goes into a message that the wallet signs, where a line break would add a field.
    nonce: str = Field(pattern=r"^[A-Za-z0-9_-]{8,128}$")


class Session(ConwayReply):
    access_token: Token


class NewKey(ConwayReply):
    key: Token


class Balance(ConwayReply):
    amount: Cents = spelled("balance_cents", "credits_cents")
    """A missing field is an unreadable balance, not zero."""


class Size(ConwayReply):
    name: str = ""
    vcpu: int
    memory_mb: int
    disk_gb: int
    monthly: Cents = spelled("monthly_cents")

    def __str__(self) -> str:
        return f"{self.vcpu} vCPU, {self.memory_mb} MB, {self.disk_gb} GB, {self.monthly} a month"


class CreditTransfer(ConwayReply):
    id: str = spelled("transfer_id", "id", default="")
    status: str = "submitted"


class ListedModel(ConwayReply):
    id: str
    provider: str = spelled("provider", "owned_by", default="")
    available: bool = True
    input: Dollars | None = spelled(
        "pricing.input_per_million", "pricing.input_per_1m_tokens_usd", default=None
    )
    output: Dollars | None = spelled(
        "pricing.output_per_million", "pricing.output_per_1m_tokens_usd", default=None
    )


class Sandbox(ConwayReply):
    id: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")] = spelled("id", "sandbox_id")
    name: str | None = None
    status: str = "unknown"
    region: str | None = None
    vcpu: int | None = None
    memory_mb: int | None = None
    disk_gb: int | None = None


class ExecResult(ConwayReply):
    stdout: str = ""
    stderr: str = ""
    exit_code: int = spelled("exit_code", "exitCode")


class Exposed(ConwayReply):
    url: str = spelled("public_url", "publicUrl", "url")


class Domain(ConwayReply):
    domain: str
    available: bool = spelled("available", "purchasable", default=False)
    registration: Dollars | None = spelled("pricing.registration", default=None)
    renewal: Dollars | None = spelled("pricing.renewal", default=None)


class DnsRecord(ConwayReply):
    id: str = spelled("recordId", "id", "record_id")
    type: str = ""
    host: str = spelled("host", "name", default="")
    value: str = spelled("value", "answer", default="")
    ttl: int | None = None


class NotSentError(AutomatonError):
    """The request never left this machine."""


class RestingError(NotSentError, OutageError):
    """The breaker is open."""


class UnreadableError(NoReplyError):
    """Conway said yes, in a form that no source describes."""


class ConwayRefusedError(AutomatonError):
    def __init__(self, reply: HttpResponse, secret: str = "") -> None:
        said = reply.json_object()
        parts = (said.get(name) for name in ("error", "detail", "details"))
        text = "; ".join(str(part) for part in parts if part) or reply.text
        text = excerpt(text.replace(secret, "[key]") if secret else text, 240).rstrip(".")
        super().__init__(f"Conway answered HTTP {reply.status}: {text}.")
        self.status = reply.status

    @property
    def passing(self) -> bool:
        return self.status in _PASSING


def succeeded(reply: HttpResponse) -> bool:
    """Tell whether a purchase went through. Conway may report a failure under HTTP 200."""
    said = reply.json_object()
    failed = str(said.get("status")).lower() in _FAILED or said.get("success") is False
    return reply.ok and not failed


def certainly_undone(error: AutomatonError) -> bool:
    """A server that fails or falls silent may have done the work first."""
    return (
        error.status < 500
        if isinstance(error, ConwayRefusedError)
        else isinstance(error, NotSentError | NotConnectedError)
    )


def segment(text: str) -> str:
    """One part of a path, whatever it holds."""
    return quote(text, safe="") if text.strip(".") else "%2E" * len(text)


def parsed(shape: type[_Shape], reply: HttpResponse) -> _Shape:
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
    ) -> HttpRequest:
        headers = {"authorization": token} if token else {}
        if body is None:
            return HttpRequest(method, self.url + path, b"", headers, seconds)
        headers["content-type"] = "application/json"
        return HttpRequest(method, self.url + path, to_json(body), headers, seconds)

    async def ask(
        self, request: HttpRequest, *, repeatable: bool, also: tuple[int, ...] = ()
    ) -> HttpResponse:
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

    async def send(self, request: HttpRequest) -> HttpResponse:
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

    def _accepted(
        self, request: HttpRequest, reply: HttpResponse, also: tuple[int, ...]
    ) -> HttpResponse:
        if reply.ok or reply.status in also:
            return reply
        raise ConwayRefusedError(
            reply, request.headers.get("authorization", "").removeprefix("Bearer ")
        )
