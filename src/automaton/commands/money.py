"""`fund`, `ledger` and `report`."""

import csv
import re
import sys
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, TextIO

import typer

from automaton.commands.output import (
    DASHED_VALUES,
    HomeOption,
    IgnoredYesOption,
    JsonOption,
    open_core,
    show,
    show_fields,
    show_json,
    to_json,
)
from automaton.core.clock import iso
from automaton.core.errors import InputError
from automaton.core.text import count, printable
from automaton.core.usd import Usd
from automaton.money.books import Entry
from automaton.money.report import FROM_WALLET, profit_in_words
from automaton.runtime import admin, views
from automaton.runtime.views import runway

# In much of the world a spreadsheet starts a new cell at each semicolon, quoted or not.
_START_OF_A_FORMULA = re.compile(r'(^|;)(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')

app = typer.Typer()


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


class Format(StrEnum):
    CSV = "csv"
    BEANCOUNT = "beancount"


@app.command(context_settings=DASHED_VALUES)
def fund(
    usd: Annotated[str, typer.Argument(help="Dollars, such as 5 or 0.25.")],
    take: Annotated[bool, typer.Option("--take", help="Take it back instead.")] = False,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Grant allowance, or take some back.

    \b
    Example:
      automaton fund 5
      automaton fund --take 2.50
    """
    amount, core = Usd.parse_positive(usd), open_core(home)
    (admin.take_back if take else admin.fund)(core, amount)
    now = views.status(core)
    if as_json:
        return show_json(now)
    verb = "Took back" if take else "Granted"
    show(f"{verb} {amount}. The balance is {now.balance}, and the tier is {now.tier}.")
    if core.settings.models.payment != "allowance":
        show("Its thinking is paid from the wallet, not from allowance: `automaton wallet show`.")


@app.command()
def ledger(
    format: Annotated[
        Format | None, typer.Option(case_sensitive=False, help="Export in this format.")
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Every entry in the books.

    \b
    Example:
      automaton ledger --format csv > books.csv
    """
    if format and as_json:
        raise InputError("Give --format or --json, not both.")
    entries = views.current_funds(open_core(home)).books.entries()
    if format is Format.CSV:
        write_csv(entries, sys.stdout)
    elif format is Format.BEANCOUNT:
        write_beancount(entries, sys.stdout)
    elif as_json:
        # Streamed, since old books may not fit in memory.
        sys.stdout.write("[")
        sys.stdout.writelines(("," if n else "") + "\n" + to_json(e) for n, e in enumerate(entries))
        sys.stdout.write("\n]\n")
    else:
        for entry in entries:
            route = f"{entry.credit} → {entry.debit}"
            memo = " ".join(entry.memo.split())
            show(f"{entry.at:%Y-%m-%d %H:%M:%S} {entry.amount.decimal:>12}  {route:<44}  {memo}")


@app.command()
def report(
    days: Annotated[
        int | None, typer.Option(min=1, max=36_500, metavar="N", help="Only the last N days.")
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Profit and loss.

    \b
    Example:
      automaton report --days 7
    """
    figures = views.report(open_core(home), days)
    if as_json:
        return show_json(figures)
    show_fields(report_lines(figures))


def report_lines(figures: views.Report) -> list[tuple[str, object]]:
    period = f"the last {count(int(figures.days), 'day')}" if figures.days else "since birth"
    lines: list[tuple[str, object]] = [
        ("Period", period),
        ("Revenue", f"{figures.revenue}{' (play money)' if figures.play_money else ''}"),
        *(
            (f"  {name}", f"{sold.revenue}, at a cost of {sold.cost}: a margin of {sold.margin}")
            for name, sold in figures.by_service.items()
        ),
        ("Expenses", figures.expenses),
    ]
    for category, spent in figures.by_category.items():
        apart = figures.play_profit is not None and category in FROM_WALLET
        lines.append((f"  {category}", f"{spent}{' (play money)' * apart}" if spent else None))
        if category == "inference":
            lines += [
                (f"    for {c}", cost or None) for c, cost in figures.thinking_by_cause.items()
            ]
    return [
        *lines,
        ("Gas", f"{figures.gas_eth} ETH" if figures.gas_eth != "0" else None),
        ("Profit", profit_in_words(figures.profit, figures.play_profit)),
        ("Deposits", f"{figures.deposits} (not revenue)"),
        ("Withdrawals", figures.withdrawals or None),
        ("To children", figures.sent_to_children or None),
        ("Balance", figures.balance),
        ("Runway", f"{runway(figures.runway_days)}, at {figures.burn_per_day} a day"),
    ]
