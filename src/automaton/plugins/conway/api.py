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
_TRANSIENT = (429, 500, 502, 503, 504)
_FAILED = ("failed", "error", "rejected", "declined", "denied", "cancelled", "canceled")
_FAILURES_TO_OPEN, _OPEN_SECONDS = 5, 60


def aliased(*names: str, default: Any = ...) -> Any:
    """Declare a field that Conway's sources spell in several ways."""
    paths = (AliasPath(*name.split(".")) for name in names)
    return Field(default, validation_alias=AliasChoices(*paths))


def _unwrapped(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return next((value[name] for name in _LISTS if name in value), value)


class ListReply(RootModel[list[_Item]], Generic[_Item]):
    """Reads a bare list, or one under a name."""

    root: Annotated[list[_Item], BeforeValidator(_unwrapped)]


class ConwayReply(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)


class NonceReply(ConwayReply):
    # It goes into a message that the wallet signs, where a line break would add a field.
    nonce: str = Field(pattern=r"^[A-Za-z0-9_-]{8,128}$")


class SessionReply(ConwayReply):
    access_token: Token


class NewKeyReply(ConwayReply):
    key: Token


class BalanceReply(ConwayReply):
    amount: Cents = aliased("balance_cents", "credits_cents")
    """A missing field is an unreadable balance, not zero."""


class Size(ConwayReply):
    name: str = ""
    vcpu: int
    memory_mb: int
    disk_gb: int
    monthly: Cents = aliased("monthly_cents")

    def __str__(self) -> str:
        return f"{self.vcpu} vCPU, {self.memory_mb} MB, {self.disk_gb} GB, {self.monthly} a month"


class CreditTransfer(ConwayReply):
    id: str = aliased("transfer_id", "id", default="")
    status: str = "submitted"


class ListedModel(ConwayReply):
    id: str
    provider: str = aliased("provider", "owned_by", default="")
    available: bool = True
    input: Dollars | None = aliased(
        "pricing.input_per_million", "pricing.input_per_1m_tokens_usd", default=None
    )
    output: Dollars | None = aliased(
        "pricing.output_per_million", "pricing.output_per_1m_tokens_usd", default=None
    )


class Sandbox(ConwayReply):
    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")] = aliased("id", "sandbox_id")
    name: str | None = None
    status: str = "unknown"
    region: str | None = None
    vcpu: int | None = None
    memory_mb: int | None = None
    disk_gb: int | None = None


class ExecResult(ConwayReply):
    stdout: str = ""
    stderr: str = ""
    exit_code: int = aliased("exit_code", "exitCode")


class ExposedPortReply(ConwayReply):
    url: str = aliased("public_url", "publicUrl", "url")


class Domain(ConwayReply):
    domain: str
    available: bool = aliased("available", "purchasable", default=False)
    registration: Dollars | None = aliased("pricing.registration", default=None)
    renewal: Dollars | None = aliased("pricing.renewal", default=None)


class DnsRecord(ConwayReply):
    id: str = aliased("recordId", "id", "record_id")
    type: str = ""
    host: str = aliased("host", "name", default="")
    value: str = aliased("value", "answer", default="")
    ttl: int | None = None


class NotSentError(AutomatonError):
    """Means that the request never left this machine."""


class CircuitOpenError(NotSentError, OutageError):
    """Means that the host failed so often that it is left alone for now."""


class ConwayUnreadableError(NoReplyError):
    """Means that Conway said yes, in a form that no source describes."""


class ConwayRefusedError(AutomatonError):
    def __init__(self, reply: HttpResponse, secret: str = "") -> None:
        body = reply.json_object()
        parts = (body.get(name) for name in ("error", "detail", "details"))
        text = "; ".join(str(part) for part in parts if part) or reply.text
        text = excerpt(text.replace(secret, "[key]") if secret else text, 240).rstrip(".")
        super().__init__(f"Conway answered HTTP {reply.status}: {text}.")
        self.status = reply.status

    @property
    def transient(self) -> bool:
        return self.status in _TRANSIENT


def succeeded(reply: HttpResponse) -> bool:
    """Tell whether a purchase went through. Conway may report a failure under HTTP 200."""
    body = reply.json_object()
    failed = str(body.get("status")).lower() in _FAILED or body.get("success") is False
    return reply.ok and not failed


def had_no_effect(error: AutomatonError) -> bool:
    """Say whether a request certainly did nothing. A server that fails may have worked first."""
    return (
        error.status < 500
        if isinstance(error, ConwayRefusedError)
        else isinstance(error, NotSentError | NotConnectedError)
    )


def whole_cents(amount: Usd) -> Usd:
    """Round down to a cent, which is Conway's smallest unit."""
    return Usd(amount.micros - amount.micros % CENT.micros)


def segment(text: str) -> str:
    """Quote any text as one part of a path."""
    return quote(text, safe="") if text.strip(".") else "%2E" * len(text)


def parse_reply(shape: type[_Shape], reply: HttpResponse) -> _Shape:
    try:
        return TypeAdapter(shape).validate_json(reply.body)
    except ValidationError as error:
        problem = first_problem(error).rstrip(".")
        raise ConwayUnreadableError(f"Conway's reply cannot be read ({problem}).") from None


def require_secure_url(url: str) -> None:
    if urlsplit(url).scheme != "https" and not is_local(url):
        raise NotSentError(f"{url} would show the key to the network. Use https://.")


class ConwayApi:
    """Speaks to one host, behind a circuit breaker."""

    def __init__(self, url: str, http: Http, clock: Clock) -> None:
        require_secure_url(url)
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
        """Send a request, and raise unless it succeeds or gets a status in `also`."""
        for attempt in range(1, RETRIES + 1 if repeatable else 1):
            try:
                reply = await self.send(request)
                # The load balancer is reported to answer 404 for what exists.
                if reply.status in also or reply.status not in (*_TRANSIENT, 404):
                    return self._accepted(request, reply, also)
            except NoReplyError:
                pass
            await self._clock.sleep(
                backoff(attempt, first=1, longest=30) * random.uniform(0.5, 1.5)
            )
        return self._accepted(request, await self.send(request), also)

    async def send(self, request: HttpRequest) -> HttpResponse:
        """Send a request once, and count its failure towards the circuit breaker."""
        self.require_reachable()
        try:
            reply = await self._http.send(request)
        except NoReplyError:
            self._count(failed=True)
            raise
        self._count(failed=reply.status in _TRANSIENT)
        return reply

    def require_reachable(self) -> None:
        cooling_down = 0 <= self._clock.now() - self._failed_at < _OPEN_SECONDS
        if self._failures >= _FAILURES_TO_OPEN and cooling_down:
            raise CircuitOpenError(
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
