"""Lists the files in a zip or tar archive. Nothing is written, and what is unpacked is bounded."""

import io
import posixpath
import stat
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from automaton.core.errors import AutomatonError

MOST_SOURCE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Entry:
    mode: int
    size: int
    read: Callable[[], bytes]


def zip_entries(content: bytes) -> dict[str, Entry]:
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
        posixpath.normpath(each.filename): Entry(mode(each), each.file_size, partial(read, each))
        for each in members
    }


def tar_entries(content: bytes) -> dict[str, Entry]:
    import tarfile
    import zlib

    if content.startswith(b"\x1f\x8b"):
        content = zlib.decompressobj(wbits=31).decompress(content, MOST_SOURCE_BYTES + 1)
    if len(content) > MOST_SOURCE_BYTES:
        raise AutomatonError(f"The archive unpacks to over {MOST_SOURCE_BYTES // 2**20} MB.")

    def entry(member: tarfile.TarInfo) -> Entry:
        kind = stat.S_IFREG if member.isfile() and not member.issparse() else stat.S_IFLNK
        span = slice(member.offset_data, member.offset_data + member.size)
        return Entry(kind | stat.S_IMODE(member.mode), member.size, lambda: content[span])

    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        return {posixpath.normpath(each.name): entry(each) for each in archive if not each.isdir()}
