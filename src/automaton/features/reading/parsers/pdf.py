"""Reads a PDF, and puts back what it holds only as positions: indents, cells and raised digits."""

import re
from collections.abc import Iterator
from ctypes import c_double
from itertools import groupby
from math import inf
from typing import Any

from . import HOW_TO_LOOK, LONGEST_SIDE, Assignment, Reading, UnreadableError, index_of
from .columns import LEAST_GAP, Cell, Line, TableFinder, parts_cells
from .marks import LOWERED, RAISED, marked, spelled
from .pictures import encoded

_MOST_PDF_PAGES = 5000
_DIGITS = re.compile(r"\d+")


def read_pdf(content: bytes, task: Assignment) -> Reading:
    import pypdfium2

    try:
        pdf = pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise UnreadableError("is encrypted. Ask for a copy with no password.") from None
        raise
    pages = len(pdf)
    if task.page:
        return Reading(f"[PDF page {task.page} of {pages}]", _drawn(pdf, task.page))
    if pages > _MOST_PDF_PAGES:
        raise UnreadableError(
            f"has {pages:,} pages, and at most {_MOST_PDF_PAGES:,} are read. Split it with exec."
        )
    tables = TableFinder()
    texts = [_page_text(pdf[index], tables) for index in range(pages)]
    if not any(texts):
        said = f"[PDF with no text, probably a scan. This is page 1 of {pages}; for another"
        return Reading(f"{said} {HOW_TO_LOOK}]", _drawn(pdf, 1))
    parts = (
        f"[PDF page {number}]\n{text}" if text else f"[PDF page {number} has no text: look at it]"
        for number, text in enumerate(texts, 1)
    )
    return Reading("\n\n".join([f"[PDF, pages: {pages}. To look at one, {HOW_TO_LOOK}]", *parts]))


def _page_text(page: Any, tables: TableFinder) -> str:
    text = "\n".join(tables.laid_out(list(_Characters(page.get_textpage()).lines())))
    page.close()
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # Joins pairs.
    # PDFium marks so a hyphen at the end of a line. The dots lead from a title to its page number.
    text = re.sub(r"(?: \.|\.)(?: ?\.){5,}", " …", re.sub("[\0\x02\ufffe]", "", text))
    return spelled(text).strip("\r\n ")


class _Characters:
    """Holds a page's text. Asking where a character is takes time, so few are asked for."""

    def __init__(self, page: Any) -> None:
        from pypdfium2 import raw

        self._raw, self._page, self._handle = raw, page, page.raw
        self._found, self._x, self._y = raw.FS_RECTF(), c_double(), c_double()
        self._text: str = page.get_text_range()
        if len(self._text) != (count := page.count_chars()):  # Places in the two must agree.
            codes = (raw.FPDFText_GetUnicode(page.raw, at) for at in range(count))
            self._text = "".join(chr(min(code, 0x10FFFF)) for code in codes)

    def lines(self) -> Iterator[Line]:
        for width, group in groupby(re.finditer(r"\S[^\r\n]*", self._text), self._pitch):
            lines = [self._cells(*line.span(), width) for line in group]
            margin = min(cells[0].left for cells in lines)
            for cells in lines:
                indent = min(round((cells[0].left - margin) / width), 40) if width > 0 else None
                yield Line(cells, indent)

    def _box(self, at: int) -> Any:
        """Give a character's box, which holds until the next call."""
        self._raw.FPDFText_GetLooseCharBox(self._handle, at, self._found)
        return self._found

    def _baseline(self, at: int) -> float:
        self._raw.FPDFText_GetCharOrigin(self._handle, at, self._x, self._y)
        return self._y.value

    def _pitch(self, line: re.Match[str]) -> float:
        """Give the width of its characters, if the first ones have the same. Else 0."""
        least, most = inf, 0.0
        for at in range(*line.span())[:8]:
            if self._text[at] != " ":
                box = self._box(at)
                if (width := box.right - box.left) < least:
                    least = width
                if width > most:
                    most = width
                if most >= 1.07 * least:
                    return 0
        return round(least, 1)

    def _cells(self, start: int, end: int, pitch: float) -> list[Cell]:
        """Cut a line at its wide gaps."""
        if pitch:  # Code that is no longer than its letters has no gap.
            span = self._box(start).left, self._box(end - 1).right
            if abs(span[1] - span[0] - pitch * (end - start)) < pitch:
                return [Cell.of(self._marked(start, end), [span])]
        measure, handle, box = self._raw.FPDFText_GetLooseCharBox, self._handle, self._found
        cells: list[Cell] = []
        edges: list[tuple[float, float]] = []
        right = height = 0.0
        first, before = start, ""
        for word in self._text[start:end].split(" "):  # This loop is most of a long PDF's time.
            if word:
                measure(handle, first, box)
                left = box.left
                near = left - right <= LEAST_GAP * height and not word[0].isdigit()
                if not near and height > 0 and parts_cells(before, word, (left - right) / height):
                    cells.append(Cell.of(self._marked(start, first), edges))
                    start, edges = first, []
                if len(word) > 1:
                    measure(handle, first + len(word) - 1, box)
                right, height, before = box.right, box.top - box.bottom, word
                edges.append((left, right))
            first += len(word) + 1
        return [*cells, Cell.of(self._marked(start, end), edges)]

    def _marked(self, start: int, end: int) -> str:
        """Mark what is raised or lowered, if a number is not level with its neighbours."""
        text = self._text
        for number in _DIGITS.finditer(text, start, end):
            before = max(number.start() - 1 - (text[number.start() - 1] == " "), start)
            after = number.end() - (number.end() == end or not text[number.end()].isalpha())
            levels = [self._baseline(at) for at in {before, number.end() - 1, after}]
            if max(levels) - min(levels) > 0.5:
                runs = groupby(self._shifts(start, end), lambda pair: pair[1])
                return "".join(marked("".join(c for c, _ in run), mark) for mark, run in runs)
        return text[start:end]

    def _shifts(self, start: int, end: int) -> Iterator[tuple[str, str]]:
        """Give each character, with a mark if it is smaller than the text before, and not level."""

        def measured(at: int) -> tuple[float, float, float]:
            box = self._box(at)
            return box.top - box.bottom, self._baseline(at), box.left

        sizes = {at: measured(at) for at in range(start, end) if self._text[at] != " "}
        plain = max([*sizes.values()][:3], key=lambda size: size[0])  # It may begin raised.
        for at in range(start, end):
            mark = ""
            if at in sizes:
                height, level, left = sizes[at]
                rise, beside = level - plain[1], abs(left - plain[2]) > 0.1 * height
                if beside and height < 0.95 * plain[0] and 0.1 * height < abs(rise) < height:
                    mark = RAISED if rise > 0 else LOWERED
                else:
                    plain = sizes[at]
            yield self._text[at], mark


def _drawn(pdf: Any, number: int) -> bytes:
    pdf.init_forms()  # Or what was typed into a form would not show.
    page = pdf[index_of(number, len(pdf))]
    image = page.render(scale=(LONGEST_SIDE - 0.5) / max(page.get_size())).to_pil()
    return encoded(image.convert("RGB"), photo=False)
