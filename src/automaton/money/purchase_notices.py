"""Tells the owner of a new seller, a costly day, and a purchase that brought nothing."""

from decimal import Decimal

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.notices import NoticeKind
from automaton.money import accounts
from automaton.money.funds import Funds
from automaton.money.payments import Payment, Payments, Spend

_NOTABLE_SHARE = Decimal("0.1")


def announce_purchase(core: Core, funds: Funds, payments: Payments, spend: Spend) -> None:
    """Call it in the transaction that signs the purchase, once the money is held."""
    assert spend.seller
    if payments.count_from(funds.network, spend.seller) == 1:
        text = f"A first purchase from {spend.seller}: {spend.amount} for {spend.memo}"
        core.notices.tell(NoticeKind.MONEY, text)
    now, told = core.clock.now(), f"costly_day_told_at:{funds.network}"
    spent = funds.sent(funds.here(accounts.PURCHASES), now - DAY)
    wallet = funds.free(funds.wallet) + spent
    told_today = 0 <= now - (core.database.recall(told) or 0) < DAY
    if spent > wallet.scaled(_NOTABLE_SHARE) and not told_today:
        core.database.keep(told, now)
        core.notices.tell(
            NoticeKind.MONEY,
            f"Purchases have come to {spent} in 24 hours, over a tenth of the wallet's {wallet}. "
            "See `automaton ledger`; `treasury.max_daily_transfer` caps them.",
        )


def announce_undelivered(core: Core, payment: Payment) -> None:
    """Tells it once, however often it is called."""
    core.notices.tell(
        NoticeKind.MONEY,
        f"{payment.amount} was paid for {payment.memo}, and nothing was delivered. "
        f"To claim it back, show the seller: {payment.receipt}.",
        dedupe_key=f"undelivered:{payment.id}",
    )
