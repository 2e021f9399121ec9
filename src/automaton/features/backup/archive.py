"""Writes a home and its children's into an encrypted tar stream, and unpacks one safely."""

import fcntl
import gzip
import io
import json
import os
import shutil
import sqlite3
import stat
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import Home, atomic_file
from automaton.core.text import json_object
from automaton.features.backup.age import AgeReader, AgeWriter
from automaton.features.children.public import is_born
from automaton.money.keys import Keyring

MANIFEST = "backup.json"
FORMAT = 1
# So that every path can be written again, under any home, and the walk has a depth.
_MOST_PATH_BYTES, _MOST_DEPTH = 800, 100
_MOST_REMARKS = 20
_NOT_BLOCKING = os.O_RDONLY | os.O_NONBLOCK
_FAR_FUTURE = 10**11


@dataclass(frozen=True)
class BackupTaken:
    file: Path
    bytes: int
    files: int
    children: int
    remarks: list[str]


def back_up(core: Core, file: Path, passphrase: str, *, workspace: bool = True) -> BackupTaken:
    """Write a backup. An encrypted key stays so inside, and must open with the same passphrase."""
    core.home.require_new_file_outside(file)
    # A backup whose key is missing, or locked by a forgotten passphrase, would only reassure.
    Keyring(core, passphrase).key(core.settings.network)
    homes = agents_in(core.home)
    keys = {home: [key.stem for key in home.keys.glob("*.json")] for home in homes}
    with atomic_file(file, overwrite=False) as written:
        encrypted = AgeWriter(written, passphrase)
        with (
            gzip.GzipFile(fileobj=encrypted, mode="wb", compresslevel=1) as packed,
            tarfile.open(fileobj=packed, mode="w|") as tar,
        ):
            packer = Packer(tar, workspace=workspace)
            packer.add_manifest(core.clock.now())
            packer.add_family(core.home)
        encrypted.finish()
    # The file is whole, even if the home's disk is too full to say so.
    with suppress(AutomatonError, sqlite3.OperationalError):
        for home, networks in keys.items():
            _record_backup(Core(home, core.clock), networks, file)
    return BackupTaken(file, file.stat().st_size, packer.files, len(homes) - 1, packer.remarks)


def _record_backup(core: Core, networks: list[str], file: Path) -> None:
    with closing(core.database):
        for network in networks:
            Keyring(core).mark_backed_up(network)
        core.audit.record("owner", f"backed up to {file}")


class Packer:
    def __init__(self, tar: tarfile.TarFile, *, workspace: bool) -> None:
        self.files = 0
        self.remarks: list[str] = []
        """The first few files of the agent's that are missing or imperfect."""
        self._tar = tar
        self._workspace = workspace

    def add_manifest(self, taken_at: float) -> None:
        text = json.dumps({"format": FORMAT, "taken_at": taken_at}).encode()
        member = tarfile.TarInfo(MANIFEST)
        member.size, member.mtime = len(text), int(taken_at)
        self._tar.addfile(member, io.BytesIO(text))

    def add_family(self, root: Home) -> None:
        """Add all books as of one moment, and then the keys, so that none they name is missing."""
        homes = agents_in(root)

        def name(path: Path) -> str:
            return str(path.relative_to(root.root))

        with ExitStack() as pinned:
            # The change log in a database must describe the very files that are in its `self/`.
            with ExitStack() as locks:
                for home in homes:
                    fcntl.flock(locks.enter_context(home.self_lock.open("w")), fcntl.LOCK_EX)
                books = [pinned.enter_context(_snapshot(home.database)) for home in homes]
                for home in homes:
                    self._add_path(home.self_folder, name(home.self_folder))
            for home, connection in zip(homes, books, strict=True):
                self._add_database(connection, home.database, name(home.database))
        for home in homes:
            for path in self._other_parts(home):
                self._add_path(path, name(path))

    def _other_parts(self, home: Home) -> Iterator[Path]:
        yield home.settings
        yield home.records
        apart = (
            home.database,
            home.private / "lock",
            home.self_lock,
            home.family_folder,
            home.draft,
        )
        for path in sorted(home.private.iterdir()):
            if path == home.keys:
                yield from sorted(path.iterdir())
            elif path not in apart and not path.name.startswith(f"{home.database.name}-"):
                yield path
        if self._workspace:
            yield home.workspace

    def _add_database(self, live: sqlite3.Connection, database: Path, name: str) -> None:
        # Beside the original, which is as private a place, and is seldom in memory as /tmp is.
        with tempfile.TemporaryDirectory(dir=database.parent, prefix=f"{database.name}-") as aside:
            copy = Path(aside, database.name)
            with closing(sqlite3.connect(copy)) as target:
                live.backup(target)
                if target.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                    raise AutomatonError(
                        f"{database} is damaged, so no backup was made. Restore an earlier one."
                    )
            copy.chmod(0o600)
            self._add_path(copy, name)

    def _add_path(self, path: Path, name: str) -> None:
        """Add `path`, and follow it if it is a link, which only the owner can have made there."""
        if path.exists():
            self._add(None, str(path.resolve()), name)

    def _add(self, folder: int | None, entry: str, name: str) -> None:
        """Add an entry by its open folder, so that a link swapped in meanwhile leads nowhere."""
        if len(os.fsencode(name)) > _MOST_PATH_BYTES or name.count("/") > _MOST_DEPTH:
            return self._remark(name, "is left out: its path is too long")
        try:
            status = os.stat(entry, dir_fd=folder, follow_symlinks=False)
            if stat.S_ISLNK(status.st_mode):
                target, descriptor = os.readlink(entry, dir_fd=folder), None
            elif stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):
                descriptor = os.open(entry, _NOT_BLOCKING | os.O_NOFOLLOW, dir_fd=folder)
            else:
                return None
        except FileNotFoundError:
            return None
        except OSError as error:
            if "workspace" not in name.split("/"):
                raise
            return self._remark(name, f"is left out: {error.strerror}")
        if descriptor is None:
            return self._put(name, tarfile.SYMTYPE, status, target=target)
        try:
            self._add_opened(descriptor, name)
        finally:
            os.close(descriptor)

    def _add_opened(self, descriptor: int, name: str) -> None:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            self._put(name, tarfile.DIRTYPE, status)
            with os.scandir(descriptor) as entries:
                for entry in entries:
                    self._add(descriptor, entry.name, f"{name}/{entry.name}")
        elif stat.S_ISREG(status.st_mode):
            with os.fdopen(descriptor, "rb", closefd=False) as file:
                self._put(name, tarfile.REGTYPE, status, content=_PaddedFile(file))
            after = os.fstat(descriptor)
            if (after.st_size, after.st_mtime_ns) != (status.st_size, status.st_mtime_ns):
                self._remark(name, "changed while it was read")
            self.files += 1

    def _put(
        self,
        name: str,
        kind: bytes,
        status: os.stat_result,
        *,
        target: str = "",
        content: "_PaddedFile | None" = None,
    ) -> None:
        member = tarfile.TarInfo(name)
        member.type, member.linkname, member.size = kind, target, status.st_size if content else 0
        member.mode, member.mtime = status.st_mode & 0o777, int(status.st_mtime)
        self._tar.addfile(member, content)
        _forget_members(self._tar)

    def _remark(self, name: str, what: str) -> None:
        if len(self.remarks) < _MOST_REMARKS:
            self.remarks.append(f"{name[:200]} {what}.")


