"""Finds the skills in a folder, an archive or a single file. Follows no link, and runs nothing."""

import hashlib
import io
import os
import posixpath
import stat
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath

from automaton.core.errors import AutomatonError
from automaton.core.text import excerpt
from automaton.features.persona.public import (
    MOST_KEPT_BYTES,
    File,
    folded,
    is_hidden,
    is_plain_path,
)
from automaton.features.skills.format import (
    MOST_SKILLS,
    SKILL_FILE,
    is_skill_file,
    parse_skill,
    slug,
)
from automaton.sandbox.files import Folder

MOST_SOURCE_BYTES = 64 * 2**20

_MOST_ENTRIES = 200_000
_MOST_PATH_CHARACTERS, _MOST_LEVELS = 4096, 100
# Dense YAML takes a hundred times as long as the usual kind, and the runtime waits meanwhile.
_MOST_CPU_SECONDS = 10
_NOT_SEARCHED = (".git", "node_modules", "__pycache__", ".venv", "__MACOSX")


@dataclass(frozen=True)
class ArchiveEntry:
    mode: int
    size: int
    read: Callable[[], bytes]


def _zip_entries(content: bytes) -> dict[str, ArchiveEntry]:
    import zipfile

    archive = zipfile.ZipFile(io.BytesIO(content))

    def read(member: zipfile.ZipInfo) -> bytes:
        # Other methods unpack without a bound, whatever size is declared.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise AutomatonError("It is compressed with another method than deflate.")
        with archive.open(member) as file:
            return file.read(member.file_size)

    def mode(member: zipfile.ZipInfo) -> int:
        stored = member.external_attr >> 16
        return stored if stat.S_IFMT(stored) else stored | stat.S_IFREG

    members = (member for member in archive.infolist() if not member.is_dir())
    return {
        posixpath.normpath(each.filename): ArchiveEntry(
            mode(each), each.file_size, partial(read, each)
        )
        for each in members
    }


def _tar_entries(content: bytes) -> dict[str, ArchiveEntry]:
    import tarfile
    import zlib

    if content.startswith(b"\x1f\x8b"):
        content = zlib.decompressobj(wbits=31).decompress(content, MOST_SOURCE_BYTES + 1)
    if len(content) > MOST_SOURCE_BYTES:
        raise AutomatonError(f"The archive unpacks to over {MOST_SOURCE_BYTES // 2**20} MB.")

    def entry(member: tarfile.TarInfo) -> ArchiveEntry:
        kind = stat.S_IFREG if member.isfile() and not member.issparse() else stat.S_IFLNK
        span = slice(member.offset_data, member.offset_data + member.size)
        return ArchiveEntry(kind | stat.S_IMODE(member.mode), member.size, lambda: content[span])

    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        return {posixpath.normpath(each.name): entry(each) for each in archive if not each.isdir()}


@dataclass(frozen=True)
class Bundle:
    """Holds the skills of one source, read and not yet installed."""

    source: str
    skills: dict[str, dict[str, File]] = field(default_factory=dict)
    """The files of each, by its name."""
    problems: list[str] = field(default_factory=list)
    commit: str | None = None

    @property
    def sha256(self) -> str:
        skills = sorted(self.skills.items())
        return digest({f"{name}/{p}": file for name, files in skills for p, file in files.items()})

    def only(self, name: str) -> "Bundle":
        if (wanted := slug(name)) not in self.skills:
            held = excerpt(", ".join(self.skills), 2000)
            raise AutomatonError(f"The source has no skill {name[:100]!r}. It has: {held}.")
        # Alone, it no longer yields the name that it declares to another skill of the source.
        header, _ = parse_skill(self.skills[wanted][SKILL_FILE].content, wanted)
        return replace(self, skills={header.name: self.skills[wanted]})


def digest(files: Mapping[str, File]) -> str:
    lines = (
        f"{hashlib.sha256(file.content).hexdigest()} {file.executable:d} {path}\n"
        for path, file in sorted(files.items())
    )
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def from_disk(source: str, root: Path, path: str = ".", *, avoiding: Path | None = None) -> Bundle:
    """Read the folder, archive or file at `path`, following no link below `root`."""
    folder, top = Folder(root), Path(posixpath.normpath(root / path))
    if not top.is_relative_to(root) or top.resolve() != top:
        raise AutomatonError(f"{source} is outside its folder, or goes through a symbolic link.")
    if not top.is_dir():
        return from_file(source, folder.read(str(top)), top.as_posix())
    entries = {}
    for parent, inner, files in os.walk(top):
        inner[:] = (n for n in inner if n not in _NOT_SEARCHED and Path(parent, n) != avoiding)
        for file in (Path(parent, name) for name in (*files, *inner)):
            if not stat.S_ISDIR((status := file.lstat()).st_mode):
                entry = ArchiveEntry(
                    status.st_mode, status.st_size, partial(folder.read, str(file))
                )
                entries[file.relative_to(top).as_posix()] = entry
        if len(entries) > _MOST_ENTRIES:
            raise AutomatonError(
                f"{source} holds over {_MOST_ENTRIES:,} files. Name a folder in it."
            )
    return _gather(source, entries, top.name)


