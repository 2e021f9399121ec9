"""Turns a DOCX or an XLSX into Markdown."""

import io
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from . import Assignment, Reading, UnreadableError
from .marks import LOWERED, RAISED, STRUCK, marked, spelled
from .number_formats import formatted
from .pages import markdown_of

_MOST_UNPACKED_BYTES, _MOST_DOCX_TEXT_BYTES = 200 * 2**20, 10 * 2**20
_MOST_SHEETS, _MOST_ROWS, _MOST_COLUMNS, _MOST_CELLS = 50, 10_000, 100, 300_000
_SHIFTS = {"superscript": RAISED, "subscript": LOWERED}

_Cells = dict[tuple[int, int], Any]


def read_office(content: bytes, _: Assignment) -> Reading:
    from zipfile import ZipFile

    # `zipfile` unpacks no more of a part than the size that is declared here.
    sizes = [(part.filename, part.file_size) for part in ZipFile(io.BytesIO(content)).infolist()]
    words = sum(size for name, size in sizes if re.fullmatch(r"word/.*\.xml", name))
    for size, most in (
        (sum(s for _, s in sizes), _MOST_UNPACKED_BYTES),
        (words, _MOST_DOCX_TEXT_BYTES),
    ):
        if size > most:
            raise UnreadableError(
                f"unpacks to {size // 2**20:,} MB, and at most {most // 2**20} MB are read. Ask "
                "for a smaller file."
            )
    return Reading(_docx(content) if words else "\n\n".join(_sheets(content)))


def _docx(content: bytes) -> str:
    import mammoth

    def described(image: Any) -> list[Any]:
        return [mammoth.html.text(f"[picture: {image.alt_text or 'not shown'}]")]

    html = mammoth.convert_to_html(io.BytesIO(content), convert_image=described).value
    return markdown_of(html).strip() or "[the document has no text]"


def _sheets(content: bytes) -> Iterator[str]:
    from functools import cache

    from openpyxl import load_workbook

    @cache
    def book(*, values: bool) -> Any:
        return load_workbook(
            io.BytesIO(content), read_only=True, data_only=values, keep_links=False, rich_text=True
        )

    sheets, room = book(values=False).worksheets, _MOST_CELLS
    for number, sheet in enumerate(sheets):
        if number == _MOST_SHEETS or room <= 0:
            yield f"[the last {len(sheets) - number} sheets are left out; read them with exec]"
            return
        parser = _parser(sheet)
        cells, notes = _cells(sheet, parser, room)
        room -= len(cells)
        texts = {place: _cell_text(cell) for place, cell in cells.items()}
        if formulas := {place for place, cell in cells.items() if cell.data_type == "f"}:
            for place, cell in _saved_values(book(values=True).worksheets[number], formulas):
                texts[place] = _cell_text(cell)
                formulas.remove(place)
        if formulas:
            notes.append(f"[formulas with no saved value, shown as written: {len(formulas):,}]")
        hidden = "" if sheet.sheet_state == "visible" else " (hidden)"
        yield "\n\n".join([f"## {sheet.title}{hidden}", *notes, _table(texts, parser) or "[empty]"])


def _parser(sheet: Any) -> Any:
    """Make the parser that `iter_rows` uses. That keeps to itself which rows are hidden."""
    from openpyxl.worksheet._reader import WorkSheetParser

    book = sheet.parent
    dates = book.epoch, book._date_formats, book._timedelta_formats
    return WorkSheetParser(
        sheet._get_source(), sheet._shared_strings, book.data_only, *dates, rich_text=True
    )


def _rows(sheet: Any, parser: Any) -> Iterator[list[Any]]:
    """Give the cells that hold something. The type "str" alone is a formula's empty text."""
    from openpyxl.cell.read_only import ReadOnlyCell

    for _, row in parser.parse():
        if held := [c for c in row if c["value"] is not None or c["data_type"] == "str"]:
            yield [ReadOnlyCell(sheet, **cell) for cell in held]


def _cells(sheet: Any, parser: Any, room: int) -> tuple[_Cells, list[str]]:
    """Collect the cells that hold something, and say what is left out."""
    cells: _Cells = {}
    columns, notes, rows = set[int](), [], 0
    for filled in _rows(sheet, parser):
        if (rows := rows + 1) > _MOST_ROWS or len(cells) >= room:
            notes.append(f"[rows from {filled[0].row:,} on are left out; read them with exec]")
            break
        columns.update(cell.column for cell in filled)
        cells |= {(cell.row, cell.column): cell for cell in filled[:_MOST_COLUMNS]}
    if len(columns) > _MOST_COLUMNS:
        notes.append(f"[columns after the first {_MOST_COLUMNS} are left out; read them with exec]")
        first_out = sorted(columns)[_MOST_COLUMNS]
        cells = {place: cell for place, cell in cells.items() if place[1] < first_out}
    return cells, notes


def _saved_values(sheet: Any, formulas: set[tuple[int, int]]) -> Iterator[tuple[Any, Any]]:
    last = max(formulas)[0]
    for row in takewhile(lambda row: row[0].row <= last, _rows(sheet, _parser(sheet))):
        for cell in row:
            if (cell.row, cell.column) in formulas:
                yield (cell.row, cell.column), cell


def _cell_text(cell: Any) -> str:
    value = getattr(cell.value, "text", cell.value)  # An array formula.
    if type(value) in (int, float):
        text = formatted(value, cell.number_format if cell.has_style else "General")
    elif isinstance(value, list):  # Text in several fonts.
        text = "".join(_in_font(str(run), getattr(run, "font", None)) for run in value)
    else:
        text = "" if value is None else str(value).removesuffix(" 00:00:00")
    text = "<br>".join(" ".join(line.split()) for line in text.strip().splitlines())
    whole = cell.has_style and not isinstance(value, list)
    return spelled(_in_font(text, cell.font) if whole else text).replace("|", r"\|")


def _in_font(text: str, font: Any) -> str:
    if font is None:
        return text
    return marked(marked(text, _SHIFTS.get(font.vertAlign, "")), STRUCK if font.strike else "")


def _hidden(attributes: dict[str, str]) -> bool:
    """Tell whether a row or a column is hidden, or so small that it might as well be."""
    size = attributes.get("ht") or attributes.get("width") or 1
    return attributes.get("hidden") in ("1", "true") or float(size) == 0


def _table(texts: dict[tuple[int, int], str], parser: Any) -> str:
    """Write the rows and columns that are in use, under the names that formulas know them by."""
    from openpyxl.utils import get_column_letter

    rows, columns = (sorted({place[axis] for place in texts}) for axis in (0, 1))
    unseen = [
        range(int(each["min"]), int(each.get("max", each["min"])) + 1)
        for each in parser.column_dimensions.values()
        if _hidden(each)
    ]
    letters = (get_column_letter(c) + " (hidden)" * any(c in r for r in unseen) for c in columns)
    lines = [["Row", *letters], ["---"] * (len(columns) + 1)]
    for row in rows:
        name = str(row) + " (hidden)" * _hidden(parser.row_dimensions.get(str(row), {}))
        lines.append([name, *(texts.get((row, column), "") for column in columns)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if texts else ""
