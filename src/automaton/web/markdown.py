"""Turns the agent's Markdown into HTML. This is the one place where its text becomes markup.

Its own HTML is escaped, nothing is loaded from anywhere, and a link shows where it leads.
"""

from functools import lru_cache
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup

from automaton.core.text import excerpt, printable, storable


@lru_cache(maxsize=64)  # A page is asked for again and again.
def formatted(text: str) -> Markup:
    # Afterwards, since an entity can spell a control code too.
    return Markup(printable(_PARSER.render(storable(text))))


def unformatted(text: str, most: int) -> str:
    """Give the first words without their Markdown, for one line of a list."""
    return excerpt(Markup(_PARSER.render(storable(text[: most * 4]))).striptags(), most)


def _destination(url: str) -> str:
    """Give a link's host or mail address. It is empty for what must not become a link."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    if parts.scheme == "mailto":
        return parts.path
    return (parts.hostname or "") if parts.scheme in ("http", "https") else ""


def _fit_the_page(state: StateCore) -> None:
    for token in state.tokens:
        if token.type in ("heading_open", "heading_close"):  # The first two levels are the page's.
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        if style := token.attrs.pop("style", None):  # The policy allows no inline style.
            token.attrs["class"] = str(style).removeprefix("text-align:")
        if token.children:
            token.children = _with_destinations(token.children)


def _with_destinations(tokens: list[Token]) -> list[Token]:
    result, destination = list[Token](), ""
    for token in tokens:
        result.append(token)
        if token.type == "link_open":
            destination = _destination(str(token.attrs["href"]))
            token.attrs |= {"rel": "noopener noreferrer", "target": "_blank"}
        elif token.type == "link_close" and token.markup != "autolink":
            shown = Markup(' <small class="quiet">({})</small>').format(destination)
            result.append(Token("html_inline", "", 0, content=str(shown)))
    return result


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_destination(url))


_PARSER = _Parser("js-default", {"breaks": True}).disable("image")
_PARSER.core.ruler.push("fit_the_page", _fit_the_page)
