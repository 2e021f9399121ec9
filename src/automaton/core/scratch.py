"""Folders that last for one command or order, and the clearing away of those that a crash left."""

import fcntl
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from automaton.core.clock import DAY

_PREFIX = "automaton-tmp-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    try:
        with _locked(folder, fcntl.LOCK_SH):
            yield folder
    finally:
        _remove(folder)


def remove_abandoned_folders() -> None:
    """A server's folder may be old and still in use. Its lock tells, for any agent's."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            facts = folder.lstat()
            if facts.st_uid == os.getuid() and facts.st_mtime < time.time() - DAY:
                with _locked(folder, fcntl.LOCK_EX):
                    _remove(folder)


def _remove(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):
        # A command locked its folders, or nested them deeper than Python 3.11 can follow.
        # Neither program follows a link inside, as the clean-up in an older `tempfile` does.
        if folder.exists() and not folder.is_symlink():
            for words in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
                subprocess.run([*words, folder], stderr=subprocess.DEVNULL, check=False)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, how | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
