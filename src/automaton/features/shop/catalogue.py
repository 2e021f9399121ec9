"""Answers those who only look: the catalogue in its forms, each service's offer and example."""

from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from automaton.core.base import Core
from automaton.core.routes import RequestRefusedError, Route
from automaton.core.text import printable
from automaton.features.shop import formats
from automaton.features.shop.bodies import Body
from automaton.features.shop.buy_command import KEY_VARIABLE, buy_command
from automaton.features.shop.declaration import HOLD_SECONDS
from automaton.features.shop.funnel import Funnel
from automaton.features.shop.listing import DISCLOSURE, Listing
from automaton.features.shop.location import service_url
from automaton.features.shop.openapi import GUIDANCE, openapi
from automaton.features.shop.services import JSON, TEXT, Service, Services
from automaton.money import x402

_SHOWN_IN_A_BROWSER = (TEXT, JSON, "image/png", "image/jpeg", "image/gif", "image/webp")
_TELLING_BYTES = 4096
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">'
    '<rect y="1" width="16" height="14" rx="4" fill="#2563eb"/>'
    '<path d="M5 6v3M11 6v3" stroke="#fff" stroke-width="2" stroke-linecap="round"/></svg>'
)


class CatalogueRoutes:
    def __init__(self, core: Core, listing: Callable[[], Listing]) -> None:
        self._home = core.home
        self._listing = listing
        self._services = Services(core.database)
        self._funnel = Funnel(core)

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/", self._page),
            Route("GET", "/services", self._catalogue),
            Route("GET", "/services/{name}/example/{side}", self._example),
            Route("GET", "/.well-known/x402", self._resources),
            Route("GET", "/openapi.json", self._openapi),
            Route("GET", "/favicon.svg", self._icon),
        ]

    def offer(self, service: Service, request: Request, error: str) -> Response:
        listing, by_get = self._listing(), request.method != "POST"
        first, second = listing.demands(service, error, by_get=by_get)
        headers = {x402.DEMAND_HEADER: x402.encode(second)}
        if by_get and _is_from_browser(request):
            return HTMLResponse(_page_of(listing, [service], is_offer=True), 402, headers)
        return Response(to_json(first), 402, headers, JSON)

    async def _page(self, request: Request) -> Response:
        if JSON in request.headers.get("accept", ""):
            return await self._catalogue(request)
        return HTMLResponse(_page_of(self._listing(), self._viewed(), is_offer=False))

    async def _catalogue(self, request: Request) -> Response:
        own_check = "check" in request.query_params  # Of the public address, and so no view.
        services = self._services.on_sale() if own_check else self._viewed()
        return JSONResponse(self._listing().catalogue(services))

    async def _example(self, request: Request) -> Response:
        service, side = self._services.get(request.path_params["name"]), request.path_params["side"]
        missing = RequestRefusedError(404, "There is no such example. See /services.")
        if not (service and service.on_sale and side in ("input", "output")):
            raise missing
        declared = getattr(self._listing().declaration(service), side)
        content = self._services.example(service.name, side) or declared.example.encode()
        if not content:
            raise missing
        media_type = declared.media_type
        if media_type.endswith("*"):
            media_type = await formats.type_of(Body(self._home, content[:_TELLING_BYTES]))
        disposition = "inline" if media_type in _SHOWN_IN_A_BROWSER else "attachment"
        return Response(content, 200, {"content-disposition": disposition}, media_type)

    async def _resources(self, _: Request) -> Response:
        base_url = self._listing().base_url
        urls = [service_url(base_url, service.name) for service in self._viewed()]
        return JSONResponse({"version": 1, "resources": urls, "instructions": GUIDANCE})

    async def _openapi(self, _: Request) -> Response:
        return JSONResponse(openapi(self._listing(), self._viewed()))

    async def _icon(self, _: Request) -> Response:
        return Response(_ICON, media_type="image/svg+xml")

    def _viewed(self) -> list[Service]:
        services = self._services.on_sale()
        self._funnel.note_view(service.name for service in services)
        return services


def _is_from_browser(request: Request) -> bool:
    """Say whether a person looks. Some HTTP libraries also ask for HTML unless told otherwise."""
    headers = request.headers
    return "text/html" in headers.get("accept", "") and "Mozilla" in headers.get("user-agent", "")


def _page_of(listing: Listing, services: list[Service], *, is_offer: bool) -> str:
    page: str = _template().render(
        listing=listing,
        services=[(s, listing.declaration(s), buy_command(listing, s)) for s in services],
        is_offer=is_offer,
        root=".." if is_offer else ".",
        disclosure=DISCLOSURE,
        key_variable=KEY_VARIABLE,
        hold_seconds=HOLD_SECONDS,
    )
    return page


@cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["printable"] = printable
    environment.filters["indented"] = lambda value: to_json(value, indent=2).decode()
    source = resources.files(__package__).joinpath("catalogue.html").read_text(encoding="utf-8")
    return environment.from_string(source)
