"""Tells documents and pictures by their first bytes, and has them parsed."""

import re

from automaton.agent.readers import FileKind, FileReader, FileView, page_asked
from automaton.agent.tool import Resources
from automaton.core.errors import AutomatonError
from automaton.features.reading.parsing import parse

_PDF = re.compile(rb"(\xef\xbb\xbf)?\s{0,100}%PDF-\d\.\d ?[\r\n%]")
_SIGNATURES = {
    "picture": rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP|II[*+]\0|MM\0[*+]"
    rb"|BM.{12}[\x0c\x28\x38\x6c\x7c]\0\0\0|\0...ftyp(....){0,6}avi[fs]",
    "heic": rb"\0...ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "old office": rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
}
# A name in a ZIP archive's own list, at its end. One that was cut off still has those at its start.
_OFFICE_PART = re.compile(rb"PK(\x01\x02.{42}|\x03\x04.{26})(word|xl)/", re.DOTALL)
_LOOKED_AT_BYTES = 2**16
_UNREADABLE = {
    "heic": "is a HEIC picture, which cannot be read. Ask for it as JPEG or PNG.",
    "old office": "has a password, or is in an old Office format (.doc, .xls, .ppt). Ask for it "
    "as DOCX, XLSX or PDF, with no password.",
}


def format_of(content: bytes) -> str | None:
    head = content[:_LOOKED_AT_BYTES]
    if _PDF.match(head):
        return "pdf"
    if b"\0" not in head:  # Text may begin with "GIF89a" too.
        return None
    if head.startswith(b"PK\x03\x04"):
        return "office" if _OFFICE_PART.search(head + content[-_LOOKED_AT_BYTES:]) else None
    return next((name for name, s in _SIGNATURES.items() if re.match(s, head, re.DOTALL)), None)


class SandboxedReader:
    def kind_of(self, content: bytes) -> FileKind | None:
        if (form := format_of(content)) is None:
            return None
        return "picture" if form in ("picture", "heic") else "document"

    async def view(self, resources: Resources, name: str, content: bytes) -> FileView:
        (name, page), form = page_asked(name), format_of(content)
        assert form, "it is asked only for what it knows"
        if form in _UNREADABLE:
            raise AutomatonError(f"{name} {_UNREADABLE[form]}")
        return await parse(resources, name, content, form, page=page)


READER: FileReader = SandboxedReader()
