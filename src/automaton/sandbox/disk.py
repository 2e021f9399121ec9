"""Keeps a command from taking the disk space that the runtime needs to live.

Watching is not enough, since a command can fill a small disk between two looks.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_RESERVE_BYTES = 32 * 2**20
_SMALL_FILE_BYTES = 64 * 2**10
_HELD_BACK_BYTES = 4 * 2**20


def spare_bytes(folder: Path) -> int:
    """Measure what is free above the reserve, which is a quarter of a very small disk."""
    disk = shutil.disk_usage(folder)
    return max(disk.free - _reserve(disk.total), 0)


def largest_file_bytes(folder: Path) -> int:
    """Allow what is spare, and else small files, which may use the upper half of the reserve."""
    disk = shutil.disk_usage(folder)
    small = _SMALL_FILE_BYTES if disk.free > _reserve(disk.total) // 2 else 0
    return max(spare_bytes(folder), small)


def _reserve(total: int) -> int:
    return min(_RESERVE_BYTES, total // 4)


@contextmanager
def space_held_back(folder: Path) -> Iterator[None]:
    """Occupy some space until the command ends, since the limit on a file does not bind several."""
    with ExitStack() as held:
        with suppress(OSError):
            if hasattr(os, "posix_fallocate"):
                file = held.enter_context(tempfile.TemporaryFile(dir=folder))
                size = min(_HELD_BACK_BYTES, shutil.disk_usage(folder).free // 2)
                os.posix_fallocate(file.fileno(), 0, size)
        yield