def from_file(source: str, content: bytes, path: str) -> Bundle:
    """Read a zip or tar archive, or else one skill. `path` names a skill that has no name."""
    import tarfile
    import zipfile
    import zlib

    file = PurePosixPath(path)
    name = file.parent.name if is_skill_file(file.name) else file.name.partition(".")[0]
    unreadable = (
        zipfile.BadZipFile,
        tarfile.TarError,
        zlib.error,
        EOFError,
        RuntimeError,
        ValueError,
    )
    try:
        if content.startswith(b"PK\x03\x04"):
            return _gather(source, _zip_entries(content), name)
        if content.startswith(b"\x1f\x8b") or content[257:262] == b"ustar":
            return _gather(source, _tar_entries(content), name)
    except unreadable as error:
        raise AutomatonError(f"{source} is not a readable archive: {error}.") from None
    return _gather(
        source, {SKILL_FILE: ArchiveEntry(stat.S_IFREG, len(content), lambda: content)}, name
    )


def _gather(source: str, entries: dict[str, ArchiveEntry], top_name: str) -> Bundle:
    # Placing a path takes time by its length times its depth, and both compress to nothing.
    if any(len(path) > _MOST_PATH_CHARACTERS or path.count("/") > _MOST_LEVELS for path in entries):
        raise AutomatonError(
            f"{source} holds a path of over {_MOST_LEVELS} folders or {_MOST_PATH_CHARACTERS:,} "
            "characters. Give a source with only the skills in it."
        )
    bundle, groups = Bundle(source), _by_skill(entries)
    if len(groups) > 4 * MOST_SKILLS:
        raise AutomatonError(f"{source} holds {len(groups):,} skills. Name a folder in it.")
    sizes = (entry.size for group in groups.values() for entry in group.values())
    if sum(size for size in sizes if size <= MOST_KEPT_BYTES) > MOST_SOURCE_BYTES:
        raise AutomatonError(
            f"The skills in {source} are over {MOST_SOURCE_BYTES // 2**20} MB. Name a folder in it."
        )
    deadline = time.thread_time() + _MOST_CPU_SECONDS
    for folder, group in groups.items():
        if time.thread_time() > deadline:
            raise AutomatonError(
                f"The skills in {source} take too long to read. Add fewer at once."
            )
        folder_name = posixpath.basename(folder) or top_name
        try:
            header, _ = parse_skill(_file(SKILL_FILE, group[SKILL_FILE]).content, folder_name)
        except AutomatonError as error:
            bundle.problems.append(f"{posixpath.join(folder, SKILL_FILE)} is skipped. {error}")
            continue
        files = _files(folder, group, bundle.problems)
        # Repositories often hold the same skill once for each client.
        if files not in bundle.skills.values():
            bundle.skills[_free_name(bundle, header.name, slug(folder_name))] = files
    if not bundle.skills:
        cause = excerpt(" ".join(bundle.problems), 1500) or f"It has no {SKILL_FILE}."
        raise AutomatonError(f"No skill can be added from {source}. {cause}")
    return bundle


def _by_skill(entries: dict[str, ArchiveEntry]) -> dict[str, dict[str, ArchiveEntry]]:
    """Group the files, each with the nearest SKILL.md above it."""
    tops = {posixpath.dirname(path) for path in entries if is_skill_file(posixpath.basename(path))}
    in_order = sorted(tops, key=lambda top: (is_hidden(top), top))
    groups: dict[str, dict[str, ArchiveEntry]] = {top: {} for top in in_order}
    for path, entry in sorted(entries.items()):
        folder = posixpath.dirname(path)
        while folder not in groups and folder.strip("/"):
            folder = posixpath.dirname(folder)
        if folder in groups:
            inner = path[len(folder) :].lstrip("/")
            groups[folder].setdefault(SKILL_FILE if is_skill_file(inner) else inner, entry)
    return groups


def _files(folder: str, group: dict[str, ArchiveEntry], problems: list[str]) -> dict[str, File]:
    files: dict[str, File] = {}
    taken: set[PurePosixPath] = set()
    for path in sorted(group, key=lambda path: (path != SKILL_FILE, folded(path))):
        if is_hidden(path):
            continue
        spelling = PurePosixPath(folded(path))
        try:
            if spelling in taken or not taken.isdisjoint(spelling.parents):
                raise AutomatonError("Its name is too like another file's.")
            files[path] = _file(path, group[path])
            taken.add(spelling)
        except AutomatonError as error:
            problems.append(f"{posixpath.join(folder, path)[:300]} is left out. {error}")
    return files


def _file(path: str, entry: ArchiveEntry) -> File:
    if not stat.S_ISREG(entry.mode):
        raise AutomatonError("It is a link or a special file, and those are never followed.")
    if entry.size > MOST_KEPT_BYTES:
        raise AutomatonError(f"It is over {MOST_KEPT_BYTES // 2**20} MB.")
    if len(path.encode(errors="replace")) > 500 or not is_plain_path(f"skills/name/{path}"):
        raise AutomatonError("Its path is too long, or is not plain text.")
    return File(entry.read(), bool(entry.mode & stat.S_IXUSR))


def _free_name(bundle: Bundle, declared: str, of_folder: str) -> str:
    for name in (declared, of_folder):
        if name and name not in bundle.skills:
            return name
    numbered = (f"{declared[:56].rstrip('-')}-{number}" for number in count(2))
    return next(name for name in numbered if name not in bundle.skills)
