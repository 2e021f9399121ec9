"""Profit and loss."""

import math
from dataclasses import dataclass

from automaton.core.money import Usd
from automaton.ledger import accounts
from automaton.ledger.books import Books

_CATEGORIES = (accounts.INFERENCE, accounts.UPKEEP, accounts.PURCHASES, accounts.TRANSFERS)


@dataclass(frozen=True)
class ProfitAndLoss:
    revenue: Usd
    expenses: Usd
    profit: Usd
    deposits: Usd
    withdrawals: Usd
    by_category: dict[str, Usd]
    thinking_by_cause: dict[str, Usd]


def profit_and_loss(books: Books, since: float = -math.inf) -> ProfitAndLoss:
    def net(account: str) -> Usd:
        return books.net(account, since=since)

    def by_last_part(names: list[str]) -> dict[str, Usd]:
        return {name.rpartition(":")[2]: net(name) for name in names}

    revenue, expenses = -net(accounts.INCOME), net(accounts.EXPENSES)
    return ProfitAndLoss(
        revenue=revenue,
        expenses=expenses,
        profit=revenue - expenses,
        deposits=-net(accounts.DEPOSITS),
        withdrawals=net(accounts.WITHDRAWALS),
        by_category=by_last_part([*_CATEGORIES, *books.accounts(accounts.LOSSES)]),
        thinking_by_cause=by_last_part(books.accounts(accounts.INFERENCE)),
    )
