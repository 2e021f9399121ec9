"""Answers those who only look: the catalogue in its forms, and each service's offer."""

from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from automaton.core.base import Core
from automaton.core.routes import Route
from automaton.features.shop.funnel import Funnel
from automaton.features.shop.listing import Listing
from automaton.features.shop.services import Service, Services
from automaton.money import x402


class CatalogueRoutes:
    def __init__(self, core: Core, listing: Callable[[], Listing]) -> None:
        self._listing = listing
        self._services = Services(core.database)
        self._funnel = Funnel(core)

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/", self._page),
            Route("GET", "/services", self._catalogue),
            Route("GET", "/.well-known/x402", self._resources),
            Route("GET", "/openapi.json", self._openapi),
        ]

    def offer(self, service: Service, request: Request, error: str) -> Response:
        first, second = self._listing().demands(service, error)
        return JSONResponse(first, 402, {x402.DEMAND_HEADER: x402.encode(second)})

    async def _page(self, request: Request) -> Response:
        if "application/json" in request.headers.get("accept", ""):
            return await self._catalogue(request)
        listing, services = self._listing(), self._viewed()
        catalogue = listing.catalogue(services)
        return HTMLResponse(_template().render(catalogue, network=listing.network, listed=services))

    async def _catalogue(self, _: Request) -> Response:
        return JSONResponse(self._listing().catalogue(self._viewed()))

    async def _resources(self, _: Request) -> Response:
        listed = self._listing().catalogue(self._viewed())["services"]
        return JSONResponse({"version": 1, "resources": [service["url"] for service in listed]})

    async def _openapi(self, _: Request) -> Response:
        return JSONResponse(self._listing().openapi(self._viewed()))

    def _viewed(self) -> list[Service]:
        services = self._services.on_sale()
        self._funnel.note_view(service.name for service in services)
        return services


@cache
def _template() -> Any:
    import jinja2

    source = resources.files(__package__).joinpath("catalogue.html").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
