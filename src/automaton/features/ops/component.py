"""Runs notifications, alerts, the check for updates and the metrics server."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any

from automaton.agent.component import Component, Kernel
from automaton.agent.heartbeat import Task
from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.core.workers import Routine, Workers
from automaton.features.ops import METRICS
from automaton.features.ops.alerts import alerts, daily_digest
from automaton.features.ops.notifier import Notifier
from automaton.features.ops.updates import UpdateCheck
from automaton.features.shop.public import Location

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


class Operations(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._notifier = Notifier(self.core)
        self._metrics = MetricsServer(self.core)

    def tasks(self) -> Sequence[Task]:
        funds = self.kernel.resources.gate.funds
        return [
            Task("updates", UpdateCheck(self.core).run),
            alerts(self.core, funds),
            daily_digest(self.core),
        ]

    def routines(self, workers: Workers) -> Sequence[Routine]:
        async def notify() -> None:
            self._notifier.send_what_is_due(workers.once)

        return [Routine(notify, self._notifier.triggered)]

    async def listen(self) -> None:
        await self._metrics.follow_settings()

    async def stop_listening(self) -> None:
        await self._metrics.aclose()


class MetricsServer:
    """Serves `/metrics` while `metrics.port` is set, apart from the public port."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._serving = AsyncExitStack()
        self._open_at: tuple[str, int] | None = None

    async def follow_settings(self) -> None:
        core = self._core
        host, port = METRICS.of(core.settings).host, METRICS.of(core.settings).port
        # A proxy may lead strangers to the shop's port, even while the shop is closed.
        is_the_shops = port == Location(core).port
        if (host, port) != self._open_at or is_the_shops:
            await self.aclose()
        try:
            if is_the_shops:
                raise AutomatonError(f"Port {port} is the shop's.")
            if port and not self._open_at:
                await self._open(host, port)
        except AutomatonError as error:
            text = f"Metrics are not served. {error} Change `metrics.port`."
            core.notices.tell(NoticeKind.FAULT, text, dedupe_key="metrics")
        else:
            core.notices.clear("metrics")

    async def aclose(self) -> None:
        await self._serving.aclose()
        self._open_at = None

    async def _open(self, host: str, port: int) -> None:
        from automaton.core.serving import listen, serving

        listener = listen(port, host)
        application = _application(self._core, host)
        await self._serving.enter_async_context(serving(application, listener, guarded=True))
        self._open_at = (host, port)


def _application(core: Core, host: str) -> Any:
    from starlette.applications import Starlette
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.responses import Response
    from starlette.routing import Route

    from automaton.features.ops.metrics import CONTENT_TYPE, AgentMetrics

    async def scrape(_: object) -> Response:
        return Response(AgentMetrics(core).exposition(), media_type=CONTENT_TYPE)

    # Or a web page could read them by pointing its own name at this machine.
    names = _LOOPBACK if {host, f"[{host}]"} & set(_LOOPBACK) else ["*"]
    return TrustedHostMiddleware(Starlette(routes=[Route("/metrics", scrape)]), names)
