"""Follows up on purchases: tells the owner of notable ones, and matches refunds to them."""

from decimal import Decimal
from typing import TYPE_CHECKING

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.fields import parse_address
from automaton.core.notices import NoticeKind
from automaton.core.usd import Usd
from automaton.money import accounts
from automaton.money.books import Entry
from automaton.money.funds import Funds
from automaton.money.payments import Payment, Payments, Spend

if TYPE_CHECKING:
    from automaton.money.chain import Transfer

_REFUND_MIGRATIONS = [
    "CREATE TABLE seller_refunds (payment INTEGER PRIMARY KEY, micros INTEGER NOT NULL);"
]
_NOTICE_MIGRATIONS = [
    """
    CREATE TABLE costly_days (network TEXT PRIMARY KEY, told_at REAL NOT NULL) WITHOUT ROWID;
    INSERT INTO costly_days
        SELECT substr(key, 20), value FROM state WHERE key GLOB 'costly_day_told_at:*';
    DELETE FROM state WHERE key GLOB 'costly_day_told_at:*';
    """
]
_NOTABLE_SHARE = Decimal("0.1")
_RECENT_SECONDS = 30 * DAY
_MOST_PURCHASES = 200


def announce_purchase(core: Core, funds: Funds, payments: Payments, spend: Spend) -> None:
    """Tell the owner of a new seller, and of a costly day.

    Call it in the transaction that signs the purchase, once the money is held.
    """
    assert spend.seller
    if payments.count_from(funds.network, spend.seller) == 1:
        text = f"A first purchase from {spend.seller}: {spend.amount} for {spend.memo}"
        core.notices.tell(NoticeKind.MONEY, text)
    database, now = core.database, core.clock.now()
    database.migrate("costly_days", _NOTICE_MIGRATIONS)
    told_at = database.value("SELECT told_at FROM costly_days WHERE network = ?", funds.network)
    spent = funds.sent(funds.here(accounts.PURCHASES), now - DAY)
    wallet = funds.free(funds.wallet) + spent
    told_today = 0 <= now - (told_at or 0) < DAY
    if spent > wallet.scaled(_NOTABLE_SHARE) and not told_today:
        database.run("REPLACE INTO costly_days VALUES (?, ?)", funds.network, now)
        core.notices.tell(
            NoticeKind.MONEY,
            f"Purchases have come to {spent} in 24 hours, over a tenth of the wallet's {wallet}. "
            "See `automaton ledger`; `treasury.max_daily_transfer` caps them.",
        )


def announce_undelivered(core: Core, payment: Payment) -> None:
    """Tell the owner of a purchase that brought nothing, once however often it is called."""
    core.notices.tell(
        NoticeKind.MONEY,
        f"{payment.amount} was paid for {payment.memo}, and nothing was delivered. "
        f"To claim it back, show the seller: {payment.receipt}.",
        dedupe_key=payment.undelivered_notice,
    )


class SellerRefunds:
    def __init__(self, core: Core, funds: Funds, payments: Payments) -> None:
        core.database.migrate("seller_refunds", _REFUND_MIGRATIONS)
        self._database = core.database
        self._notices = core.notices
        self._payments = payments
        self._books = funds.books

    def take(
        self, network: str, transfer: "Transfer", seen_at: float, *, whole: bool
    ) -> list[tuple[Usd, Entry]]:
        """Share it out among the expenses that it reverses, each up to what was paid.

        With `whole`, only the exact price of one purchase counts as a refund.
        """
        bought = self._payments.purchases_from(
            network, parse_address(transfer.sender), _MOST_PURCHASES
        )
        unrefunded = [
            (purchase.amount - self._refunded(purchase.id), purchase)
            for purchase in bought
            if purchase.at <= seen_at <= purchase.at + _RECENT_SECONDS
        ]
        # A purchase of that very price is the likeliest, and then one that brought nothing.
        unrefunded.sort(key=lambda pair: (pair[0] != transfer.amount, pair[1].acknowledged))
        shares, rest = [], transfer.amount
        for most, purchase in unrefunded:
            amount, expense = min(rest, most), self._books.entry(purchase.reference)
            if amount and expense and (most == transfer.amount or not whole):
                refunded = purchase.amount - most + amount
                sql = "INSERT OR REPLACE INTO seller_refunds VALUES (?, ?)"
                self._database.run(sql, purchase.id, refunded.micros)
                shares.append((amount, expense))
                rest -= amount
                if refunded == purchase.amount:
                    self._close(purchase)
        if shares:
            forgotten = "payment NOT IN (SELECT id FROM payments)"
            self._database.run(f"DELETE FROM seller_refunds WHERE {forgotten}")
        return shares

    def _close(self, purchase: Payment) -> None:
        """End the claim for a purchase that brought nothing, so that it can be bought anew."""
        if purchase in self._payments.undelivered():
            self._payments.acknowledge(purchase)
            self._notices.clear(purchase.undelivered_notice)
            text = f"The seller has refunded {purchase.amount} for {purchase.memo}"
            self._notices.tell(NoticeKind.MONEY, text)

    def _refunded(self, purchase: int) -> Usd:
        sql = "SELECT micros FROM seller_refunds WHERE payment = ?"
        return Usd(self._database.value(sql, purchase) or 0)
