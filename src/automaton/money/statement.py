"""Reads the books as a bank statement does: one line for each gain or loss, with the balance after.

What only moves inside a statement's accounts has no line. So a sale has one, when it is delivered:
until then the buyer's money is in the wallet, and owed back.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.books import Books, Entry
from automaton.money.funds import Funds

BALANCE = "balance"
"""Names the statement of all that makes up the balance. Any other has its purse's name."""

# By the other account of an entry. The first that fits counts.
_TITLES = {
    **dict.fromkeys(accounts.BILLED_SEARCHES, "Web search"),
    f"{accounts.INFERENCE}:owner": "Thinking for you",
    f"{accounts.INFERENCE}:orders": "Thinking for an order",
    f"{accounts.INFERENCE}:strangers": "Thinking for a stranger",
    accounts.INFERENCE: "Its own thinking",
    accounts.UPKEEP: "Upkeep",
    accounts.PURCHASES: "Purchase",
    accounts.TRANSFERS: "Transfer",
    accounts.LOSSES: "Loss",
    accounts.TO_CHILDREN: "Given to a child",
    accounts.FROM_CHILDREN: "Back from a child",
    accounts.INCOME: "Sale",
    accounts.GRANTS: "Allowance granted",
    accounts.DEPOSITS: "Deposit",
    accounts.TAKEN_BACK: "Allowance taken back",
    accounts.WITHDRAWALS: "Withdrawal",
}


@dataclass(frozen=True)
class StatementLine:
    id: int
    at: datetime
    title: str
    detail: str
    amount: Usd
    """Negative for what left."""
    balance: Usd | None
    job: int | None
    order: int | None


def statements(funds: Funds) -> dict[str, list[str]]:
    """Give the accounts of each statement. A purse outside the balance has one of its own."""
    books = funds.books
    counted = [name for purse in funds.purses() for name in books.accounts(purse)]
    found = {BALANCE: counted}
    for purse in books.accounts("assets"):
        network = purse.rpartition(":")[2]
        debts = [accounts.owed_to_owner(network), accounts.owed_to_buyers(network)]
        if purse not in counted:
            found[purse] = [purse, *(debts if purse == accounts.wallet(network) else [])]
    return found


def latest_lines(books: Books, own: list[str], most: int, *, before: int) -> list[StatementLine]:
    """List the latest lines of the statement of these accounts, oldest first."""
    balance, lines = sum((books.net_before(name, before) for name in own), ZERO), []
    crossing = (
        e for e in books.touching(own, before=before) if (e.debit in own) != (e.credit in own)
    )
    for entry in islice(crossing, most):
        lines.append(_line(entry, gain=entry.debit in own, balance=balance))
        balance -= lines[-1].amount
    return lines[::-1]


def bought_for(books: Books, job: int) -> list[StatementLine]:
    """List a job's purchases and searches, and what sellers refunded of them."""
    bought = (accounts.PURCHASES, *accounts.BILLED_SEARCHES)
    return [
        _line(entry, gain=account == entry.credit, balance=None)
        for entry in books.of_job(job)
        for account in (entry.debit, entry.credit)
        if any(accounts.is_under(account, kind) for kind in bought)
    ]


def _line(entry: Entry, *, gain: bool, balance: Usd | None) -> StatementLine:
    other = entry.credit if gain else entry.debit
    fitting = (title for kind, title in _TITLES.items() if accounts.is_under(other, kind))
    title = next(fitting, "Moved in" if gain else "Moved out")
    if accounts.is_under(other, accounts.INCOME):
        title += f" of {other.rpartition(':')[2]}"
    elif gain and accounts.is_under(other, accounts.PURCHASES):
        title = "Refund"
    detail, amount = entry.memo * (entry.memo != title), entry.amount if gain else -entry.amount
    sold = re.fullmatch(r"order:(\d+)", entry.reference or "")
    order = int(sold[1]) if sold else None
    return StatementLine(entry.id, entry.at, title, detail, amount, balance, entry.job, order)
