"""Serves `/metrics` while `metrics.port` is set, at a door of its own."""

from contextlib import AsyncExitStack
from typing import Any

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.features.ops import METRICS
from automaton.features.shop.public import Location

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


class MetricsServer:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._door = AsyncExitStack()
        self._open_at: tuple[str, int] | None = None

    async def follow_settings(self) -> None:
        core = self._core
        host, port = METRICS.of(core.settings).host, METRICS.of(core.settings).port
        # A proxy may lead strangers to the shop's port, even while the shop is closed.
        shops = port == Location(core).port
        if (host, port) != self._open_at or shops:
            await self.aclose()
        try:
            if shops:
                raise AutomatonError(f"Port {port} is the shop's.")
            if port and not self._open_at:
                await self._open(host, port)
        except AutomatonError as error:
            text = f"Metrics are not served. {error} Change `metrics.port`."
            core.notices.tell(NoticeKind.FAULT, text, dedupe_key="metrics")
        else:
            core.notices.clear("metrics")

    async def aclose(self) -> None:
        await self._door.aclose()
        self._open_at = None

    async def _open(self, host: str, port: int) -> None:
        from automaton.core.serving import listen, serving

        listener = listen(port, host)
        application = _application(self._core, host)
        await self._door.enter_async_context(serving(application, listener, guarded=True))
        self._open_at = (host, port)


def _application(core: Core, host: str) -> Any:
    from starlette.applications import Starlette
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.responses import Response
    from starlette.routing import Route

    from automaton.features.ops.metrics import CONTENT_TYPE, exposition

    async def scrape(_: object) -> Response:
        return Response(exposition(core), media_type=CONTENT_TYPE)

    # Or a web page could read them by pointing its own name at this machine.
    names = _LOOPBACK if {host, f"[{host}]"} & set(_LOOPBACK) else ["*"]
    return TrustedHostMiddleware(Starlette(routes=[Route("/metrics", scrape)]), names)
