"""Provides Python environments: the agent's own, an order's, and shared ones for services."""

import asyncio
import hashlib
import json
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from automaton.core.base import Core
from automaton.core.clock import HOUR
from automaton.core.errors import AutomatonError
from automaton.core.home import scratch_folder
from automaton.features.coding.building import (
    Build,
    checked_requirements,
    name_of,
    packages_in,
    system_python,
)
from automaton.features.coding.mirror import owners_mirror
from automaton.features.coding.store import (
    OWN_PACKAGES,
    EnvironmentStore,
    Packages,
    is_usable,
    own_packages,
)
from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.environment import LOCAL_PYTHON
from automaton.sandbox.files import Folder
from automaton.sandbox.shell import Shell

MOST_ORDER_BYTES = 2**30
"""For the downloads and the environment together."""
_LEASE_SECONDS = HOUR


class Environments:
    def __init__(self, core: Core, shell: Shell) -> None:
        self._core = core
        self._shell = shell
        self._store = EnvironmentStore(core.home)

    async def ready(self, requirements: Sequence[str], built: str = "") -> Path:
        """Give the environment with these requirements, for `Shell.apart`. Build it if need be.

        It stays for an hour at least. Ask again for each command, which is quick. `built` is the
        name of an earlier answer, which is given again even if the owner's mirror has changed.
        """
        build = self._plan(Packages(checked_requirements(requirements)))
        earlier, now = self._core.home.environments / built, self._core.clock.now()
        folder = earlier if built and is_usable(earlier) else self._place_of(build)
        # Without the lock, or an order would wait for another's build.
        if not (is_usable(folder) and folder.stat().st_mtime > now + _LEASE_SECONDS):
            async with self._changing():
                await self._provide(build, folder, needed_until=now + 2 * _LEASE_SECONDS)
        return folder

    async def install(self, *requirements: str) -> list[str]:
        """Add to the agent's own environment, or only rebuild it. List the pins that are new."""
        async with self._changing():
            before, own = own_packages(self._core), self._core.home.python
            previous = own.resolve() if is_usable(own) else None
            build = self._plan(_with(before, requirements), previous)
            folder = self._place_of(build)
            await self._provide(build, folder, needed_until=self._core.clock.now())
            after = packages_in(Folder(folder), ".")
            self._store.link_own(folder)
            self._keep(after)
        return _new_pins(before, after)

    async def install_apart(self, requirements: Sequence[str], own: Folder) -> list[str]:
        """Add to the environment in a stranger's folder, which shares nothing and ends with it."""
        await self._shell.backend()
        before = Packages()
        with suppress(SandboxError, ValueError):
            before = packages_in(own, LOCAL_PYTHON)
        build = self._plan(_with(before, requirements))
        # Not in the stranger's folder, where its files could steer uv or learn the mirror's login.
        with _disk_errors(), scratch_folder() as workshop:
            draft = await build.run(workshop, most_bytes=MOST_ORDER_BYTES)
            after = packages_in(Folder(draft), ".")
            with suppress(FileNotFoundError):
                (own.root / LOCAL_PYTHON).rename(workshop / "replaced")
            draft.rename(own.root / LOCAL_PYTHON)
        return _new_pins(before, after)

    async def remove(self, names: Sequence[str] | None) -> None:
        """Drop some of the agent's packages, or all. Its next command rebuilds what is left."""
        async with self._changing():
            before, home = own_packages(self._core), self._core.home
            asked = {name_of(each): each for each in before.requirements}
            for name in list(asked) if names is None else set(map(name_of, names)):
                if not asked.pop(name, None):
                    raise AutomatonError(
                        f"The agent did not ask for {name}. `automaton packages list` shows what "
                        "it did, and what another package needs goes with that one."
                    )
            home.python.unlink(missing_ok=True)
            if names is None:
                self._store.prune(self._core.clock.now(), kept_seconds=0)
            dropped = set(map(name_of, before.requirements)) - set(asked)
            pins = [pin for pin in before.pins if asked and name_of(pin) not in dropped]
            self._keep(Packages(tuple(asked.values()), tuple(pins)))

    def _keep(self, packages: Packages) -> None:
        self._core.database.keep(OWN_PACKAGES, asdict(packages))
        self._core.notices.clear(OWN_PACKAGES)

    def _plan(self, wanted: Packages, previous: Path | None = None) -> Build:
        return Build(self._core, self._shell, wanted, system_python(), owners_mirror(), previous)

    def _place_of(self, build: Build) -> Path:
        key = json.dumps([build.wanted.requirements, str(build.python), build.mirror.identity])
        return self._core.home.environments / hashlib.sha256(key.encode()).hexdigest()[:20]

    async def _provide(self, build: Build, folder: Path, *, needed_until: float) -> None:
        store = self._store
        if is_usable(folder):
            needed_until = max(needed_until, folder.stat().st_mtime)
        else:
            for remains in (folder, store.workshop / "draft"):
                store.discard(remains)
            for needed in (folder.parent, store.workshop):
                needed.mkdir(exist_ok=True)
            (await build.run(store.workshop)).rename(folder)
        os.utime(folder, (needed_until, needed_until))

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        """Hold the store's lock, and tidy up afterwards, however the change ended."""
        with _disk_errors():
            async with self._store.locked():
                try:
                    yield
                finally:
                    await asyncio.to_thread(self._store.prune, self._core.clock.now())


def _with(packages: Packages, more: Sequence[str]) -> Packages:
    return Packages(checked_requirements(more, earlier=packages.requirements), packages.pins)


def _new_pins(before: Packages, after: Packages) -> list[str]:
    return [pin for pin in after.pins if pin not in before.pins]


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AutomatonError(f"The Python packages were not changed: {error.strerror}.") from None
