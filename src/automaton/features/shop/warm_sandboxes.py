"""Sets up the sandbox for a service's next order in advance, so that the buyer need not wait.

Nothing runs in it before that order's request is there, and it serves no other.
"""

import asyncio
from dataclasses import dataclass

from automaton.core.base import Core
from automaton.features.shop.bodies import Body
from automaton.features.shop.fulfilment import run_command
from automaton.features.shop.services import Service, Services
from automaton.sandbox.shell import Shell
from automaton.sandbox.vault import Vault

_KEPT_SECONDS = 60


@dataclass(frozen=True)
class _WarmSandbox:
    made_from: object
    request: asyncio.Future[Body]
    run: asyncio.Task[Body]


class WarmSandboxes:
    def __init__(self, core: Core, shell: Shell) -> None:
        self._core = core
        self._shell = shell
        self._services = Services(core.database)
        self._waiting: dict[str, _WarmSandbox] = {}
        self.tasks: set[asyncio.Task[Body]] = set()

    def warm(self, service: Service) -> None:
        if not service.works_on_credit or service.name in self._waiting:
            return
        loop, files = asyncio.get_running_loop(), self._services.files(service.name)
        request: asyncio.Future[Body] = loop.create_future()
        run = loop.create_task(run_command(self._core, self._shell, service, files, request))
        self._waiting[service.name] = sandbox = _WarmSandbox(self._made_from(service), request, run)
        expiry = loop.call_later(_KEPT_SECONDS, request.cancel)

        def forget(_: object) -> None:
            expiry.cancel()
            self.tasks.remove(run)
            if self._waiting.get(service.name) is sandbox:
                del self._waiting[service.name]
            if not run.cancelled():
                run.exception()  # Without an order it is nobody's, and the next one meets it anew.

        self.tasks.add(run)
        run.add_done_callback(forget)

    def take(self, service: Service, request: Body) -> asyncio.Task[Body] | None:
        """Start the command in the sandbox that waits, if that is still as it should be."""
        sandbox = self._waiting.pop(service.name, None)
        if sandbox is None or sandbox.request.done() or sandbox.run.done():
            return None
        if sandbox.made_from != self._made_from(service):
            sandbox.request.cancel()
            return None
        sandbox.request.set_result(request)
        return sandbox.run

    def unused(self) -> list[asyncio.Task[Body]]:
        return [sandbox.run for sandbox in self._waiting.values()]

    def _made_from(self, service: Service) -> object:
        core = self._core
        return service.publication, service.edition, core.settings.sandbox, Vault(core.home).read()
