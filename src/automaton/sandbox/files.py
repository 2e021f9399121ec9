"""Reads and writes in a folder that the agent controls, without ever following a link.

Each step is opened relative to the one before, so a link swapped in meanwhile changes nothing.
"""

import errno
import os
import posixpath
import secrets
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path
from typing import BinaryIO

from automaton.sandbox.confinement import MOST_OUTPUT_BYTES, SandboxError

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
# Any saved output can be read back, even if every byte of it became a replacement character.
MOST_FILE_BYTES = 4 * MOST_OUTPUT_BYTES


@dataclass(frozen=True)
class Folder:
    root: Path

    def holds(self, path: str) -> bool:
        return self._absolute(path).is_relative_to(self.root)

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            if (size := os.fstat(file.fileno()).st_size) > MOST_FILE_BYTES:
                raise SandboxError(f"{path} has {size:,} bytes. Read it with exec.")
            return file.read(MOST_FILE_BYTES)

    def open(self, path: str) -> BinaryIO:
        """Open a regular file of any size for reading."""
        with self._parent(path) as (parent, name):
            # Non-blocking, or a named pipe would hang the runtime.
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.close(descriptor)
                raise SandboxError(f"{path} is not a regular file. Look at it with exec.")
            return os.fdopen(descriptor, "rb")

    def listing(self, folder: str, most: int, part: str = "") -> dict[str, os.stat_result]:
        """List at most so many names that hold `part`, in no order. A link is listed as a link."""
        found, part = {}, part.casefold()
        with self._parent(f"{folder}/any") as (parent, _), os.scandir(parent) as entries:
            for entry in islice((e for e in entries if part in e.name.casefold()), most):
                with suppress(FileNotFoundError):  # A command has just removed it.
                    found[entry.name] = entry.stat(follow_symlinks=False)
        return found

    def file_at(self, path: str) -> str:
        """Give the path from the root of a regular file, or raise if there is none."""
        with self._parent(path) as (parent, name):
            if not stat.S_ISREG(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode):
                raise SandboxError(f"{path} is not a regular file. For a folder, make an archive.")
        return str(self._absolute(path).relative_to(self.root))

    def write(self, path: str, content: bytes) -> None:
        """Write a file atomically. One that exists keeps its mode."""
        with self._parent(path, create=True) as (parent, name):
            mode = 0o644
            with suppress(FileNotFoundError):
                existing = os.stat(name, dir_fd=parent, follow_symlinks=False)
                if stat.S_ISLNK(existing.st_mode):
                    raise OSError(errno.ELOOP, "link")
                mode = existing.st_mode & 0o777
            draft = f".draft-{secrets.token_hex(8)}"
            try:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with os.fdopen(os.open(draft, flags, mode, dir_fd=parent), "wb") as file:
                    file.write(content)
                os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)

    def remove(self, path: str) -> None:
        with self._parent(path) as (parent, name):
            os.unlink(name, dir_fd=parent)

    def keep_newest(self, folder: str, most_files: int, most_bytes: int) -> None:
        with self._parent(f"{folder}/any") as (parent, _), os.scandir(parent) as listing:
            files = [entry for entry in listing if entry.is_file(follow_symlinks=False)]
            files.sort(key=lambda entry: -entry.stat(follow_symlinks=False).st_mtime_ns)
            totals = accumulate(entry.stat(follow_symlinks=False).st_size for entry in files)
            for number, (entry, total) in enumerate(zip(files, totals, strict=True)):
                if number >= most_files or total > most_bytes:
                    os.unlink(entry.name, dir_fd=parent)

    def _absolute(self, path: str) -> Path:
        return Path(posixpath.normpath(self.root / path.removeprefix("~/")))

    @contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """Open the folder that holds `path`, and yield it with the last part of `path`."""
        if "\0" in path or not self.holds(path):
            raise SandboxError(f"{path!r} is outside the workspace. Use a path inside it.")
        *folders, name = self._absolute(path).relative_to(self.root).parts or ["."]
        try:
            with ExitStack() as opened:
                parent = os.open(self.root, _FOLDER)
                opened.callback(os.close, parent)
                for folder in folders:
                    if create:
                        with suppress(FileExistsError):
                            os.mkdir(folder, dir_fd=parent)
                    parent = os.open(folder, _FOLDER | os.O_NOFOLLOW, dir_fd=parent)
                    opened.callback(os.close, parent)
                yield parent, name
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.ENOTDIR):
                raise SandboxError(
                    f"{path} goes through a symbolic link or a file. Give the real path."
                ) from None
            raise SandboxError(f"{path}: {error.strerror}.") from None
