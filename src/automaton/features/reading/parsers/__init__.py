"""Turns a page, a document or a picture into Markdown and at most one small picture.

These modules run in the sandbox, where `worker` loads this folder as a package of its own. So they
import nothing of the runtime, and each other by relative names.
"""

from typing import NamedTuple

LONGEST_SIDE = 1280
MOST_PICTURE_BYTES = 600_000
MOST_TEXT_BYTES = 8 * 2**20
HOW_TO_LOOK = "add #page=N to the path or URL"


class Assignment(NamedTuple):
    form: str
    page: int | None = None
    """The page, frame or part to show as a picture."""
    url: str = ""
    content_type: str = ""


class Reading(NamedTuple):
    text: str
    picture: bytes = b""


class UnreadableError(Exception):
    """Says why, in words that follow the file's name."""


def index_of(page: int, pages: int) -> int:
    if page > pages:
        raise UnreadableError(f"has no page {page}: its last is {pages}.")
    return page - 1
