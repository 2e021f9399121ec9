"""Shares options and output among the commands."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

import typer

from automaton.core.clock import iso
from automaton.core.errors import AutomatonError
from automaton.core.notices import Notice
from automaton.core.text import printable, storable
from automaton.core.usd import Usd
from automaton.core.zones import Zone
from automaton.money.funds import Tier

YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Answer yes, and ask nothing.")]
TailOption = Annotated[
    int, typer.Option("--tail", "-n", min=0, max=10**9, metavar="N", help="How many to show.")
]

STYLES = {
    Tier.HIGH: "bold green",
    Tier.NORMAL: "green",
    Tier.LOW_COMPUTE: "yellow",
    Tier.CRITICAL: "red",
    Tier.DEAD: "bold red",
}


def interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not interactive():
        raise AutomatonError(f"{question} Add --yes to confirm.")
    if not typer.confirm(printable(question)):
        raise AutomatonError("Nothing was changed.")


def show(text: str = "") -> None:
    print(printable(storable(text)))


def show_error(text: str) -> None:
    print(printable(storable(indented(text))), file=sys.stderr)


def indented(text: str) -> str:
    """Indent the further lines, so that none of someone else's can pass for one of ours."""
    return text.replace("\n", "\n  ")


def fields(pairs: Iterable[tuple[str, object]]) -> str:
    """Align labels with their values, and leave out those whose value is None."""
    present = [(label, value) for label, value in pairs if value is not None]
    width = max(len(label) for label, _ in present)
    lines = (f"{label:<{width}}  {value}" for label, value in present)
    return "\n".join(line.replace("\n", "\n" + " " * (width + 2)).rstrip() for line in lines)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> str:
    cells = [[" ".join(str(cell).split()) for cell in row] for row in rows]
    if not cells:
        return empty
    widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
    return "\n".join(
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in (headings, *cells)
    )


def to_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, default=_json_form, indent=indent)


def show_json(value: object) -> None:
    print(to_json(value, indent=2))


def _json_form(value: object) -> Any:
    if isinstance(value, Usd):
        return value.decimal
    if isinstance(value, datetime):
        return iso(value)
    if isinstance(value, Decimal):
        return float(value)
    if dataclasses.is_dataclass(value):
        return vars(value)
    return str(value)


def notice_line(notice: Notice, zone: Zone) -> str:
    return f"{zone.second(notice.at)} {notice.kind}: " + notice.text.replace("\n", "\n    ")
