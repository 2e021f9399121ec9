"""The block between `---` lines that opens a Markdown file."""

import re

from automaton.core.errors import AutomatonError

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$\n?", re.MULTILINE)


def split_front_matter(text: str) -> tuple[str, str]:
    """The front matter, empty if there is none, and the body."""
    if "\0" in text:
        raise AutomatonError("It holds a NUL character. Save it again as plain UTF-8 text.")
    if not (opening := _OPENING.match(text)):
        return "", text
    if not (closing := _CLOSING.search(text, opening.end())):
        raise AutomatonError("Its front matter has no closing --- line.")
    return text[opening.end() : closing.start()], text[closing.end() :]
