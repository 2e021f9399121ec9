"""Turns any provider's reply into a few lines of plain text: titles, URLs and snippets."""

import html
import re
from typing import Any

from automaton.core.text import excerpt, json_object, printable

MOST_RESULTS = 8
_MOST_TITLE_CHARACTERS = 120
_MOST_SNIPPET_CHARACTERS = 300
# A longer one is left out, since a shortened one would lead nowhere.
_URL = re.compile(r"https?://\S{1,500}")
_SNIPPET_FIELDS = ("content", "description", "snippet", "text")
# Only these: any other tag is what the page is about.
_HIGHLIGHT = re.compile(r"</?(strong|b|em|mark)>")


def results_in(body: bytes) -> str | None:
    """Write the results out, or say that there are none. None if this is no reply to a search."""
    reply = json_object(body)
    # Brave leaves `web` out when it has found nothing.
    section = reply.get("web", {"results": []} if reply.get("type") == "search" else reply)
    if not isinstance(section, dict) or not isinstance(listed := section.get("results"), list):
        return None
    found: dict[str, str] = {}
    for result in listed:
        url = result.get("url") if isinstance(result, dict) else None
        if isinstance(url, str) and _URL.fullmatch(url) and url.isprintable():
            found.setdefault(url, _entry(len(found) + 1, url, result))
        if len(found) == MOST_RESULTS:
            break
    if found:
        return "\n".join(found.values())
    if failed := reply.get("unresponsive_engines"):
        engines = excerpt(re.sub(r"[\[\]']", "", str(failed)), 200)
        return f"No results, and some engines failed ({engines}). Try again later, or other words."
    return "No results. Try fewer or other words."


def _entry(number: int, url: str, result: dict[str, Any]) -> str:
    title = _plain(result.get("title"), _MOST_TITLE_CHARACTERS)
    snippets = (_plain(result.get(name), _MOST_SNIPPET_CHARACTERS) for name in _SNIPPET_FIELDS)
    return f"{number}. {title}\n{url}\n{next(filter(None, snippets), '')}".rstrip()


def _plain(value: object, most: int) -> str:
    if not isinstance(value, str):
        return ""
    # Cut first, since `unescape` raises on a reference of thousands of digits.
    return excerpt(printable(html.unescape(_HIGHLIGHT.sub("", excerpt(value, 4 * most)))), most)
