"""Declares `fund`, `ledger`, `report` and `reconcile`, which read and keep the books."""

import csv
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, TextIO

import typer

from automaton.commands.declare import Shown, command
from automaton.commands.output import (
    fields,
    show,
    to_json,
)
from automaton.core.base import Core
from automaton.core.clock import iso
from automaton.core.errors import InputError
from automaton.core.text import count, printable
from automaton.core.usd import Usd
from automaton.models.faults import ModelBackoffs
from automaton.money.books import Entry
from automaton.money.payments import Payment, Payments
from automaton.money.report import FROM_WALLET, beside_play_money
from automaton.runtime import admin, views
from automaton.runtime.views import runway

# In much of the world a spreadsheet starts a new cell at each semicolon, quoted or not.
_START_OF_A_FORMULA = re.compile(r'(^|;)(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')


class LedgerFormat(StrEnum):
    CSV = "csv"
    BEANCOUNT = "beancount"


@dataclass(frozen=True)
class Reconciliation:
    block: int | None
    chain: Usd
    books: Usd
    difference: Usd
    frozen: bool
    open_payments: list[str]
    undelivered: list[str]


@command("fund", dashed=True, button=["usd", "idempotency_key"])
def fund(
    core: Core,
    usd: Annotated[str, typer.Argument(help="Dollars, such as 5 or 0.25.")],
    take: Annotated[bool, typer.Option("--take", help="Take it back instead.")] = False,
    idempotency_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="A repeat with the same key changes nothing.")
    ] = None,
) -> Shown[views.Status]:
    """Grant allowance, or take some back.

    \b
    Example:
      automaton fund 5
      automaton fund --take 2.50
    """
    amount = Usd.parse_positive(usd)
    first = admin.fund(core, amount, take_back=take, key=idempotency_key)
    done = f"{'Took back' if take else 'Granted'} {amount}{'' if first else ' before, not again'}."
    now = views.status(core)
    said = f"{done} The balance is {now.balance}, and the tier is {now.tier}."
    if core.settings.models.payment != "allowance":
        said += (
            "\nIts thinking is paid from the wallet, not from allowance: `automaton wallet show`."
        )
    return Shown(now, said, on_page=done)


@command("ledger")
def ledger(
    core: Core,
    format: Annotated[
        LedgerFormat | None, typer.Option(case_sensitive=False, help="Export in this format.")
    ] = None,
    as_json: bool = False,
) -> None:
    """Every entry in the books.

    \b
    Example:
      automaton ledger --format csv > books.csv
    """
    if format and as_json:
        raise InputError("Give --format or --json, not both.")
    entries = views.current_funds(core).books.entries()
    if format is LedgerFormat.CSV:
        write_csv(entries, sys.stdout)
    elif format is LedgerFormat.BEANCOUNT:
        write_beancount(entries, sys.stdout)
    elif as_json:
        # Streamed, since old books may not fit in memory.
        sys.stdout.write("[")
        sys.stdout.writelines(("," if n else "") + "\n" + to_json(e) for n, e in enumerate(entries))
        sys.stdout.write("\n]\n")
    else:
        zone = core.zone
        for entry in entries:
            route = f"{entry.credit} → {entry.debit}"
            memo = " ".join(entry.memo.split())
            show(f"{zone.second(entry.at)} {entry.amount.decimal:>12}  {route:<44}  {memo}")


@command("report")
def report(
    core: Core,
    days: Annotated[
        int | None, typer.Option(min=1, max=36_500, metavar="N", help="Only the last N days.")
    ] = None,
) -> Shown[views.Report]:
    """Profit and loss.

    \b
    Example:
      automaton report --days 7
    """
    figures = views.report(core, days)
    return Shown(figures, fields(report_lines(figures)))


def report_lines(figures: views.Report) -> list[tuple[str, object]]:
    period = f"the last {count(int(figures.days), 'day')}" if figures.days else "since birth"
    lines: list[tuple[str, object]] = [
        ("Period", period),
        ("Revenue", f"{figures.revenue}{' (play money)' if figures.play_money else ''}"),
        *((f"  {name}", sold.in_words) for name, sold in figures.by_service.items()),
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
        ("Profit", beside_play_money(figures.profit, figures.play_profit)),
        ("Deposits", f"{figures.deposits_in_words()}, not revenue"),
        ("Withdrawals", figures.withdrawals_in_words() if figures.withdrawals else None),
        ("To children", figures.sent_to_children or None),
        ("Balance", figures.balance),
        ("Runway", f"{runway(figures.runway_days)}, at {figures.burn_per_day} a day"),
    ]


@command("reconcile", changes=True)
def reconcile(
    core: Core,
    accept: Annotated[
        bool, typer.Option("--accept", help="Book the difference, write off the rest, unfreeze.")
    ] = False,
) -> Shown[Reconciliation]:
    """Compare the books with the chain.

    \b
    Example:
      automaton reconcile
    """
    import asyncio

    from automaton.money.bank import open_bank

    bank = open_bank(core)
    funds, payments = bank.gate.funds, bank.gate.payments
    asyncio.run(bank.reconcile(accept=accept))
    if accept:
        _write_off_undelivered(core, payments)
    reading = funds.cursors.of(funds.network)
    found = Reconciliation(
        block=reading.block,
        chain=Usd(reading.block_micros),
        books=funds.books.net(funds.wallet),
        difference=funds.difference(),
        frozen=funds.frozen,
        open_payments=[_describe_payment(payment) for payment in payments.open(funds.network)],
        undelivered=[_describe_payment(payment) for payment in payments.undelivered()],
    )
    said = fields(
        [
            ("Chain", found.chain),
            ("Books", found.books),
            ("Difference", found.difference),
            *(("Open", payment) for payment in found.open_payments),
            *(("Undelivered", payment) for payment in found.undelivered),
        ]
    )
    if found.frozen:
        said += "\nThe wallet is frozen. `automaton reconcile --accept` books the difference."
    return Shown(found, said)


def _write_off_undelivered(core: Core, payments: Payments) -> None:
    with core.database.transaction():
        for payment in payments.undelivered():
            payments.acknowledge(payment)
        core.notices.clear("undelivered")
        core.audit.record("owner", "accepted the chain's balance, and wrote off the undelivered")
        ModelBackoffs(core).allow_retry()


def _describe_payment(payment: Payment) -> str:
    return f"{payment.amount} {payment.kind}, {payment.memo}, {payment.receipt}"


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
    """Quote whatever starts like a formula, which a spreadsheet would run."""
    return _START_OF_A_FORMULA.sub(r"\1'", printable(" ".join(text.split())))


def _account(name: str) -> str:
    return ":".join(re.sub(r"[^A-Za-z0-9]", "-", part).capitalize() for part in name.split(":"))


def _quoted(text: str) -> str:
    line = printable(" ".join(text.split()))
    return '"' + line.replace("\\", "\\\\").replace('"', '\\"') + '"'
