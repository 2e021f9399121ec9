"""Purchases that credits pay for. None is safe to repeat, so each is stored before it is sent."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

from automaton.core.approvals import Approval
from automaton.core.base import Core
from automaton.core.clock import DAY, MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.inbox import Reason
from automaton.core.usd import Usd
from automaton.money.bank import Bank
from automaton.money.payments import PaymentState, Spend
from automaton.plugins.conway.api import certainly_undone
from automaton.plugins.conway.purse import CREDITS

_MIGRATIONS = [
    """
    CREATE TABLE conway_purchases (
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        intent TEXT NOT NULL UNIQUE,
        hold INTEGER NOT NULL,
        state TEXT NOT NULL
    );
    """
]
# Longer than any request is waited for.
_PATIENCE_SECONDS = 5 * MINUTE
_NEARLY_ALL = Decimal("0.9")


@dataclass(frozen=True)
class CreditPurchase:
    id: int
    at: float
    hold: int
    state: PaymentState


class CreditPurchases:
    """A purchase is kept until whoever asked knows that it went through, or for a day."""

    def __init__(self, core: Core, bank: Bank) -> None:
        core.database.migrate("conway_purchases", _MIGRATIONS)
        self._core = core
        self._bank = bank
        self._holds = bank.gate.funds.holds

    @property
    def open(self) -> CreditPurchase | None:
        return self._find("state = ?", PaymentState.OPEN)

    def went_through(self, idempotency_key: str) -> bool:
        return (
            self._find("state = ? AND intent = ?", PaymentState.SETTLED, idempotency_key)
            is not None
        )

    def require_none_open(self) -> None:
        if earlier := self.open:
            raise self._unknown(earlier, "Nothing more is bought until then.")

    async def make(
        self, spend: Spend, approval: Approval | None, act: Callable[[], Awaitable[object]]
    ) -> None:
        assert spend.idempotency_key
        if approval and spend.amount > Usd.parse(approval.terms.get("amount", "0")):
            raise AutomatonError(f"The price has risen to {spend.amount}. Nothing was bought.")
        spend = replace(
            spend,
            credits=CREDITS.account(self._core.settings),
            approval=approval.id if approval else None,
        )
        purchase = await self._bank.permitted(partial(self._begin, spend))
        try:
            await act()
        except AutomatonError as error:
            if certainly_undone(error):
                self._end(purchase, paid=False)
                raise
            if self.open == purchase:
                raise self._unknown(purchase, f"Do not repeat it. {error}") from None
        self._end(purchase, paid=True)

    def acknowledge(self, idempotency_key: str) -> None:
        sql = "DELETE FROM conway_purchases WHERE intent = ? AND state != ?"
        self._core.database.run(sql, idempotency_key, PaymentState.OPEN)
        self._core.inbox.withdraw("conway:purchase")

    def resolve(self, *, missing: Usd) -> bool:
        """By how much Conway's balance is below the books. Says whether none is open now."""
        now = self._core.clock.now()
        lapsed = "DELETE FROM conway_purchases WHERE state != ? AND at < ?"
        self._core.database.run(lapsed, PaymentState.OPEN, now - DAY)
        if (purchase := self.open) is None:
            return True
        hold = self._holds.get(purchase.hold)
        paid = missing >= hold.amount.scaled(_NEARLY_ALL)
        if not paid and now < purchase.at + _PATIENCE_SECONDS:
            return False
        self._end(purchase, paid=paid)
        news = "went through. Do not repeat it" if paid else "did not go through, and cost nothing"
        self._core.inbox.post(Reason.NEWS, f"{hold.memo}: it {news}.", slot="conway:purchase")
        return True

    def _begin(self, spend: Spend) -> CreditPurchase:
        with self._core.database.transaction():
            # With two unknown, the balance could not say which went through.
            self.require_none_open()
            hold, now = (
                self._bank.gate.hold_credits(CREDITS.account(self._core.settings), spend),
                self._core.clock.now(),
            )
            number = self._core.database.insert(
                "conway_purchases",
                at=now,
                intent=spend.idempotency_key,
                hold=hold.id,
                state=PaymentState.OPEN,
            )
        return CreditPurchase(number, now, hold.id, PaymentState.OPEN)

    def _end(self, purchase: CreditPurchase, *, paid: bool) -> None:
        with self._core.database.transaction():
            # A reading of the balance may have got here first.
            if self.open != purchase:
                return
            hold = self._holds.get(purchase.hold)
            if paid:
                self._holds.post(hold, hold.amount)
                self._core.database.update(
                    "conway_purchases", purchase.id, state=PaymentState.SETTLED
                )
            else:
                self._holds.void(hold)
                self._core.database.run("DELETE FROM conway_purchases WHERE id = ?", purchase.id)

    def _unknown(self, purchase: CreditPurchase, advice: str) -> AutomatonError:
        hold = self._holds.get(purchase.hold)
        return AutomatonError(
            f"{hold.memo}: its outcome is unknown, and {hold.amount} is held until Conway's "
            f"balance shows it. {advice}"
        )

    def _find(self, condition: str, *values: object) -> CreditPurchase | None:
        row = self._core.database.row(f"SELECT * FROM conway_purchases WHERE {condition}", *values)
        return (
            CreditPurchase(row["id"], row["at"], row["hold"], PaymentState(row["state"]))
            if row
            else None
        )
