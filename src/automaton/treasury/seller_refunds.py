"""Tells a seller's refund from a deposit: it comes from the payee of a recent purchase."""

from automaton.core.address import parse_address
from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.money import Usd
from automaton.core.notices import NoticeKind
from automaton.ledger.books import Entry
from automaton.treasury.gate import Treasury
from automaton.treasury.payments import Payment
from automaton.wallet.chain import Transfer

_MIGRATIONS = [
    "CREATE TABLE seller_refunds (payment INTEGER PRIMARY KEY, micros INTEGER NOT NULL);"
]
_RECENT_SECONDS = 30 * DAY
_MOST_PURCHASES = 200


class SellerRefunds:
    def __init__(self, core: Core, treasury: Treasury) -> None:
        core.database.migrate("seller_refunds", _MIGRATIONS)
        self._database = core.database
        self._notices = core.notices
        self._payments = treasury.payments
        self._books = treasury.funds.books

    def take(
        self, network: str, transfer: Transfer, seen_at: float, *, whole: bool
    ) -> list[tuple[Usd, Entry]]:
        """Shares it out among the expenses that it reverses, each up to what was paid.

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
        unrefunded.sort(key=lambda pair: (pair[0] != transfer.amount, pair[1].concluded))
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
        """Ends the claim for a purchase that brought nothing, so that it can be bought anew."""
        if purchase in self._payments.undelivered():
            self._payments.conclude(purchase)
            self._notices.clear(f"undelivered:{purchase.id}")
            text = f"The seller has refunded {purchase.amount} for {purchase.memo}"
            self._notices.tell(NoticeKind.MONEY, text)

    def _refunded(self, purchase: int) -> Usd:
        sql = "SELECT micros FROM seller_refunds WHERE payment = ?"
        return Usd(self._database.value(sql, purchase) or 0)