class _PaddedFile:
    """Fills a file that shrinks while it is read up to the size that was announced."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int = 0, /) -> bytes:
        return self._file.read(size).ljust(size, b"\0")


def agents_in(root: Home) -> list[Home]:
    """List the family's homes, without a child that is being born and so has no money yet."""
    return [home for home in root.with_descendants() if is_born(home) and home.database.exists()]


@contextmanager
def _snapshot(database: Path) -> Iterator[sqlite3.Connection]:
    """Open a reading transaction, which holds up no writer."""
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute("BEGIN")
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
        yield connection


def _forget_members(tar: tarfile.TarFile) -> None:
    """Keep memory flat, since tarfile lists every member even of a stream."""
    tar.members.clear()  # type: ignore[attr-defined]


def unpack(opened: AgeReader, name: str, folder: Path) -> float:
    """Write the backup's files into `folder`, and return when it was taken."""
    try:
        with gzip.open(opened) as plain, tarfile.open(fileobj=plain, mode="r|") as tar:
            taken_at = _taken_at(tar, name)
            while member := tar.next():
                _write(tar, member, folder, name)
                _forget_members(tar)
            while plain.read(2**16):
                pass
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError):
        raise _not_a_backup(name) from None
    return taken_at


def _taken_at(tar: tarfile.TarFile, name: str) -> float:
    first = tar.next()
    content = tar.extractfile(first) if first and first.name == MANIFEST else None
    manifest = json_object(content.read(4096)) if content else {}
    if "format" not in manifest:
        raise _not_a_backup(name)
    if manifest["format"] != FORMAT:
        raise AutomatonError(f"{name} was written by a newer release. Upgrade to restore it.")
    taken_at = manifest.get("taken_at")
    if not isinstance(taken_at, int | float) or not 0 <= taken_at < _FAR_FUTURE:
        raise _not_a_backup(name)
    return taken_at


def _write(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path, name: str) -> None:
    """Extract one member, since tarfile's safe filter refuses a virtual environment's links."""
    path = folder / member.name
    if not path.is_relative_to(folder) or path.resolve() != path:
        raise _not_a_backup(name)
    # One by one, since `parents=True` would leave `private/` open to other users.
    for parent in reversed(path.relative_to(folder).parents):
        (folder / parent).mkdir(mode=0o700, exist_ok=True)
    if member.isdir():
        path.mkdir(mode=0o700 | member.mode & 0o755, exist_ok=True)
    elif member.issym():
        path.symlink_to(member.linkname)
    elif member.isfile() and (content := tar.extractfile(member)):
        with path.open("xb") as file:
            shutil.copyfileobj(content, file)
            file.flush()
            if "workspace" not in member.name.split("/"):
                os.fsync(file.fileno())
        path.chmod(member.mode & 0o777)
        os.utime(path, (member.mtime, member.mtime))
    else:
        raise _not_a_backup(name)


def _not_a_backup(name: str) -> AutomatonError:
    return AutomatonError(
        f"{name} opens, but does not hold a home as `automaton backup` writes one. "
        "Nothing was changed."
    )
