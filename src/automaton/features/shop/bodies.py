"""Holds a request or a result: in memory while it is small, and beyond that in a file."""

import asyncio
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from automaton.core.clock import DAY
from automaton.core.home import Home, sync_folder

MOST_BODY_BYTES = 20 * 2**20
SMALL_BYTES = 256 * 1024
_CHUNK_BYTES = 2**16
_DRAFT = "draft-"
_DISK_RESERVE_BYTES = 256 * 2**20


class Body:
    """Its file is a draft, which goes when the body is closed, unless `keep` has named it."""

    def __init__(self, home: Home, content: bytes = b"", media_type: str = "") -> None:
        self.media_type = media_type
        self.size = 0
        self._folder = _folder_in(home)
        self._small = bytearray()
        self._file: BinaryIO | None = None
        self._path: Path | None = None
        self._closing: weakref.finalize[[BinaryIO, Path], Body] | None = None
        self.write(content)

    @classmethod
    def kept(cls, home: Home, name: str, media_type: str) -> "Body":
        body = cls(home, media_type=media_type)
        body._open(body._folder / name, "rb")
        body.size = (body._folder / name).stat().st_size
        return body

    @property
    def path(self) -> Path | None:
        """Give its file, if it is too large for memory."""
        return self._path

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self._file is None:
            self._small += chunk
            if self.size <= SMALL_BYTES:
                return
            self._folder.mkdir(mode=0o700, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(prefix=_DRAFT, dir=self._folder)
            os.close(descriptor)
            self._open(Path(draft), "r+b")
            chunk, self._small = bytes(self._small), bytearray()
        assert self._file
        self._file.write(chunk)
        self._file.flush()

    def read(self, most: int, start: int = 0) -> bytes:
        if self._file is None:
            return bytes(self._small[start : start + most])
        return os.pread(self._file.fileno(), min(most, self.size), start)

    def whole(self) -> bytes:
        return self.read(self.size)

    def chunks(self) -> Iterator[bytes]:
        return (self.read(_CHUNK_BYTES, start) for start in range(0, self.size, _CHUNK_BYTES))

    async def flush(self) -> None:
        """Wait for the disk beside other work, so that `keep` need not inside a transaction."""
        if self._file:
            await asyncio.to_thread(os.fsync, self._file.fileno())

    def keep(self) -> str | None:
        """Give the file a lasting name, and return it. A small body has none."""
        if self._path is None:
            return None
        self._path = self._path.rename(self._folder / self._path.name.removeprefix(_DRAFT))
        sync_folder(self._folder)
        return self._path.name

    def close(self) -> None:
        if self._closing:
            self._closing()

    def _open(self, path: Path, mode: str) -> None:
        self._path, self._file = path, path.open(mode)  # type: ignore[assignment]
        assert self._file
        self._closing = weakref.finalize(self, _discard, self._file, path)


def _discard(file: BinaryIO, path: Path) -> None:
    with suppress(OSError):  # On a full disk, closing tries the last write again.
        file.close()
    if path.name.startswith(_DRAFT):
        path.unlink(missing_ok=True)


def has_room(home: Home) -> bool:
    """Say whether the disk can take another large body, and still leave the books their space."""
    return shutil.disk_usage(home.private).free > _DISK_RESERVE_BYTES + MOST_BODY_BYTES


def files_in(home: Home) -> list[Path]:
    return list(_folder_in(home).glob("*"))


def remove_unless_named(files: Collection[Path], in_use: Collection[str]) -> None:
    """Remove the files that no order names, and the drafts that a crash left."""
    for file in files:
        with suppress(FileNotFoundError):
            young_draft = file.name.startswith(_DRAFT) and file.stat().st_mtime > time.time() - DAY
            if file.name not in in_use and not young_draft:
                file.unlink()


def _folder_in(home: Home) -> Path:
    return home.private / "orders"
