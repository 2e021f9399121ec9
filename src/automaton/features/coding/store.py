"""Keeps built environments and uv's cache in the home, within their bounds.

A folder in `environments/` is always whole: it arrives and leaves by one rename. Its time of
change is the moment until which it was last needed.
"""

import asyncio
import fcntl
import os
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.home import Home
from automaton.runtime.hooks import RetentionRule

OWN_PACKAGES = "python_packages"
KEPT_DAYS = 30
MOST_UNUSED = 10
MOST_UNUSED_BYTES = 2 * 2**30
MOST_CACHE_BYTES = 2 * 2**30
_LOCK_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Packages:
    requirements: tuple[str, ...] = ()
    """What was asked for."""
    pins: tuple[str, ...] = ()
    """What that brought, each as `name==version`."""


def own_packages(core: Core) -> Packages:
    """Read what the agent has installed. It is in the database, so a backup has it."""
    kept = core.database.recall(OWN_PACKAGES) or {}
    return Packages(**{name: tuple(values) for name, values in kept.items()})


def is_usable(environment: Path) -> bool:
    """Tell whether it exists, and an upgrade of the system has not taken its interpreter."""
    return (environment / "bin/python").exists()


def size_of(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_size
    return total


class EnvironmentStore:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._aside = home.root / "cache"
        self.workshop = self._aside / "python"
        """All that a build can write: uv's cache, and the draft. No other command sees it."""

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Wait until no other task or process changes the store."""
        with ExitStack() as held:
            while not held.enter_context(self._try_lock()):
                held.close()
                await asyncio.sleep(_LOCK_POLL_SECONDS)
            yield

    def link_own(self, environment: Path) -> None:
        """Give the agent's commands this environment, at a path that never changes."""
        link = self._aside / "link"
        link.unlink(missing_ok=True)
        link.symlink_to(environment.name)
        link.replace(self._home.python)

    def discard(self, folder: Path) -> None:
        trash = self._aside / "trash"
        shutil.rmtree(trash, ignore_errors=True)
        with suppress(FileNotFoundError):
            folder.rename(trash)
        shutil.rmtree(trash, ignore_errors=True)

    def prune(self, now: float, kept_seconds: float = KEPT_DAYS * DAY) -> None:
        """Remove what is past its bounds, and what a crash left. The caller holds the lock."""
        self.discard(self.workshop / "draft")
        own = self._home.python
        used = {
            folder: folder.stat().st_mtime
            for folder in self._home.environments.glob("*")
            if folder not in (own, own.resolve())
        }
        unused = [folder for folder in used if used[folder] <= now]
        total = 0
        for number, folder in enumerate(sorted(unused, key=lambda each: -used[each])):
            total += size_of(folder)
            too_much = number >= MOST_UNUSED or total > MOST_UNUSED_BYTES
            if too_much or used[folder] <= now - kept_seconds:
                self.discard(folder)
        if self.workshop.exists():
            room = min(MOST_CACHE_BYTES, shutil.disk_usage(self.workshop).free)
            stale = not kept_seconds or self.workshop.stat().st_mtime <= now - kept_seconds
            if stale or size_of(self.workshop) > room:
                self.discard(self.workshop)

    def prune_unless_busy(self, now: float) -> None:
        if self._aside.exists():
            with self._try_lock() as free:
                if free:
                    self.prune(now)

    @contextmanager
    def _try_lock(self) -> Iterator[bool]:
        self._aside.mkdir(mode=0o700, exist_ok=True)
        with (self._aside / "lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                free = False
            else:
                free = True
            yield free


def _forget(core: Core, before: float) -> int:
    with suppress(OSError):
        EnvironmentStore(core.home).prune_unless_busy(before + KEPT_DAYS * DAY)
    return 0


RETENTION_RULES = (RetentionRule(_forget, lambda _: KEPT_DAYS),)
