"""Gathers the figures of the overview and of Money. Play money and real money stay apart."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import Field

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.database import NEWEST
from automaton.core.errors import InputError
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts, statement
from automaton.money.funds import Funds
from automaton.money.networks import NETWORKS
from automaton.money.report import FROM_WALLET
from automaton.runtime import views
from automaton.web.chart import balance_chart
from automaton.web.history import page_of
from automaton.web.page import Id, PageValues

Days = Annotated[int, Field(ge=0, le=36_500)]
"""Zero is since birth."""
_THINKING = {"owner": "Your messages", "self": "Its own wakes", "orders": "Buyers' orders"}


@dataclass(frozen=True)
class PurseView:
    account: str
    amount: Usd
    pays_for: str
    counts: bool
    """Whether it is part of the balance."""
    is_play: bool
    is_wallet: bool
    on_chain: Usd


@dataclass(frozen=True)
class SpendingShare:
    cause: str
    amount: Usd
    percent: float | None
    """None for play money beside real money."""


def figures(core: Core, days: int | None) -> PageValues:
    """Give what both pages show."""
    report = views.report(core, days, by_service=False)
    return {
        "chart": balance_chart(core, days),
        "report": report,
        "spending": _spending(report),
        "purses": _purses(core),
    }


def money(
    core: Core, /, days: Days = 30, purse: str = statement.BALANCE, before: Id = NEWEST
) -> PageValues:
    funds = Funds(core)
    if purse not in (statements := statement.statements(funds)):
        raise InputError("There is no such purse.")
    lines = partial(statement.latest_lines, funds.books, statements[purse], before=before)
    since = core.clock.now() - days * DAY if days else 0
    into_wallet = -funds.books.net(funds.here(accounts.DEPOSITS), since=since)
    return figures(core, days or None) | {
        "days": days,
        "funding": views.funding(core),
        "by_allowance": funds.allowance_counts,
        "deposited": funds.deposited(since),
        "deposited_apart": ZERO if funds.wallet_counts else into_wallet,
        "statements": list(statements),
        "purse": purse,
        "lines": page_of(lines),
    }


def _purses(core: Core) -> list[PurseView]:
    funds = Funds(core)
    counted, amounts = funds.purses(), funds.every_purse()
    if funds.network in NETWORKS:
        amounts.setdefault(funds.wallet, ZERO)
    play = ("practice", *(name for name, each in NETWORKS.items() if not each.real_money))
    return [
        PurseView(
            account,
            amount,
            _pays_for(core, funds, account),
            counts=account in counted,
            is_play=account.rpartition(":")[2] in play,
            is_wallet=account == funds.wallet,
            on_chain=amount + funds.difference() if account == funds.wallet else amount,
        )
        for account, amount in sorted(amounts.items())
        if amount or account == funds.wallet or (account in counted and "assets:" in account)
    ]


def _pays_for(core: Core, funds: Funds, account: str) -> str:
    if not accounts.is_under(account, "assets"):
        return "Taken off the balance" if account in funds.purses() else ""
    if account != funds.wallet:
        return "Pays for thinking" if account in funds.purses() else "Pays for no thinking"
    if not funds.wallet_counts:
        return "Pays for purchases and transfers, never for thinking"
    if core.settings.models.payment == "x402":
        return "Pays for thinking, purchases and transfers"
    prepaid = "the allowance is" if funds.allowance_counts else "the credits are"
    return f"Pays for purchases and transfers, and for thinking once {prepaid} spent"


def _spending(report: views.Report) -> list[SpendingShare]:
    """List where the expenses went, the largest first."""
    spent = {_THINKING.get(c, c.capitalize()): v for c, v in report.thinking_by_cause.items()}
    apart = {}
    for category, amount in report.by_category.items():
        if report.play_profit is not None and category in FROM_WALLET:
            apart[category.capitalize()] = amount
        elif category != "inference":
            spent[category.capitalize()] = amount
    # Children may have given back more than they cost.
    total = sum(max(amount.micros, 0) for amount in spent.values()) or 1
    shares = [
        SpendingShare(cause, amount, 100 * max(amount.micros, 0) / total)
        for cause, amount in sorted(spent.items(), key=lambda pair: -pair[1])
    ]
    shares += [SpendingShare(cause, amount, None) for cause, amount in apart.items()]
    return [share for share in shares if share.amount]
