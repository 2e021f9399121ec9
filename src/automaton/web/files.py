"""Shows the agent's workspace, and sends its files so that a browser can only save them.

The agent controls every name and byte there. No link is followed, and text is shown as text. A
picture is drawn by `static/files.js` on a canvas, which runs nothing.
"""

import codecs
import csv
import heapq
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, islice
from pathlib import PurePosixPath
from typing import BinaryIO, Literal

from starlette.responses import Response, StreamingResponse

from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.errors import AutomatonError
from automaton.core.home import Home
from automaton.sandbox.confinement import SandboxError
from automaton.sandbox.files import Folder
from automaton.sandbox.shell import is_remote
from automaton.web.history import ranked_page
from automaton.web.page import PageValues, Skip

_PAGE_SIZE = 100
_MOST_LISTED = 50_000
_PREVIEW_BYTES = 2**16
_MOST_ROWS, _MOST_COLUMNS = 200, 30
_MOST_PICTURE_BYTES = 32 * 2**20
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".bmp")
_CHUNK_BYTES = 2**20
_YEAR_9999 = 253_370_764_800
# As any other type, a script of the agent's could be loaded by a page of the agent's.
_DOWNLOAD_HEADERS = {
    "content-type": "application/octet-stream",
    "content-disposition": "attachment",
    "content-security-policy": "sandbox; default-src 'none'",
}


@dataclass(frozen=True)
class FileEntry:
    name: str
    path: str
    kind: Literal["folder", "file", "link", "special file"]
    size: int
    changed_at: datetime

    @classmethod
    def of(cls, path: PurePosixPath, status: os.stat_result) -> "FileEntry":
        return cls(
            path.name,
            str(path),
            _KINDS.get(stat.S_IFMT(status.st_mode), "special file"),
            status.st_size,
            utc(min(max(status.st_mtime, 0), _YEAR_9999)),  # A command can set any time.
        )


_KINDS: dict[int, Literal["folder", "file", "link"]] = {
    stat.S_IFDIR: "folder",
    stat.S_IFREG: "file",
    stat.S_IFLNK: "link",
}


def files(core: Core, /, path: str = "", q: str = "", skip: Skip = 0) -> PageValues:
    with _in_workspace(core.home, path) as (workspace, literal):
        found = workspace.listing(literal, _MOST_LISTED, q.strip())
    folder = PurePosixPath(path)

    def order(name: str) -> tuple[object, ...]:
        status = found[name]
        return name.startswith("."), not stat.S_ISDIR(status.st_mode), -status.st_mtime, name

    shown = ranked_page(lambda most: heapq.nsmallest(most, found, key=order), skip, _PAGE_SIZE)
    return {
        "path": path,
        "trail": _trail(folder),
        "q": q,
        "names": shown,
        "entries": [FileEntry.of(folder / name, found[name]) for name in shown.rows],
        "matches": len(found),
        "cut_at": _MOST_LISTED if len(found) == _MOST_LISTED else None,
        "remote": is_remote(core.settings.sandbox.backend),
    }


def file(core: Core, /, path: str, plain: bool = False) -> PageValues:
    with _open(core.home, path) as opened:
        entry = FileEntry.of(PurePosixPath(path), os.fstat(opened.fileno()))
        text = _as_text(opened.read(_PREVIEW_BYTES))
    suffix = PurePosixPath(path).suffix.lower()
    formats = {".md": "markdown", ".markdown": "markdown", ".csv": "table", ".tsv": "table"}
    form = None if text is None else formats.get(suffix)
    return {
        "file": entry,
        "trail": _trail(PurePosixPath(path).parent),
        "text": text,
        "form": form,
        "plain": plain,
        "rows": _rows(text) if text and form == "table" else [],
        "partial": entry.size > _PREVIEW_BYTES,
        "picture": suffix in _PICTURES and entry.size <= _MOST_PICTURE_BYTES,
        "most_rows": _MOST_ROWS,
        "most_columns": _MOST_COLUMNS,
    }


def download(home: Home, path: str) -> Response:
    opened = _open(home, path)
    size = os.fstat(opened.fileno()).st_size
    headers = _DOWNLOAD_HEADERS | {"content-length": str(size)}
    return StreamingResponse(_chunks(opened, size), headers=headers)


def _chunks(opened: BinaryIO, left: int) -> Iterator[bytes]:
    """Read as much as was announced, though a command may be adding to it."""
    with opened:
        while chunk := opened.read(min(left, _CHUNK_BYTES)):
            left -= len(chunk)
            yield chunk


def _open(home: Home, path: str) -> BinaryIO:
    with _in_workspace(home, path) as (workspace, literal):
        return workspace.open(literal)


@contextmanager
def _in_workspace(home: Home, path: str) -> Iterator[tuple[Folder, str]]:
    """Yield the workspace, and the path spelt so that `~` is only a name. Reword a refusal."""
    try:
        yield Folder(home.workspace.resolve()), f"./{path}"
    except SandboxError:  # Its text is for the model.
        raise AutomatonError(
            f"{path or 'The workspace'} cannot be opened. It is gone, unreadable, behind a "
            "symbolic link, or outside the workspace."
        ) from None


def _trail(folder: PurePosixPath) -> list[tuple[str, str]]:
    """Give the name and the path of each folder on the way to this one."""
    return list(zip(folder.parts, accumulate(folder.parts, "{}/{}".format), strict=True))


def _as_text(head: bytes) -> str | None:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return head.decode("utf-16", errors="replace")
    binary = b"\0" in head or head.startswith(b"%PDF-")
    return None if binary else head.decode("utf-8-sig", errors="replace")


def _rows(text: str) -> list[list[str]]:
    """Read one row and one column more than are shown, so that the page can say so."""
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    return [row[: _MOST_COLUMNS + 1] for row in islice(rows, _MOST_ROWS + 1)]
