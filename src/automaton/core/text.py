"""Marks where text comes from, and keeps other people's text harmless and within bounds."""

import difflib
import io
import re
import textwrap
from enum import IntEnum, StrEnum
from typing import Any

from pydantic_core import from_json

OUTSIDE_MARK = "written after reading outside text"

# Control codes move the cursor or retitle a window; bidirectional overrides reorder a line.
_TERMINAL_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

# Matching lines takes cubic time at worst, so a longer file is shown as replaced.
_MOST_MATCHED_LINES = 1000


class Origin(StrEnum):
    """Who a text is from. Proven by its channel or a signature, never by what it claims."""

    OWNER = "owner"
    SELF = "self"
    KIN = "kin"  # Its parent or one of its children.
    STRANGER = "stranger"


class Exposure(IntEnum):
    """The worst that a conversation has read."""

    NONE = 0
    OUTSIDE = 1
    SUSPECT = 2  # The screen flagged it.


def printable(text: str) -> str:
    """Spell out what a terminal would act on."""
    return _TERMINAL_CODES.sub(
        lambda code: code[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n")
    )


def storable(text: str) -> str:
    """Replace lone surrogates, which JSON and argv can carry but UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def saved_text(content: bytes) -> str:
    """UTF-8 as any editor saves it: with or without a byte-order mark, with any line ends."""
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()


def pasted(typed: str) -> str:
    """One value, without what a file or a clipboard puts around it."""
    return typed.removeprefix("\ufeff").strip()


def excerpt(text: str, most: int) -> str:
    """One line of at most `most` characters."""
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most and len(text) <= most * 4 else line[: most - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def json_object(text: bytes | str) -> dict[str, Any]:
    """Empty if the text is anything else."""
    try:
        value = from_json(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def paragraphs(*texts: str) -> str:
    """Join those that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, texts))


def quoted(text: str) -> str:
    """Mark every line, so that none can pass for a heading."""
    return textwrap.indent(text, "> ")


def unified(path: str, before: bytes | None, after: bytes | None) -> str:
    old_name = "/dev/null" if before is None else f"a/{path}"
    new_name = "/dev/null" if after is None else f"b/{path}"
    heading = f"--- {old_name}\n+++ {new_name}\n"
    if b"\0" in (before or b"") + (after or b""):
        return f"{heading}Binary files differ\n"
    old, new = _lines(before), _lines(after)
    if max(len(old), len(new)) <= _MOST_MATCHED_LINES:
        body = list(difflib.unified_diff(old, new))[2:]
    else:
        span = f"@@ -{int(bool(old))},{len(old)} +{int(bool(new))},{len(new)} @@\n"
        body = [span, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    unended = "\n\\ No newline at end of file\n"
    return heading + "".join(line if line.endswith("\n") else line + unended for line in body)


def _lines(content: bytes | None) -> list[str]:
    return re.findall(r".*\n|.+", (content or b"").decode(errors="replace"))


def mark(tainted: bool) -> str:
    """Follows a name or a heading."""
    return f" ({OUTSIDE_MARK})" if tainted else ""
