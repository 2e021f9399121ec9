"""Keeps the shop's door open at the address that the settings name, while it has business."""

from contextlib import AsyncExitStack

from automaton.core.base import Core
from automaton.core.clock import MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.http import NoReplyError, Request
from automaton.core.notices import NoticeKind
from automaton.sandbox.ports import Exposures, Servers
from automaton.sandbox.shell import Shell
from automaton.shop.back_office import BackOffice
from automaton.shop.counter import Counter
from automaton.shop.location import Location
from automaton.shop.services import Services
from automaton.shop.workshop import Worker
from automaton.treasury.bank import Bank

_PROOF_SECONDS = 10 * MINUTE


class Storefront:
    def __init__(
        self, core: Core, bank: Bank, shell: Shell, worker: Worker, servers: Servers
    ) -> None:
        self._servers = servers
        self._core = core
        self._bank = bank
        self._services = Services(core.database)
        self._location = Location(core)
        self.office = BackOffice(core, bank, worker)
        self._counter = Counter(core, bank, shell, self.office)
        self._door = AsyncExitStack()
        self._open_at: tuple[str, int] | None = None

    async def follow_settings(self) -> None:
        """An agent that never sold anything takes no port."""
        settings = self._core.settings
        selling = settings.network != "none" and self._services.ever_sold()
        in_business = selling or Exposures(self._core).all()
        wanted = (settings.shop.host, settings.shop.port) if in_business else None
        if wanted != self._open_at:
            await self._door.aclose()
            self._open_at = None
            if wanted:
                await self._open(*wanted)
        if self._open_at and selling:
            await self._check_readiness()

    async def close(self) -> None:
        await self._door.aclose()
        await self._counter.close()
        await self.office.close()
        self._open_at = None

    async def _open(self, host: str, port: int) -> None:
        # The web server's libraries load only for an agent that sells.
        from automaton.core.serving import listen, serving
        from automaton.shop.front import Front

        notices = self._core.notices
        try:
            listener = listen(port, host)
        except AutomatonError as error:
            text = f"The shop is closed. {error} Change `shop.port`."
            return notices.tell(NoticeKind.FAULT, text, standing="shop:door")
        application = Front(self._core, self._counter, self.office).application(self._servers)
        await self._door.enter_async_context(serving(application, listener, guarded=True))
        self._open_at = (host, port)
        notices.clear("shop:door")

    async def _check_readiness(self) -> None:
        core, proven_at = self._core, self._location.proven_at
        connection, url = self._bank.wallet.connect(), core.settings.shop.public_url
        if connection.facilitator:
            core.notices.clear("shop:facilitator")
        else:
            text = "The shop can take no payment until you set `chain.facilitator_url`."
            core.notices.tell(NoticeKind.FAULT, text, standing="shop:facilitator")
        if url is None:
            return core.notices.clear("shop:url")
        if proven_at is not None and core.clock.now() < proven_at + _PROOF_SECONDS:
            return None
        try:
            reply = await self._bank.wallet.http.send(
                Request("GET", f"{url}/services", timeout_seconds=5)
            )
            ours = reply.json_object().get("address") == connection.address
            problem = None if ours else f"It answers HTTP {reply.status}, but not with this shop."
        except NoReplyError as error:
            problem = str(error)
        self._location.note_proof(url, leads_here=problem is None)
        if problem:
            text = f"`shop.public_url` is not advertised, since it does not lead here. {problem}"
            core.notices.tell(NoticeKind.FAULT, text, standing="shop:url")
        else:
            core.notices.clear("shop:url")
