"""Keeps the data that a service's refresh command makes, and that its orders can only read.

Each refresh fills a new folder, so an order never sees half of one. Whoever uses a folder holds a
shared lock on it, and one that is neither locked nor named by a service is removed.
"""

import fcntl
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from automaton.core.home import Home, locked, remove_folder
from automaton.features.shop.services import Service
from automaton.sandbox.confinement import SandboxError

DATA_FOLDER = "data"
DATA_VARIABLE = "AUTOMATON_DATA"


def has_data(home: Home, service: Service) -> bool:
    """Say whether it is there. A backup leaves it out."""
    return bool(service.edition) and (_root(home) / service.edition / DATA_FOLDER).is_dir()


@contextmanager
def lent_data(home: Home, service: Service) -> Iterator[Path]:
    if not has_data(home, service):
        raise SandboxError("The service's data has not been refreshed yet.")
    with locked(_root(home) / service.edition, fcntl.LOCK_SH):
        yield _root(home) / service.edition / DATA_FOLDER


@contextmanager
def new_edition(home: Home) -> Iterator[Path]:
    """Lend a new folder with an empty `data` in it. It lasts if a service names it by the end."""
    _root(home).mkdir(mode=0o700, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=_root(home)))
    with locked(folder, fcntl.LOCK_SH):
        (folder / DATA_FOLDER).mkdir()
        yield folder


def editions(home: Home) -> list[Path]:
    return list(_root(home).glob("*"))


def take_unused(folders: Collection[Path], in_use: Collection[str], locks: ExitStack) -> list[Path]:
    """Lock the folders that can go. An empty one has just been made, and is about to be locked."""
    unused = []
    for folder in folders:
        with suppress(OSError):
            if folder.name not in in_use and any(folder.iterdir()):
                locks.enter_context(locked(folder, fcntl.LOCK_EX))
                unused.append(folder)
    return unused


def remove_all(folders: Collection[Path]) -> None:
    for folder in folders:
        remove_folder(folder)


def _root(home: Home) -> Path:
    return home.root / "service-data"
