"""Runs services' refresh commands when they are due, and keeps their Python environments built."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import HOUR, MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Reason
from automaton.core.notices import NoticeKind
from automaton.core.retries import FAILURES_BEFORE_NOTICE, Retries
from automaton.core.schedules import next_occurrence
from automaton.core.switch import Control
from automaton.core.text import Exposure, excerpt
from automaton.features.coding.public import size_of
from automaton.features.shop import service_data
from automaton.features.shop.fulfilment import python_for
from automaton.features.shop.service_data import DATA_FOLDER, DATA_VARIABLE, has_data, lent_data
from automaton.features.shop.services import Service, ServiceFile, Services
from automaton.features.shop.snapshot import lay_out
from automaton.sandbox.confinement import HaltedError
from automaton.sandbox.shell import Shell

REFRESH_SECONDS = 5 * MINUTE
MOST_DATA_BYTES = 200 * 2**20


@asynccontextmanager
async def refreshed(
    core: Core, shell: Shell, service: Service, files: Sequence[ServiceFile]
) -> AsyncIterator[Service]:
    """Run the refresh on a copy of the data so far. Yields the service with the new data."""
    assert service.refresh
    python, began = await python_for(core, shell, service), core.clock.now()
    with service_data.new_edition(core.home) as folder, ExitStack() as lent:
        data, command, shown = folder / DATA_FOLDER, service.refresh, []
        if has_data(core.home, service):
            # In the sandbox, where a link that an earlier run left leads nowhere.
            shown = [lent.enter_context(lent_data(core.home, service))]
            command = f"cp -pR {shlex.quote(f'{shown[0]}/.')} {DATA_FOLDER} || exit\n{command}"
        lay_out(files, folder)
        apart = shell.apart(
            folder, python=python, shown=shown, variables={DATA_VARIABLE: str(data)}
        )
        done = await apart.run(command, REFRESH_SECONDS, service=service.name)
        if done.halted:
            raise HaltedError(f"The refresh was ended: {done.cut_short}.")
        if not done.succeeded:
            raise AutomatonError(f"The refresh failed. {done.report[-600:]}")
        # To show an order a link would be to show it what the link points to.
        if data.is_symlink() or not data.is_dir() or not any(data.iterdir()):
            raise AutomatonError(f"The refresh left nothing in ./{DATA_FOLDER}. Write there.")
        if await asyncio.to_thread(size_of, folder) > MOST_DATA_BYTES:
            raise AutomatonError(f"The refresh left over {MOST_DATA_BYTES // 2**20} MB.")
        yield replace(service, edition=folder.name, refreshed_at=began)


class Refresher:
    def __init__(
        self, core: Core, shell: Shell, start: Callable[[Coroutine[Any, Any, None]], None]
    ) -> None:
        self._core = core
        self._shell = shell
        self._start = start
        self._services = Services(core.database)
        self._retries = Retries(core.database, core.clock)
        self._under_way: set[str] = set()
        self._built_at: dict[str, float] = {}

    async def poll(self) -> None:
        """Start what is due. It costs no money, so it goes on in every tier, but not in a pause."""
        await self._remove_old_data()
        if self._core.switch.position is Control.ACTIVE:
            for service in filter(self._needs_work, self._services.on_sale()):
                self._under_way.add(service.name)
                self._start(self._look_after(service))

    def _needs_work(self, service: Service) -> bool:
        # Asking for an environment is what keeps it from being removed.
        unasked_for = abs(self._core.clock.now() - self._built_at.get(service.name, 0))
        due = self._is_stale(service) or (service.requirements and unasked_for > HOUR / 2)
        idle = service.name not in self._under_way
        return bool(due and idle and self._retries.is_due(upkeep_job(service.name)))

    def _is_stale(self, service: Service) -> bool:
        if not service.every:
            return False
        now, last = self._core.clock.now(), service.refreshed_at
        waits = last <= now < next_occurrence(service.every, last, self._core.zone)
        return not (waits and has_data(self._core.home, service))

    async def _look_after(self, service: Service) -> None:
        core, job = self._core, upkeep_job(service.name)
        try:
            with suppress(HaltedError):
                await python_for(core, self._shell, service)
                self._built_at[service.name] = core.clock.now()
                if self._is_stale(service):
                    files = self._services.files(service.name)
                    async with refreshed(core, self._shell, service, files) as renewed:
                        self._services.renew_data(service, renewed)
                self._retries.clear(job)
                core.notices.clear(job)
        except (AutomatonError, OSError) as error:
            self._note_failure(service, excerpt(str(error), 800))
        finally:
            self._under_way.discard(service.name)

    def _note_failure(self, service: Service, problem: str) -> None:
        core, job = self._core, upkeep_job(service.name)
        retry = self._retries.failed(job, problem, first=MINUTE, longest=HOUR)
        if retry.failures == FAILURES_BEFORE_NOTICE:
            sells = ", and it sells older data" if has_data(core.home, service) else ""
            text = f"The service {service.name} cannot be kept up to date{sells}. {problem}"
            core.notices.tell(NoticeKind.FAULT, text, dedupe_key=job)
            core.inbox.post(Reason.NEWS, text, slot=job, exposure=Exposure.OUTSIDE)
            core.process.nudge()

    async def _remove_old_data(self) -> None:
        if not (folders := service_data.editions(self._core.home)):
            return
        with ExitStack() as locks:
            # The transaction keeps another process from naming a folder meanwhile.
            with self._core.database.transaction():
                in_use = {service.edition for service in self._services.on_sale()}
                unused = service_data.take_unused(folders, in_use, locks)
            if unused:
                await asyncio.to_thread(service_data.remove_all, unused)


def upkeep_job(service: str) -> str:
    return f"service:{service}"
