"""Folders that last for one command or order, and the clearing away of those that a crash left."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from automaton.core.clock import DAY

_PREFIX = "automaton-tmp-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as made,
        _locked(Path(made), fcntl.LOCK_SH),
    ):
        yield Path(made).resolve()


def remove_abandoned_folders() -> None:
    """A server's folder may be old and still in use. Its lock tells, for any agent's."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            facts = folder.lstat()
            if facts.st_uid == os.getuid() and facts.st_mtime < time.time() - DAY:
                with _locked(folder, fcntl.LOCK_EX):
                    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, how | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
