"""Writes what a backup holds into an empty folder, and nowhere else."""

import gzip
import os
import shutil
import tarfile
import zlib
from pathlib import Path

from automaton.core.errors import AutomatonError
from automaton.core.text import json_object
from automaton.owner.backup.age import Opening
from automaton.owner.backup.packing import FORMAT, MANIFEST, forget_members

_FAR_FUTURE = 10**11


def unpack(opened: Opening, name: str, folder: Path) -> float:
    """Returns when the backup was taken."""
    try:
        with gzip.open(opened) as plain, tarfile.open(fileobj=plain, mode="r|") as tar:
            taken_at = _taken_at(tar, name)
            while member := tar.next():
                _write(tar, member, folder, name)
                forget_members(tar)
            while plain.read(2**16):
                pass
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError):
        raise _foreign(name) from None
    return taken_at


def _taken_at(tar: tarfile.TarFile, name: str) -> float:
    first = tar.next()
    content = tar.extractfile(first) if first and first.name == MANIFEST else None
    manifest = json_object(content.read(4096)) if content else {}
    if "format" not in manifest:
        raise _foreign(name)
    if manifest["format"] != FORMAT:
        raise AutomatonError(f"{name} was written by a newer release. Upgrade to restore it.")
    taken_at = manifest.get("taken_at")
    if not isinstance(taken_at, int | float) or not 0 <= taken_at < _FAR_FUTURE:
        raise _foreign(name)
    return taken_at


def _write(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path, name: str) -> None:
    """Not tarfile's own extraction: its safe filter refuses the links of a virtual environment."""
    path = folder / member.name
    if not path.is_relative_to(folder) or path.resolve() != path:
        raise _foreign(name)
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
        raise _foreign(name)


def _foreign(name: str) -> AutomatonError:
    return AutomatonError(
        f"{name} opens, but does not hold a home as `automaton backup` writes one. "
        "Nothing was changed."
    )
