"""Turns text into messages that a chat app shows as they were meant, and that do nothing.

Text becomes a list of spans, which is split before any tag is written, so no message ends inside
one. A link shows its address, a picture is only a link, and HTML is text.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING, NamedTuple

from automaton.core.text import printable, storable

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

# Telegram takes 4,096.
MOST_UNITS = 4000
_QUOTE = "blockquote"
_STYLES = {"strong": "b", "em": "i", "s": "s", "heading": "b", "blockquote": _QUOTE}
_WIDEST_COLUMN = 40
_DEEPEST = 30


class Span(NamedTuple):
    text: str
    tags: tuple[str, ...] = ()


def from_markdown(text: str) -> list[Span]:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    tokens = MarkdownIt("js-default").parse(text)
    if any(each.level > _DEEPEST for block in tokens for each in (block, *(block.children or ()))):
        return [Span(text)]  # The parser may have left some of it out.
    spans = list(_joined(SyntaxTreeNode(tokens).children, "\n\n", (), ""))
    return spans if plain(spans).strip() else [Span(text)]


def from_sentences(text: str) -> list[Span]:
    """Mark only what stands in backticks. Whatever else a notice quotes stays as it is."""
    pieces = re.split(r"`([^`\n]+)`", text)
    return [Span(piece, ("code",) * (position % 2)) for position, piece in enumerate(pieces)]


def split(spans: Iterable[Span]) -> list[list[Span]]:
    """Cut spans into messages, at the end of a line or a word where there is one."""
    messages: list[list[Span]] = [[]]
    room = MOST_UNITS
    for text, tags in spans:
        text = printable(storable(text))
        while len(text) > room or _units(text) > room:
            head = _fitting(text, room, must_fill=room > MOST_UNITS // 2)
            messages[-1].append(Span(head, tags))
            messages.append([])
            text, room = text[len(head) :], MOST_UNITS
        messages[-1].append(Span(text, tags))
        room -= _units(text)
    return [[span for span in each if span.text] for each in messages if plain(each).strip()]


def plain(spans: Iterable[Span]) -> str:
    return "".join(span.text for span in spans)


def html(spans: Sequence[Span], line_break: str = "\n") -> str:
    """Write the tags that both apps know, nested only as Telegram allows."""

    def written(span: Span, quoted: bool) -> str:
        fixed = [] if quoted else [tag for tag in span.tags if tag in ("pre", "code")]
        text = escape(span.text, quote=False)
        text = text if "pre" in fixed else text.replace("\n", line_break)
        for tag in fixed or [tag for tag in ("s", "i", "b") if tag in span.tags]:
            text = f"<{tag}>{text}</{tag}>"
        return text

    def run(quoted: bool, members: Iterable[Span]) -> str:
        text = "".join(written(span, quoted) for span in members)
        return f"<{_QUOTE}>{text}</{_QUOTE}>" if quoted else text

    return "".join(run(*each) for each in groupby(spans, lambda span: _QUOTE in span.tags))


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _fitting(text: str, room: int, *, must_fill: bool) -> str:
    """Give the start of `text` that fits. Unless it must fill the room, that is whole lines."""
    head = text[:room].encode("utf-16-le")[: 2 * room].decode("utf-16-le", errors="ignore")
    if not must_fill:
        return head[: head.rfind("\n") + 1]
    ends = (head.rfind(gap, len(head) // 2) + 1 for gap in ("\n", " "))
    return head[: next(filter(None, ends), len(head))]


def _joined(
    nodes: Sequence["SyntaxTreeNode"], gap: str, tags: tuple[str, ...], indent: str
) -> Iterator[Span]:
    for position, node in enumerate(nodes):
        if position and gap:
            yield Span(gap, tags)
        yield from _spans(node, tags, indent)


def _spans(node: "SyntaxTreeNode", tags: tuple[str, ...], indent: str) -> Iterator[Span]:
    match node.type:
        case "text":
            yield Span(node.content, tags)
        case "softbreak" | "hardbreak":
            yield Span(f"\n{indent}", tags)
        case "code_inline":
            yield Span(node.content, (*tags, "code"))
        case "fence" | "code_block":
            yield Span(node.content.removesuffix("\n"), (*tags, "pre"))
        case "table":
            yield Span(_table(node), (*tags, "pre"))
        case "hr":
            yield Span("———", tags)
        case "link" | "image":
            label = list(_joined(node.children, "", tags, indent))
            address = str(node.attrs.get("href") or node.attrs.get("src") or "")
            yield from label
            if plain(label) != address.removeprefix("mailto:"):
                yield Span(f" ({address})", tags)
        case "bullet_list" | "ordered_list":
            for position, item in enumerate(node.children):
                marker = f"{item.info}{item.markup} " if item.info else "• "
                yield Span(f"\n{indent}" * bool(position) + marker, tags)
                yield from _joined(item.children, f"\n{indent}   ", tags, f"{indent}   ")
        case kind:
            inner = (*tags, _STYLES[kind]) if kind in _STYLES else tags
            yield from _joined(node.children, "\n\n" * (kind == _QUOTE), inner, indent)


def _table(table: "SyntaxTreeNode") -> str:
    """Align the columns for a fixed-width font, since Telegram has no tables."""
    rows = [
        [plain(_spans(cell, (), "")) for cell in row.children]
        for part in table.children
        for row in part.children
    ]
    columns = zip_longest(*rows, fillvalue="")
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in columns]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
