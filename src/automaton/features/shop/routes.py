"""Answers the shop's HTTP requests."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, closing
from functools import partial

from starlette import routing
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from automaton.core.base import Core
from automaton.core.errors import AutomatonError, InputError
from automaton.core.routes import RequestRefusedError, Route
from automaton.features.shop.bodies import Body
from automaton.features.shop.catalogue import CatalogueRoutes
from automaton.features.shop.collection import PaymentPayload, error_code, read_payload
from automaton.features.shop.funnel import Funnel
from automaton.features.shop.losses import Loss, TurnedAwayError
from automaton.features.shop.order_intake import NO_SUCH_SERVICE, OrderIntake
from automaton.features.shop.order_request import OrderRequest, discard, receive
from automaton.features.shop.orders import RESULTS_KEPT_DAYS, Order, Orders, OrderStage
from automaton.features.shop.ports import Servers
from automaton.features.shop.reverse_proxy import ReverseProxy
from automaton.features.shop.services import Services
from automaton.money import x402
from automaton.money.payments import Payments
from automaton.money.wallet import NoNetworkError

_EXPIRED = "invalid_exact_evm_payload_authorization_valid_before"
_INERT = [
    (b"x-content-type-options", b"nosniff"),
    (
        b"content-security-policy",
        b"default-src 'none'; img-src 'self'; style-src 'unsafe-inline'; sandbox allow-downloads",
    ),
    (b"cache-control", b"no-store"),
    (b"referrer-policy", b"no-referrer"),
]
_FOR_ANY_SITE = re.compile(r"/(services(/.*)?|orders/.*|openapi\.json|\.well-known/.*)?")


class ShopRoutes:
    def __init__(self, core: Core, intake: OrderIntake) -> None:
        self._home = core.home
        self._intake = intake
        self._funnel = Funnel(core)
        self._catalogue = CatalogueRoutes(core, intake.listing)
        self._orders = Orders(core.database, core.clock)
        self._payments = Payments(core.database, core.clock)
        self._services = Services(core.database)

    def application(self, servers: Servers, guests: Sequence[Route]) -> ASGIApp:
        own = [Middleware(_InertPages)]
        routes = [
            *(
                routing.Route(each.path, each.answer, methods=[each.method], middleware=own)
                for each in (*self._own_routes(), *self._catalogue.routes(), *guests)
            ),
            routing.Mount("/ports", ReverseProxy(servers)),
        ]
        handlers = dict.fromkeys((HTTPException, AutomatonError, Exception), _explain)
        return _OpenToOtherSites(Starlette(routes=routes, exception_handlers=handlers))

    def _own_routes(self) -> list[Route]:
        return [
            Route("POST", "/services/{name}", self._buy),
            Route("GET", "/services/{name}", self._buy),
            Route("GET", "/orders/{token}", self._status),
        ]

    async def _buy(self, request: Request) -> Response:
        name = request.path_params["name"]
        try:
            async with AsyncExitStack() as until_answered:
                if (purchase := await self._read(name, request, until_answered)) is None:
                    self._funnel.note_offer(name)
                    return self._offer(name, request, "Payment is required.")
                order = await self._intake.take(purchase, request.is_disconnected)
            if order.stage in (OrderStage.REFUSED, OrderStage.UNPAID):
                raise RequestRefusedError(402, error_code(order.remark or _EXPIRED))
        except RequestRefusedError as refusal:
            if refusal.status != 402:
                raise
            return self._offer(name, request, str(refusal))
        response = self._standing(order, purchase.payload.version)
        response.background = BackgroundTask(self._intake.expect_another, name)
        return response

    async def _read(
        self, name: str, request: Request, until: AsyncExitStack
    ) -> OrderRequest | None:
        """Give None if it brings no payment. Such a request is judged by nothing but its size."""
        if (service := self._services.get(name)) is None:
            raise RequestRefusedError(404, NO_SUCH_SERVICE)
        try:
            if (payload := _payment_in(request)) is None:
                await discard(request, self._intake.require_on_sale(name))
                return None
            admit = partial(self._intake.admit_large, name, payload, until)
            return await receive(request, self._home, service, payload, admit)
        except TurnedAwayError as error:
            self._funnel.note_loss(name, error.loss, error.detail, payer=error.payer, request=b"")
            raise

    def _offer(self, name: str, request: Request, error: str) -> Response:
        return self._catalogue.offer(self._intake.require_on_sale(name), request, error)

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
            if (result := self._orders.body(order, self._home)) is None:
                raise RequestRefusedError(410, f"Results are kept for {RESULTS_KEPT_DAYS} days.")
            if result.path is None:
                return Response(result.whole(), 200, headers, result.media_type)
            headers["content-length"] = str(result.size)
            return StreamingResponse(_streamed(result), 200, headers, result.media_type)
        url = f"{listing.base_url}/orders/{order.token}"
        if order.stage.awaits_payment or order.stage in (OrderStage.QUEUED, OrderStage.WORKING):
            standing = {"status": "working" if paid else "pending", "status_url": url}
            return JSONResponse(standing, 202, headers | {"location": url, "retry-after": "2"})
        status = {OrderStage.FAILED: "refunding", OrderStage.REFUSED: "failed"}.get(
            order.stage, order.stage
        )
        error = "The payment was not settled, so nothing was charged." if unpaid else order.remark
        return JSONResponse({"status": status, "error": error, "status_url": url}, 422, headers)


def _payment_in(request: Request) -> PaymentPayload | None:
    try:
        # A reply to HEAD has no body, so it could deliver nothing.
        return None if request.method == "HEAD" else read_payload(request.headers)
    except InputError as error:
        raise TurnedAwayError(400, str(error), Loss.BAD_PAYMENT) from None


async def _streamed(result: Body) -> AsyncIterator[bytes]:
    with closing(result):
        for chunk in result.chunks():
            yield chunk
            await asyncio.sleep(0)  # A quick reader must not hold up the other orders.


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


class _OpenToOtherSites:
    """Lets a page on any site read the listings, pay, and read the receipt or the error.

    That is safe because the shop has no cookies: each request brings its own payment.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        readable = [x402.DEMAND_HEADER, *x402.RECEIPT_HEADERS.values(), "location", "retry-after"]
        self._open_app = CORSMiddleware(
            app,
            allow_origins=["*"],
            allow_methods=["GET", "HEAD", "POST"],
            allow_headers=["*"],
            expose_headers=readable,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._open_app if _FOR_ANY_SITE.fullmatch(scope["path"]) else self._app
        await app(scope, receive, send)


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
    headers = {
        503: {"retry-after": "10"},
        429: {"retry-after": "60"},
        405: {"allow": "GET, POST"},
    }.get(status, {})
    if status in (408, 413):
        headers = {"connection": "close"}
    return JSONResponse({"error": text}, status, headers)
