"""Keeps the agent's public port open at the address that the settings name."""

import socket
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.http import HttpRequest, NoReplyError
from automaton.core.notices import NoticeKind
from automaton.core.routes import Route
from automaton.features.shop import SHOP
from automaton.features.shop.collection import Collector
from automaton.features.shop.location import Location
from automaton.features.shop.order_agent import ModelWorker
from automaton.features.shop.order_intake import OrderIntake
from automaton.features.shop.order_worker import OrderWorker
from automaton.features.shop.ports import ExposedPorts, Servers
from automaton.features.shop.services import Services
from automaton.money.bank import Bank
from automaton.sandbox.shell import Shell

_PROOF_SECONDS = 10 * MINUTE


class ShopServer:
    def __init__(
        self,
        core: Core,
        bank: Bank,
        shell: Shell,
        worker: ModelWorker,
        servers: Servers,
        routes: Callable[[], list[Route]],
    ) -> None:
        self._servers = servers
        self._core = core
        self._bank = bank
        self._services = Services(core.database)
        self._location = Location(core)
        collector = Collector(core, bank)
        self.worker = OrderWorker(core, bank, shell, worker, collector)
        self.intake = OrderIntake(core, bank, collector, self.worker)
        self._routes = routes
        self._port_stack = AsyncExitStack()
        self._open_at: tuple[str, int] | None = None

    async def follow_settings(self) -> None:
        """Open, move or close the port. With no wallet and no exposed server, it takes none."""
        settings = self._core.settings
        has_wallet = settings.network != "none"
        in_business = has_wallet or ExposedPorts(self._core).all()
        wanted = (SHOP.of(settings).host, self._location.port) if in_business else None
        if wanted != self._open_at:
            await self._port_stack.aclose()
            self._open_at = None
            if wanted:
                await self._open(*wanted)
        if self._open_at and has_wallet:
            if self._services.has_any():
                self._check_facilitator()
            await self._check_public_url()

    async def close(self) -> None:
        await self.worker.close()  # First, so that waiting buyers get their answers.
        await self._port_stack.aclose()
        await self.worker.close()
        self._open_at = None

    async def _open(self, host: str, port: int) -> None:
        # The web server's libraries load only for an agent that has a door.
        from automaton.core.serving import serving
        from automaton.features.shop.routes import ShopRoutes

        notices = self._core.notices
        try:
            listener = self._listen(host, port)
        except AutomatonError as error:
            text = f"The shop is closed. {error} Change `shop.port`."
            return notices.tell(NoticeKind.FAULT, text, dedupe_key="shop:door")
        front = ShopRoutes(self._core, self.intake)
        application = front.application(self._servers, self._routes())
        await self._port_stack.enter_async_context(serving(application, listener, guarded=True))
        self._open_at = (host, self._location.port)
        notices.clear("shop:door")

    def _listen(self, host: str, port: int) -> socket.socket:
        from automaton.core.serving import listen

        if self._location.is_pinned:
            return listen(port, host)
        with suppress(AutomatonError):
            return listen(port, host)
        listener = listen(0, host)
        self._location.move_to(listener.getsockname()[1])
        if self._services.has_any():
            text = f"Port {port} is taken, so the shop has moved to {self._location.url}."
            self._core.notices.tell(NoticeKind.FAULT, f"{text} Set `shop.port` to choose one.")
        return listener

    def _check_facilitator(self) -> None:
        core = self._core
        if self._bank.wallet.connect().facilitator:
            core.notices.clear("shop:facilitator")
        else:
            text = "The shop can take no payment until you set `chain.facilitator_url`."
            core.notices.tell(NoticeKind.FAULT, text, dedupe_key="shop:facilitator")

    async def _check_public_url(self) -> None:
        core, proven_at = self._core, self._location.proven_at
        url = SHOP.of(core.settings).public_url
        if url is None:
            return core.notices.clear("shop:url")
        if proven_at is not None and core.clock.now() < proven_at + _PROOF_SECONDS:
            return None
        try:
            answer = await foreign_answer(self._bank, url, 5)
            problem = answer and f"It {answer}."
        except NoReplyError as error:
            problem = str(error)
        self._location.note_proof(url, leads_here=problem is None)
        if problem:
            text = f"`shop.public_url` is not advertised, since it does not lead here. {problem}"
            core.notices.tell(NoticeKind.FAULT, text, dedupe_key="shop:url")
        else:
            core.notices.clear("shop:url")


async def foreign_answer(bank: Bank, url: str, seconds: float) -> str | None:
    """Say what answers at a URL, unless it is this shop. Raises NoReplyError if nothing does."""
    request = HttpRequest("GET", f"{url}/services?check", timeout_seconds=seconds)
    reply = await bank.wallet.http.send(request)
    ours = reply.json_object().get("address") == bank.wallet.connect().address
    return None if ours else f"answers HTTP {reply.status}, but not with this shop"
