"""Lets one order's command buy and think, within that order's budget: `/fetch` and `/ask`."""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from automaton.core.approvals import ApprovalNeededError
from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError, OutageError
from automaton.core.fields import FetchedUrl, checking_input
from automaton.core.http import HttpRequest
from automaton.core.routes import RequestRefusedError
from automaton.core.text import excerpt, json_object, storable
from automaton.features.shop.capacity import OrderBudget
from automaton.features.shop.services import JSON, TEXT, Service, purchases_account
from automaton.money.bank import Bank
from automaton.money.gate import Gate
from automaton.money.limits import Budget, OverLimitError
from automaton.money.payments import PaymentKind, Spend
from automaton.money.purchases import Purchases, seller_of
from automaton.sandbox.confinement import RuntimeApi

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response

Ask = Callable[[str, Budget], Awaitable[str]]
_Call = TypeVar("_Call", bound=BaseModel)
_MOST_CALLS = 50
_MOST_CALL_BYTES = 2**20
_FETCH_SECONDS = 60
_STATUSES = {InputError: 400, OverLimitError: 402, ApprovalNeededError: 403}
# The runtime sets these itself.
_OWN_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "accept-encoding")


class _FetchCall(BaseModel):
    model_config = ConfigDict(defer_build=True, extra="forbid")

    url: FetchedUrl
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] | None = None
    body: Any = ""
    headers: dict[str, str] = Field(default_factory=dict, max_length=20)

    @property
    def request(self) -> HttpRequest:
        body = storable(self.body).encode() if isinstance(self.body, str) else to_json(self.body)
        kind = JSON if body.lstrip().startswith((b"{", b"[")) else TEXT
        given = {name.lower(): value for name, value in self.headers.items()}
        headers = {name: value for name, value in given.items() if name not in _OWN_HEADERS}
        headers = ({"content-type": kind} if body else {}) | headers
        method = self.method or ("POST" if body else "GET")
        return HttpRequest(method, self.url, body, headers, _FETCH_SECONDS)


class _AskCall(BaseModel):
    model_config = ConfigDict(defer_build=True, extra="forbid")

    prompt: str = Field(min_length=1)


class OrderApi:
    def __init__(
        self, core: Core, bank: Bank, ask: Ask, service: Service, budget: OrderBudget
    ) -> None:
        self._core = core
        self._bank = bank
        self._ask = ask
        self._service = service
        self._budget = budget
        self._calls = 0
        self.troubles: deque[str] = deque(maxlen=3)
        """Why its last calls failed, which most clients hide."""
        # So that each call sees what those before it have spent.
        self._one_at_a_time = asyncio.Lock()
        self.key = f"order {secrets.token_hex(8)} "
        """Keeps its purchases apart from an equal one for another order."""

    @asynccontextmanager
    async def served(self) -> AsyncIterator[RuntimeApi]:
        """Answer on a port and a secret path of its own, for as long as the block runs."""
        from starlette.applications import Starlette
        from starlette.exceptions import HTTPException
        from starlette.routing import Route

        from automaton.core.serving import listen, serving

        path = f"/{secrets.token_hex(16)}"
        routes = [
            Route(f"{path}/fetch", self._fetch, methods=["POST"]),
            Route(f"{path}/ask", self._think, methods=["POST"]),
        ]
        handlers = dict.fromkeys((HTTPException, AutomatonError), self._explain)
        with listen(0) as listener:
            api = RuntimeApi(listener.getsockname()[1], path)
            async with serving(Starlette(routes=routes, exception_handlers=handlers), listener):
                yield api

    @contextmanager
    def paying(self, spend: Spend) -> Iterator[Spend]:
        """Check a purchase against the budget, in the transaction that signs it."""
        with self._core.database.transaction():
            if spend.amount > (room := self._budget.room).left:
                raise OverLimitError(spend.amount, room)
            memo = f"{spend.memo}, for an order of {self._service.name}"
            yield _for_order(replace(spend, memo=memo), self._service)
        self._budget.note_signed(spend.amount)

    async def _fetch(self, call: "Request") -> "Response":
        from starlette.responses import Response

        request, service = _parsed(_FetchCall, await self._read(call)).request, self._service
        if (seller := seller_of(request)) not in service.may_buy:
            hosts = ", ".join(service.may_buy) or "no host"
            raise RequestRefusedError(403, f"This service may buy from {hosts}, not {seller}.")
        guard = self._core.settings.guard_for_dealings.allowing(service.approved_hosts)
        account = purchases_account(self._core.settings.network, service.name)
        async with self._one_at_a_time:
            purchases = Purchases(self._core, self._bank, self)
            fetched = await purchases.fetch(request, guard, None, None, account)
            if (payment := fetched.payment) and fetched.delivered and not fetched.unfinished:
                self._bank.gate.payments.acknowledge(payment)
                self._budget.bought += payment.amount
        reply = fetched.unpaid_reply or fetched.paid_reply
        if reply is None or reply.status == 402:
            raise OutageError(f"{seller} delivered nothing. {excerpt(fetched.text, 500)}")
        if not reply.ok:
            self.troubles.append(f"[{seller} answered {reply.status}: {excerpt(reply.text, 150)}]")
        headers = {"content-type": reply.headers.get("content-type", TEXT)}
        return Response(reply.body, reply.status, headers)

    async def _think(self, call: "Request") -> "Response":
        from starlette.responses import PlainTextResponse

        sent = await self._read(call)
        if "prompt" not in json_object(sent):
            sent = to_json({"prompt": sent.decode(errors="replace")})
        prompt = _parsed(_AskCall, sent).prompt
        async with self._one_at_a_time:
            return PlainTextResponse(storable(await self._ask(prompt, self._budget)))

    async def _explain(self, _: "Request", error: Exception) -> "Response":
        from starlette.responses import JSONResponse

        usual = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 502)
        status = getattr(error, "status", getattr(error, "status_code", usual))
        text = getattr(error, "detail", str(error))
        self.troubles.append(f"[the runtime answered {status}: {excerpt(text, 300)}]")
        return JSONResponse({"error": text}, status)

    async def _read(self, call: "Request") -> bytes:
        from automaton.core.serving import read_body

        self._calls += 1
        if self._calls > _MOST_CALLS:
            raise RequestRefusedError(429, f"An order may make {_MOST_CALLS} calls.")
        return await read_body(call, _MOST_CALL_BYTES)


def obstacle_to_buying(gate: Gate, service: Service) -> str | None:
    """Say why an order could buy from none of the service's hosts now, if so."""
    account = purchases_account(gate.funds.network, service.name)
    spend = Spend(PaymentKind.PURCHASE, account, service.example_cost, idempotency_key="forecast")
    spends = (_for_order(replace(spend, seller=host), service) for host in service.may_buy)
    obstacles = [gate.obstacle_to(each) for each in spends]
    return obstacles[0] if obstacles and all(obstacles) else None


def _for_order(spend: Spend, service: Service) -> Spend:
    return replace(spend, for_order=True, seller_approved=spend.seller in service.approved_hosts)


def _parsed(shape: type[_Call], sent: bytes) -> _Call:
    with checking_input():
        return shape.model_validate_json(sent)
