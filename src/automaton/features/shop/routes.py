"""Answers the shop's HTTP requests."""

from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.routes import RequestRefusedError, Route
from automaton.core.serving import read_body
from automaton.core.text import json_object
from automaton.features.shop.collection import error_code, read_payload
from automaton.features.shop.order_intake import OrderIntake, OrderRequest
from automaton.features.shop.orders import RESULTS_KEPT_DAYS, Order, Orders, OrderStage
from automaton.features.shop.ports import Servers
from automaton.features.shop.reverse_proxy import ReverseProxy
from automaton.features.shop.services import Services
from automaton.money import x402
from automaton.money.payments import Payments
from automaton.money.wallet import NoNetworkError

MOST_REQUEST_BYTES = 256 * 1024
_EXPIRED = "invalid_exact_evm_payload_authorization_valid_before"
_INERT = [
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"default-src 'none'; style-src 'unsafe-inline'; sandbox"),
    (b"cache-control", b"no-store"),
    (b"referrer-policy", b"no-referrer"),
]


class ShopRoutes:
    def __init__(self, core: Core, intake: OrderIntake) -> None:
        self._intake = intake
        self._orders = Orders(core.database, core.clock)
        self._payments = Payments(core.database, core.clock)
        self._services = Services(core.database)

    def application(self, servers: Servers, guests: Sequence[Route]) -> Starlette:
        own = [Middleware(_InertPages)]
        routes = [
            routing.Route("/services/{name}", self._buy, methods=["POST"], middleware=own),
            routing.Route("/orders/{token}", self._status, middleware=own),
            routing.Route("/", self._page, middleware=own),
            routing.Route("/services", self._catalogue, middleware=own),
            routing.Route("/.well-known/x402", self._resources, middleware=own),
            routing.Route("/openapi.json", self._openapi, middleware=own),
            *(routing.Route(g.path, g.answer, methods=[g.method], middleware=own) for g in guests),
            routing.Mount("/ports", ReverseProxy(servers)),
        ]
        handlers = dict.fromkeys((HTTPException, AutomatonError, Exception), _explain)
        return Starlette(routes=routes, exception_handlers=handlers)

    async def _buy(self, request: Request) -> Response:
        name, payload = request.path_params["name"], read_payload(request.headers)
        body = await read_body(request, MOST_REQUEST_BYTES)
        if payload is None:
            return self._demand(name, body, "Payment is required.")
        try:
            order = await self._intake.take(
                OrderRequest(name, body, payload), request.is_disconnected
            )
            if order.stage in (OrderStage.REFUSED, OrderStage.UNPAID):
                raise RequestRefusedError(402, error_code(order.remark or _EXPIRED))
        except RequestRefusedError as refusal:
            if refusal.status != 402:
                raise
            return self._demand(name, body, str(refusal))
        return self._standing(order, payload.version)

    async def _status(self, request: Request) -> Response:
        order = self._orders.by_token(request.path_params["token"])
        if order is None:
            raise RequestRefusedError(404, "There is no such order.")
        return self._standing(order, 2)

    def _standing(self, order: Order, version: int) -> Response:
        payment, listing = self._payments.get(order.payment), self._intake.listing()
        unpaid = order.stage in (OrderStage.REFUSED, OrderStage.UNPAID)
        transaction = payment.transaction_hash or payment.claimed_transaction or ""
        in_doubt = order.stage.awaits_payment or (
            order.stage is OrderStage.FAILED and not transaction
        )
        paid = not (unpaid or in_doubt)
        receipt = {
            "success": True,
            "transaction": transaction,
            "network": listing.network.caip2 if version == 2 else listing.network.name,
            "payer": order.payer,
        }
        headers = {x402.RECEIPT_HEADERS[version]: x402.encode(receipt)} if paid else {}
        if order.stage in (OrderStage.READY, OrderStage.DELIVERED):
            if (result := self._orders.text(order)) is None:
                raise RequestRefusedError(410, f"Results are kept for {RESULTS_KEPT_DAYS} days.")
            is_json = result.startswith(b"{") and json_object(result)
            kind = "application/json" if is_json else "text/plain"
            return Response(result, 200, headers, kind)
        url = f"{listing.base_url}/orders/{order.token}"
        if order.stage.awaits_payment or order.stage in (OrderStage.QUEUED, OrderStage.WORKING):
            standing = {"status": "working" if paid else "pending", "status_url": url}
            return JSONResponse(standing, 202, headers | {"location": url, "retry-after": "2"})
        status = {OrderStage.FAILED: "refunding", OrderStage.REFUSED: "failed"}.get(
            order.stage, order.stage
        )
        error = "The payment was not settled, so nothing was charged." if unpaid else order.remark
        return JSONResponse({"status": status, "error": error, "status_url": url}, 422, headers)

    def _demand(self, name: str, request: bytes, error: str) -> Response:
        service = self._intake.require_on_offer(name, request)
        first, second = self._intake.listing().demands(service, error)
        return JSONResponse(first, 402, {x402.DEMAND_HEADER: x402.encode(second)})

    async def _page(self, request: Request) -> Response:
        if "application/json" in request.headers.get("accept", ""):
            return await self._catalogue(request)
        listing, services = self._intake.listing(), self._services.on_sale()
        catalogue = listing.catalogue(services)
        return HTMLResponse(_template().render(catalogue, network=listing.network, listed=services))

    async def _catalogue(self, _: Request) -> Response:
        return JSONResponse(self._intake.listing().catalogue(self._services.on_sale()))

    async def _resources(self, _: Request) -> Response:
        listed = self._intake.listing().catalogue(self._services.on_sale())["services"]
        return JSONResponse({"version": 1, "resources": [service["url"] for service in listed]})

    async def _openapi(self, _: Request) -> Response:
        return JSONResponse(self._intake.listing().openapi(self._services.on_sale()))


class _InertPages:
    """Whatever an agent or a buyer wrote, a browser runs none of it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_inert(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_INERT]
            await send(message)

        await self._app(scope, receive, send_inert)


async def _explain(_: Request, error: Exception) -> Response:
    status, text = 500, "The shop failed. Send the same request and payment again."
    if isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
    elif isinstance(error, RequestRefusedError):
        status, text = error.status, str(error)
    elif isinstance(error, NoNetworkError):
        status, text = 404, "Nothing is sold here."
    elif isinstance(error, InputError):
        status, text = 400, str(error)
    headers = {503: {"retry-after": "10"}, 429: {"retry-after": "60"}, 405: {"allow": "POST"}}.get(
        status, {}
    )
    if status in (408, 413):
        headers = {"connection": "close"}
    return JSONResponse({"error": text}, status, headers)


@cache
def _template() -> Any:
    import jinja2

    source = resources.files(__package__).joinpath("catalogue.html").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
