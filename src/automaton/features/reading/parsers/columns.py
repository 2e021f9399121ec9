"""Finds the tables among a PDF's lines, and puts each cell in its column by where it stands.

An empty cell leaves nothing in a PDF. Without a tab for it, a credit would read as a debit.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

_Span = tuple[float, float]
"""A left and a right edge."""
_LEFT, _RIGHT = itemgetter(0), itemgetter(1)
_AMOUNT = re.compile(r"(?:[A-Z]{3})?\W*\d[\d\W]*(?:[A-Z]{2,3})?")
# With its cents, since a bare number under a table may be the page's.
_SUM = re.compile(r"\W*\d[\d\W]*[.,]\d\d\W*")
LEAST_GAP = 0.7
_MOST_LINES_BETWEEN_ROWS, _MOST_LINES_OF_A_CELL = 3, 15


class Cell(NamedTuple):
    left: float
    right: float
    text: str
    words: list[_Span]

    @classmethod
    def of(cls, text: str, words: list[_Span]) -> "Cell":
        return cls(words[0][0], max(words[0][0] + 0.1, words[-1][1]), text.rstrip(" "), words)


class Line(NamedTuple):
    cells: list[Cell]
    indent: int | None
    """For a line that may be code, since its letters are all as wide."""


class TableFinder:
    def __init__(self) -> None:
        self._last: list[_Span] = []
        """The columns of the last wide table, which may go on without its head on a later page."""

    def laid_out(self, lines: list[Line]) -> Iterator[str]:
        done = 0
        for first, last in _tables_in(lines):
            yield from map(_plain, lines[done:first])
            table, done = lines[first : last + 1], last + 1
            columns = self._columns([line.cells for line in table if len(line.cells) > 1])
            yield from (_placed(line, columns) for line in table)
        yield from map(_plain, lines[done:])

    def _columns(self, rows: list[list[Cell]]) -> list[_Span]:
        """Let the fullest rows set the columns. A cell that spans several changes none."""
        rows = sorted(rows, key=lambda row: (-len(row), _has_amount(row)))
        fullest, headless = rows[0], _has_amount(rows[0])
        met = [_met(self._last, cell.left, cell.right) for cell in fullest]
        goes_on = headless and len({each.start for each in met if len(each) == 1}) == len(met) > 2
        columns = [*self._last] if goes_on else []
        for row in rows:
            for left, right, *_ in row:
                if len(under := _met(columns, left, right)) == 1:
                    known = columns[under.start]
                    columns[under.start] = min(known[0], left), max(known[1], right)
                elif not under:
                    columns.insert(under.start, (left, right))
            for one, other in pairwise(row):  # What looked like one column may be two.
                at = _met(columns, one.left, one.right).stop - 1
                if one.right < other.left < columns[at][1]:
                    columns[at : at + 1] = (columns[at][0], one.right), (other.left, columns[at][1])
        if not headless:
            columns = _joined_to_heads(columns, fullest, rows[1:])
        if len(columns) > 2:
            self._last = columns
        return columns


def parts_cells(before: str, after: str, gap: float) -> bool:
    """Tell whether a gap between two words, in heights of their letters, is one between cells."""
    if gap > LEAST_GAP:
        return gap > 1.1 or before[-1].isdigit() or after[0].isdigit()
    return bool(_SUM.fullmatch(before) and _SUM.fullmatch(after))


def _tables_in(lines: list[Line]) -> list[tuple[int, int]]:
    """List the first and last line of each. What may be code needs an amount in it, or below."""
    tables: list[tuple[int, int]] = []
    for at, (cells, indent) in enumerate(lines):
        if len(cells) == 1:
            if tables and tables[-1][1] == at - 1 and _SUM.fullmatch(cells[0].text):
                tables[-1] = tables[-1][0], at
            continue
        near = (line.cells for line in lines[at : at + 3] if len(line.cells) > 1)
        if indent is not None and not any(map(_has_amount, near)):
            continue
        if tables and _is_one_table(lines[tables[-1][1] : at + 1]):
            tables[-1] = tables[-1][0], at
        else:
            tables.append((at, at))
    return tables


def _is_one_table(lines: list[Line]) -> bool:
    """Tell whether what lies between two rows is little, or as narrow as the lines of a cell."""
    widths = [line.cells[-1].right - line.cells[0].left for line in lines]
    between, half = widths[1:-1], max(widths[0], widths[-1]) / 2
    narrow = all(width < half for width in between)
    return len(between) <= (_MOST_LINES_OF_A_CELL if narrow else _MOST_LINES_BETWEEN_ROWS)


def _has_amount(row: list[Cell]) -> bool:
    return any(_AMOUNT.fullmatch(cell.text) for cell in row)


def _met(columns: list[_Span], left: float, right: float) -> range:
    """Give the columns that a span overlaps. With none, the range starts where one would go."""
    return range(bisect_right(columns, left, key=_RIGHT), bisect_left(columns, right, key=_LEFT))


def _joined_to_heads(columns: list[_Span], head: list[Cell], body: list[list[Cell]]) -> list[_Span]:
    """Join a head to cells that it misses, as when it is set left and its numbers right."""
    heads, filled = (
        {_met(columns, cell.left, cell.right).start for row in rows for cell in row}
        for rows in ([head], body)
    )
    joined: list[_Span] = []
    for whole, group in groupby(range(len(columns)), lambda at: (at in heads) == (at in filled)):
        run = list(group)
        titles, bare = ([at for at in run if (at in heads) == kind] for kind in (True, False))
        if not whole and len(titles) == len(bare):
            partners = dict(zip(titles, bare, strict=True))
        elif not whole and run[0] in heads and run[-1] not in heads:
            partners = {at - 1: at for at in bare if at - 1 in heads}
        else:
            partners = {}
        seconds = {max(pair) for pair in partners.items() if max(pair) - min(pair) == 1}
        for at in run:
            joined.append((joined.pop()[0], columns[at][1]) if at in seconds else columns[at])
    return joined


def _plain(line: Line) -> str:
    return " " * (line.indent or 0) + "\t".join(cell.text for cell in line.cells)


def _placed(line: Line, columns: list[_Span]) -> str:
    under = _met(columns, line.cells[0].left, line.cells[0].right)
    if len(line.cells) == 1 and (len(under) != 1 or under.start == 0):
        return _plain(line)
    texts: list[str] = []
    for cell in line.cells:
        for at, text in _pieces(cell, columns):
            texts += [*[""] * (at - len(texts)), text]
    return "\t".join(texts)


def _pieces(cell: Cell, columns: list[_Span]) -> list[tuple[int, str]]:
    """Give a cell with its column, or the several cells that it is if they nearly touch."""
    under = _met(columns, cell.left, cell.right)
    if len(under) > 1 and all(len(_met(columns, *word)) <= 1 for word in cell.words):
        places = (max(_met(columns, *word).stop - 1, under.start) for word in cell.words)
        words = zip(places, re.findall("[^ ]+", cell.text), strict=True)
        pieces = [(at, " ".join(w for _, w in run)) for at, run in groupby(words, itemgetter(0))]
        if len(pieces) == len(cell.words) or _AMOUNT.fullmatch(pieces[-1][1]):
            return pieces
    return [(under.start, cell.text)]
