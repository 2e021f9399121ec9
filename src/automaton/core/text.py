"""Keeps other people's text harmless and within bounds."""

import io
import re
import textwrap
from typing import Any

from pydantic_core import from_json

# Control codes move the cursor or retitle a window; bidirectional overrides reorder a line.
_TERMINAL_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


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
