"""The books for spreadsheets and for Beancount."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

from automaton.core.clock import iso
from automaton.core.text import printable
from automaton.ledger.books import Entry

# In much of the world a spreadsheet starts a new cell at each semicolon, quoted or not.
_START_OF_A_FORMULA = re.compile(r'(^|;)(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def write_csv(entries: Iterable[Entry], out: TextIO) -> None:
    rows = csv.writer(out, lineterminator="\n")
    rows.writerow(["id", "at", "debit", "credit", "amount", "memo", "reference"])
    for entry in entries:
        texts = (_inert(text or "") for text in (entry.memo, entry.reference))
        rows.writerow(
            [entry.id, iso(entry.at), entry.debit, entry.credit, entry.amount.decimal, *texts]
        )


def write_beancount(entries: Iterable[Entry], out: TextIO) -> None:
    out.write('option "operating_currency" "USD"\n')
    opened: set[str] = set()
    for entry in entries:
        day, debit, credit = entry.at.date(), _account(entry.debit), _account(entry.credit)
        out.writelines(f"\n{day} open {name} USD\n" for name in sorted({debit, credit} - opened))
        opened |= {debit, credit}
        out.write(f"\n{day} * {_quoted(entry.memo)}\n")
        if entry.reference:
            out.write(f"  reference: {_quoted(entry.reference)}\n")
        out.write(f"  {debit}  {entry.amount.decimal} USD\n")
        out.write(f"  {credit}  {(-entry.amount).decimal} USD\n")


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    return _START_OF_A_FORMULA.sub(r"\1'", printable(" ".join(text.split())))


def _account(name: str) -> str:
    return ":".join(re.sub(r"[^A-Za-z0-9]", "-", part).capitalize() for part in name.split(":"))


def _quoted(text: str) -> str:
    line = printable(" ".join(text.split()))
    return '"' + line.replace("\\", "\\\\").replace('"', '\\"') + '"'
