"""Profit and loss."""

import math
from dataclasses import dataclass

from automaton.core.money import ZERO, Usd
from automaton.ledger import accounts
from automaton.ledger.books import Books


@dataclass(frozen=True)
class ProfitAndLoss:
    revenue: Usd
    expenses: Usd
    profit: Usd
    deposits: Usd
    withdrawals: Usd
    by_category: dict[str, Usd]
    thinking_by_cause: dict[str, Usd]


def profit_and_loss(books: Books, network: str, since: float = -math.inf) -> ProfitAndLoss:
    """Leaves out the wallets of other networks."""

    def net(account: str) -> Usd:
        return books.net(account, since=since)

    def in_wallet(account: str) -> Usd:
        return net(accounts.on(network, account))

    by_category = {
        "inference": net(accounts.INFERENCE),
        "upkeep": net(accounts.UPKEEP),
        "purchases": in_wallet(accounts.PURCHASES),
        "transfers": in_wallet(accounts.TRANSFERS),
    }
    if losses := in_wallet(accounts.LOSSES):
        by_category["losses"] = losses
    family = (accounts.TO_CHILDREN, accounts.FROM_CHILDREN)
    if children := sum((in_wallet(a) + net(accounts.in_allowance(a)) for a in family), ZERO):
        by_category["children"] = children
    causes = dict.fromkeys(name.split(":")[2] for name in books.accounts(accounts.INFERENCE))
    revenue, expenses = -in_wallet(accounts.INCOME), sum(by_category.values(), ZERO)
    return ProfitAndLoss(
        revenue=revenue,
        expenses=expenses,
        profit=revenue - expenses,
        deposits=-net(accounts.GRANTS)
        - net(accounts.CREDIT_DEPOSITS)
        - in_wallet(accounts.DEPOSITS),
        withdrawals=net(accounts.TAKEN_BACK) + in_wallet(accounts.WITHDRAWALS),
        by_category=by_category,
        thinking_by_cause={cause: net(f"{accounts.INFERENCE}:{cause}") for cause in causes},
    )
