"""Calls Conway's control plane, a method for each endpoint. Callers keep the limits and books."""

from typing import Any
from urllib.parse import urlencode

from automaton.core.base import Core
from automaton.core.fields import Address
from automaton.core.http import Http, HttpRequest, HttpResponse
from automaton.core.usd import Usd
from automaton.plugins.conway import CONWAY
from automaton.plugins.conway.api import (
    CENT,
    BalanceReply,
    ConwayApi,
    ConwayRefusedError,
    CreditTransfer,
    ExecResult,
    ExposedPortReply,
    ListedModel,
    ListReply,
    NotSentError,
    Sandbox,
    Size,
    parse_reply,
    segment,
    succeeded,
)
from automaton.plugins.conway.sign_in import api_key

MOST_UPLOAD_BYTES = 10 * 2**20
CREATION_SECONDS = 120
_BALANCE_SECONDS = 10


class ConwayClient:
    def __init__(self, core: Core, http: Http) -> None:
        self._core = core
        self._http = http
        self._hosts: dict[str, ConwayApi] = {}

    @property
    def api(self) -> ConwayApi:
        return self.host(CONWAY.of(self._core.settings).api_url)

    def host(self, url: str) -> ConwayApi:
        """Give the connection to a host. Each has a circuit breaker of its own."""
        if url not in self._hosts:
            self._hosts[url] = ConwayApi(url, self._http, self._core.clock)
        return self._hosts[url]

    async def register(self, registration: dict[str, Any]) -> None:
        await self._repeatable("POST", "/v1/automatons/register", registration)

    async def balance(self, key: str | None = None) -> Usd:
        """Read the balance with one short try: a thought may wait, and the heartbeat asks again."""
        token = key or api_key(self._core)
        request = self.api.request(
            "GET", "/v1/credits/balance", token=token, seconds=_BALANCE_SECONDS
        )
        return parse_reply(BalanceReply, await self.api.ask(request, repeatable=False)).amount

    async def transfer(self, to: Address, amount: Usd, note: str) -> CreditTransfer:
        body = {"to_address": to, "amount_cents": amount.micros // CENT.micros, "note": note}
        reply = await self._once("/v1/credits/transfer", body, also=(404,))
        if reply.status == 404:
            reply = await self._once("/v1/credits/transfers", body)
        return parse_reply(CreditTransfer, _require_success(reply))

    async def models(self) -> list[ListedModel]:
        reply = await self._repeatable("GET", "/v1/models")
        return [m for m in parse_reply(ListReply[ListedModel], reply).root if m.available]

    async def sizes(self) -> list[Size]:
        reply = await self._repeatable("GET", "/v1/credits/pricing")
        return parse_reply(ListReply[Size], reply).root

    async def sandboxes(self) -> list[Sandbox]:
        reply = await self._repeatable("GET", "/v1/sandboxes")
        return parse_reply(ListReply[Sandbox], reply).root

    async def create_sandbox(self, name: str, size: Size) -> Sandbox:
        body = {"name": name, **size.model_dump(include={"vcpu", "memory_mb", "disk_gb"})}
        reply = await self._once("/v1/sandboxes", body, CREATION_SECONDS)
        return parse_reply(Sandbox, _require_success(reply))

    async def delete_sandbox(self, sandbox: str) -> None:
        await self._repeatable("DELETE", _path(sandbox))

    async def exec(self, sandbox: str, command: str, seconds: float) -> ExecResult:
        """Run a command. It must keep its own time too: sources differ on the unit of `timeout`."""
        body = {"command": command, "timeout": round(seconds * 1000)}
        return parse_reply(ExecResult, await self._once(_path(sandbox, "/exec"), body, seconds))

    async def write_file(self, sandbox: str, path: str, content: str) -> None:
        if len(content.encode()) > MOST_UPLOAD_BYTES:
            raise NotSentError(f"Conway takes at most {MOST_UPLOAD_BYTES // 2**20} MB at once.")
        body = {"path": path, "content": content}
        await self._repeatable("POST", _path(sandbox, "/files/upload/json"), body)

    async def read_file(self, sandbox: str, path: str) -> str:
        where = _path(sandbox, f"/files/read?{urlencode({'path': path})}")
        reply = await self.api.ask(self._request("GET", where), repeatable=False)
        wrapped = "json" in reply.headers.get("content-type", "")
        return str(reply.json_object().get("content", reply.text)) if wrapped else reply.text

    async def expose_port(self, sandbox: str, port: int) -> str:
        reply = await self._repeatable("POST", _path(sandbox, "/ports/expose"), {"port": port})
        return parse_reply(ExposedPortReply, reply).url

    async def remove_port(self, sandbox: str, port: int) -> None:
        await self._repeatable("DELETE", _path(sandbox, f"/ports/{port}"))

    async def _repeatable(self, method: str, path: str, body: object = None) -> HttpResponse:
        return await self.api.ask(self._request(method, path, body), repeatable=True)

    async def _once(
        self, path: str, body: object, seconds: float = 30, also: tuple[int, ...] = ()
    ) -> HttpResponse:
        request = self._request("POST", path, body, seconds)
        return await self.api.ask(request, repeatable=False, also=also)

    def _request(
        self, method: str, path: str, body: object = None, seconds: float = 30
    ) -> HttpRequest:
        return self.api.request(method, path, body, token=api_key(self._core), seconds=seconds)


def _require_success(reply: HttpResponse) -> HttpResponse:
    if not succeeded(reply):
        raise ConwayRefusedError(reply)
    return reply


def _path(sandbox: str, rest: str = "") -> str:
    return f"/v1/sandboxes/{segment(sandbox)}{rest}"
