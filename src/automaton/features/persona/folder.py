"""Reads and writes the files in `self/`, by plain paths only and through no link."""

import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.home import read_owners_file, sync_folder
from automaton.sandbox.files import Folder

MOST_TEXT_BYTES = 64_000
# A skill may bring, and the owner may keep, larger files than the agent may write.
MOST_KEPT_BYTES = 8 * 2**20
_MOST_NAME_BYTES = 200
_MOST_DEPTH = 16
# All that some file system takes for `.git`, and what a write that was cut off leaves behind.
_RESERVED = re.compile(r"(\.git|git~\d+)[. ]*(:.*)?|\.draft-[0-9a-f]+")


class File(NamedTuple):
    content: bytes
    executable: bool = False


class SelfFolder:
    def __init__(self, core: Core) -> None:
        self.root = core.home.self_folder

    def locate(self, path: str) -> Path:
        """Give the full path, and refuse one that is oddly spelled or goes through a link."""
        if not is_plain_path(path):
            raise AutomatonError(f"{path[:200]!r} is not a plain path inside self/.")
        place = self.root
        for name in path.split("/"):
            if place.is_file():
                raise AutomatonError(f"{place} is a file, where a folder must be.")
            place /= name
            if place.is_symlink():
                raise AutomatonError(f"{place} is a symbolic link, which is never followed.")
        return place

    def check_writable(self, path: str) -> None:
        place = self.locate(path)
        if place.exists() and not _is_versioned(place.lstat()):
            raise AutomatonError(f"{place} is a folder, or too large to be put back afterwards.")

    def text(self, path: str, most_bytes: int = MOST_TEXT_BYTES) -> str | None:
        place = self.locate(path)
        try:
            if not stat.S_ISREG(place.stat().st_mode):
                raise AutomatonError(f"{place} is not a regular file.")
            return read_owners_file(place, most_bytes)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise AutomatonError(f"{place} cannot be read: {error.strerror}.") from None

    def names_in(self, folder: str) -> list[str]:
        """List a folder's entries, without those that editors and file managers hide there."""
        try:
            names = [entry.name for entry in self.locate(folder).iterdir()]
        except (AutomatonError, OSError):
            return []
        return sorted(name for name in names if _is_plain(name) and not name.startswith("."))

    def holds(self, path: str) -> bool:
        try:
            return _is_versioned(self.locate(path).lstat())
        except (AutomatonError, OSError):
            return False

    def paths(self, under: str = "") -> Iterator[str]:
        """List every file that the history keeps."""
        return (path for path, _ in self.walk(under))

    def walk(self, under: str = "") -> Iterator[tuple[str, os.stat_result]]:
        """List every file that the history keeps, with its status. It enters no link."""
        for folder, inner, files in os.walk(self.locate(under) if under else self.root):
            inner[:] = filter(_is_plain, inner)
            above = Path(folder).relative_to(self.root).parts
            for name in files:
                with suppress(OSError):
                    path, status = "/".join((*above, name)), os.lstat(f"{folder}/{name}")
                    if is_plain_path(path) and _is_versioned(status):
                        yield path, status

    def read(self, path: str) -> File:
        place = self.locate(path)
        return File(Folder(self.root).read(str(place)), bool(place.stat().st_mode & stat.S_IXUSR))

    def write(self, path: str, content: bytes, *, executable: bool) -> None:
        place = self.locate(path)
        Folder(self.root).write(str(place), content)
        place.chmod(0o755 if executable else 0o644)
        for written in (place, place.parent):
            sync_folder(written)

    def remove(self, path: str) -> None:
        place = self.locate(path)
        place.unlink(missing_ok=True)
        # Top folders stay, because a command that is starting may be about to mount them.
        while (place := place.parent) != self.root and place.parent != self.root:
            if any(place.iterdir()):
                break
            place.rmdir()


def folded(name: str) -> str:
    """Normalize a name, so that those which some file system cannot tell apart are equal."""
    if name.isascii():
        return name.lower()
    letters = unicodedata.normalize("NFKC", name).casefold()
    return "".join(letter for letter in letters if unicodedata.category(letter) != "Cf")


def is_hidden(path: str) -> bool:
    """Say whether any part starts with a dot. A `.gitattributes` would steer the owner's git."""
    return "/." in f"/{folded(path)}"


def is_plain_path(path: str) -> bool:
    names = path.split("/")
    return len(names) <= _MOST_DEPTH and all(map(_is_plain, names))


def _is_plain(name: str) -> bool:
    return (
        name.strip(". ") != ""
        and "\\" not in name
        and name.isprintable()
        and _fits_the_file_system(name)
        and not _RESERVED.fullmatch(folded(name))
    )


def _fits_the_file_system(name: str) -> bool:
    try:
        return len(os.fsencode(name)) <= _MOST_NAME_BYTES
    except UnicodeEncodeError:  # Under a locale that is not UTF-8.
        return False


def _is_versioned(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_size <= MOST_KEPT_BYTES
