"""Marks where text comes from, and keeps other people's text harmless and within bounds."""

import difflib
import io
import json
import re
import textwrap
from collections.abc import Mapping
from enum import IntEnum, StrEnum
from typing import Any

from pydantic_core import from_json

OUTSIDE_MARK = "written after reading outside text"
# Masking a shorter one, such as a local server's key `none`, would blank out ordinary words.
LEAST_SECRET_CHARACTERS = 6

# Control codes move the cursor or retitle a window; bidirectional overrides reorder a line.
_TERMINAL_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

# Matching lines takes cubic time at worst, so a longer file is shown as replaced.
_MOST_MATCHED_LINES = 1000


class Origin(StrEnum):
    """Says who a text is from, as proven by its channel or a signature, never by its claims."""

    OWNER = "owner"
    SELF = "self"
    KIN = "kin"  # Its parent or one of its children.
    STRANGER = "stranger"


class Exposure(IntEnum):
    """Ranks the least trusted text that a conversation has read."""

    NONE = 0
    OUTSIDE = 1
    SUSPECT = 2  # The screen flagged it.


def printable(text: str) -> str:
    """Spell out what a terminal would act on."""
    return _TERMINAL_CODES.sub(
        lambda code: code[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n")
    )


def exact(value: object) -> str:
    """Spell out each character that would not show, for what the owner approves."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def storable(text: str) -> str:
    """Replace lone surrogates, which JSON and argv can carry but UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def saved_text(content: bytes) -> str:
    """Decode UTF-8 as any editor saves it: with or without a byte-order mark, any line ends."""
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()


def pasted(typed: str) -> str:
    """Strip from a value what a file or a clipboard puts around it."""
    return typed.removeprefix("\ufeff").strip()


def excerpt(text: str, most: int) -> str:
    """Shorten text to one line of at most `most` characters."""
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most and len(text) <= most * 4 else line[: most - 1] + "…"


def mask_secrets(text: str, labels: Mapping[str, str], *, excerpts: bool = False) -> str:
    """Replace each secret with its label, and with `excerpts` also one that `excerpt` cut off."""
    # Longest first, since one secret may contain another.
    for secret in sorted(labels, key=len, reverse=True):
        text = text.replace(secret, labels[secret])
        if excerpts and secret[:LEAST_SECRET_CHARACTERS] in text:
            for length in range(len(secret) - 1, LEAST_SECRET_CHARACTERS - 1, -1):
                text = text.replace(f"{secret[:length]}…", f"{labels[secret]}…")
    return text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def json_object(text: bytes | str) -> dict[str, Any]:
    """Parse a JSON object. Anything else gives an empty one."""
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


def unified_diff(path: str, before: bytes | None, after: bytes | None) -> str:
    """Write a unified diff. None stands for a file that does not exist."""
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
    """Return the warning that follows the name of something written after reading outside text."""
    return f" ({OUTSIDE_MARK})" if tainted else ""
