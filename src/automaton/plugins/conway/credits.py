"""Brings the books level with Conway's balance. Only that balance finishes what was unknown."""

from dataclasses import replace
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts, bookings
from automaton.money.gate import Gate
from automaton.money.payments import Payment, PaymentState
from automaton.plugins.conway.client import ConwayClient
from automaton.plugins.conway.leases import Leases
from automaton.plugins.conway.paying import CreditPurchases
from automaton.plugins.conway.purse import CREDITS, CreditReading, CreditReadings

FLOOR = Usd.parse("0.10")
"""Conway answers no model call with less than this in the account."""
LOW_WATER = Usd.parse("0.50")
TOP_UP = "conway top-up"
"""The idempotency key of every top-up, so that only one can be unfinished."""
_CREDITED = "credited"
_CORRECTIONS = f"{accounts.INFERENCE}:corrections"
_MOST_CORRECTION = Usd.parse("1")
# Calls that end while the balance is read lower it a little.
_SLACK = Usd.parse("0.50")


class Credits:
    def __init__(
        self,
        core: Core,
        gate: Gate,
        client: ConwayClient,
        purchases: CreditPurchases,
        leases: Leases,
    ) -> None:
        self._core = core
        self._gate = gate
        self._funds = gate.funds
        self._client = client
        self._purchases = purchases
        self._leases = leases
        self._readings = CreditReadings(core.database)

    @property
    def purse(self) -> str:
        """Name the credits' account in the books, which is another for play money."""
        return CREDITS.account(self._core.settings)

    @property
    def reading(self) -> CreditReading:
        last = self._readings.last
        return last if last and last.account == self.purse else CreditReading(self.purse)

    @property
    def booked(self) -> Usd:
        return self._funds.books.net(self.purse)

    @property
    def free(self) -> Usd:
        return self._funds.free(self.purse)

    @property
    def unfinished_top_up(self) -> Payment | None:
        return self._gate.payments.unfinished(self._funds.network, TOP_UP)

    async def sync(self, *, unless_fresher_than: float = 0) -> None:
        """Read the balance and book the difference. If that fails, the last known one stands."""
        reading, now = self.reading, self._core.clock.now()
        if not reading.unreadable and 0 <= now - (reading.read_at or 0) < unless_fresher_than:
            return
        before = self._state()
        try:
            seen = await self._client.balance()
        except AutomatonError as error:
            self._update_reading(unreadable=str(error))
            self._core.notices.tell(
                NoticeKind.FAULT,
                f"Conway's balance cannot be read, so the last known {self.booked} is stale and "
                f"nothing is bought. {error}",
                dedupe_key="conway:stale",
            )
            raise
        with self._gate.survival.reviewing():
            self._reconcile(seen, before)
            self._update_reading(read_at=now, unreadable=None)
            self._core.notices.clear("conway:stale")
            self._leases.warn_if_short(seen)
            if seen >= LOW_WATER:
                self._core.notices.clear("conway:refill")

    def require_explained(self) -> None:
        """Raise while credits are missing: another may have the key, or this is a restore."""
        if (reading := self.reading).frozen:
            raise AutomatonError(
                f"{reading.unexplained} of credits are missing, so nothing is bought "
                "until the owner has run `automaton conway reconcile --accept`."
            )

    def accept(self) -> None:
        """Write off what is missing on the owner's word, and let top-ups go on."""
        payment = self.unfinished_top_up
        if payment and payment.state is PaymentState.OPEN:
            raise AutomatonError("A top-up may still be paid. Try again in ten minutes.")
        with self._gate.survival.reviewing():
            if payment:
                self._gate.payments.acknowledge(payment)
            self._finish_top_up()
            self._update_reading(unexplained=ZERO)
            self._core.notices.clear("conway:missing")
            self._core.notices.clear("conway:refused")
            self._core.audit.record("owner", "accepted Conway's balance")

    def _state(self) -> tuple[str, Usd, list[int]]:
        """Give the purse, its balance, and the model calls that are drawing on it."""
        purse, holds = self.purse, self._funds.holds.open()
        return purse, self.booked, [h.id for h in holds if h.credit == purse and h.estimate]

    def _reconcile(self, seen: Usd, before: tuple[str, Usd, list[int]]) -> None:
        purse, booked, calls = before
        quiet = not calls and self._state() == before
        if purse == self.purse:
            self._book_arrival(seen - max(booked, self.booked))
        self._finish_top_up()
        # Anything under way may or may not be in the figure that Conway gave.
        if quiet and self._purchases.resolve(missing=self.booked - seen):
            self._book_rent(seen)
            self._book(seen - self.booked)

    def _book_arrival(self, surplus: Usd) -> None:
        payment, funds = self.unfinished_top_up, self._funds
        awaited = payment and payment.reply is None and CREDITS.wallet_counts(self._core.settings)
        if payment and awaited and surplus >= payment.amount - _SLACK:
            bookings.follow_credits(
                funds,
                self.purse,
                payment.amount,
                against=accounts.top_ups(funds.network),
                memo="Conway credits arrived",
                reference=f"credited:{payment.id}",
            )
            self._gate.payments.keep_reply(payment, _CREDITED)
            self._core.notices.clear("conway:refused")

    def _finish_top_up(self) -> None:
        """Close the top-up once both the chain and the credits show its outcome."""
        payment, funds = self.unfinished_top_up, self._funds
        if payment and (payment.reply is None or payment.state is PaymentState.OPEN):
            return
        if payment:
            self._gate.payments.acknowledge(payment)
        self._core.notices.clear("undelivered:top-up")
        bookings.close_top_ups(funds, "Conway")

    def _book_rent(self, seen: Usd) -> None:
        """Book a fall by about a month's rent, or to nothing, as rent that was due.

        No reply tells of rent.
        """
        funds = self._funds
        for lease in sorted(self._leases.due(), key=lambda lease: lease.monthly, reverse=True):
            missing = self.booked - seen
            if missing > _SLACK and (missing >= lease.monthly - _SLACK or seen <= ZERO):
                bookings.follow_credits(
                    funds,
                    self.purse,
                    -min(missing, lease.monthly),
                    against=funds.here(accounts.PURCHASES),
                    memo=f"A month's rent for the Conway sandbox {lease.name}",
                )
                self._leases.renew(lease)

    def _book(self, gap: Usd) -> None:
        funds, size = self._funds, max(gap, -gap)
        if not gap:
            return
        if self._is_billing_drift(gap):
            other, memo = _CORRECTIONS, "Conway's bill for thinking, as its balance shows it"
        elif gap > ZERO:
            other, memo = accounts.CREDIT_DEPOSITS, "Credits found at Conway"
            self._core.notices.tell(NoticeKind.MONEY, f"{gap} of credits arrived at Conway.")
        else:
            other, memo = funds.here(accounts.LOSSES), "Credits missing at Conway"
            self._update_reading(unexplained=self.reading.unexplained + size)
            self._announce_missing()
        bookings.follow_credits(funds, self.purse, gap, against=other, memo=memo)

    def _is_billing_drift(self, gap: Usd) -> bool:
        """Say whether a gap is within a day's thinking. No reply says what a call cost."""
        since, books = self._core.clock.now() - DAY, self._funds.books
        corrected = books.net(_CORRECTIONS, since=since)
        thought = books.net(accounts.INFERENCE, since=since) - corrected
        within = -thought <= corrected - gap <= thought and max(gap, -gap) <= _MOST_CORRECTION
        return CREDITS.is_chosen(self._core.settings) and within

    def _announce_missing(self) -> None:
        if (reading := self.reading).frozen:
            self._core.notices.tell(
                NoticeKind.FROZEN,
                f"{reading.unexplained} of Conway credits went in a way that the agent "
                "does not know of: before a restore, on another sandbox, or by another user of the "
                "key. Nothing is bought at Conway until `automaton conway reconcile --accept`.",
                dedupe_key="conway:missing",
            )

    def _update_reading(self, **changes: Any) -> None:
        with self._core.database.transaction():
            self._readings.save(replace(self.reading, **changes))
