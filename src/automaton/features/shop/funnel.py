"""Counts how far buyers get with each service, and why they are lost. No buyer waits for it."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress

from automaton.core.base import Core
from automaton.features.shop.funnel_alarm import LossAlarm
from automaton.features.shop.funnel_store import (
    FailedRequest,
    FunnelStore,
    Tally,
)
from automaton.features.shop.losses import Loss

# A burst of this many is written one by one. In a flood, all that comes in one gap shares a write.
_BURST, _GAP_SECONDS = 100, 0.05
_RETRY_SECONDS = 0.5
_MOST_WAITING = 100


class Funnel:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._store = FunnelStore(core)
        self._alarm = LossAlarm(core, self._store)
        self._counts: Counter[tuple[str, str]] = Counter()
        self._of_payers: deque[FailedRequest] = deque(maxlen=_MOST_WAITING)
        self._of_others: dict[tuple[str, Loss], FailedRequest] = {}
        self._paid_off_at = 0.0
        """When the writes so far would have been made, at one in each gap."""
        self._timer: asyncio.TimerHandle | None = None

    def note_view(self, services: Iterable[str]) -> None:
        """Count a look at a catalogue that shows these."""
        self._counts.update((service, Tally.VIEWS) for service in services)
        self._write_soon()

    def note_offer(self, service: str) -> None:
        """Count a 402 for a request that brought no payment."""
        self._counts[service, Tally.OFFERS] += 1
        self._write_soon()

    def note_loss(
        self, service: str, loss: Loss, detail: str, *, payer: str | None, request: bytes
    ) -> None:
        """Count a request that was turned away, or whose work failed.

        `payer` is given only once a facilitator has vouched for a payment of theirs, so it is None
        for a crawler or a forger. `detail` may hold a failed command's private output, and
        `request` is the start of what the stranger sent.
        """
        self._counts[service, loss] += 1
        failure = FailedRequest.of(service, self._core.clock.now(), loss, detail, payer, request)
        if payer:
            self._of_payers.append(failure)
            self._write()
        else:
            self._of_others[service, loss] = failure
            self._write_soon()

    def note_sale(self, service: str, payer: str, seconds: float) -> None:
        """Count an order that has just been booked."""
        purchases = len(self._store.purchases(service, payer, most=3))
        sale = {
            Tally.SOLD: 1,
            Tally.NEW_BUYERS: int(purchases == 1),
            Tally.RETURNING_BUYERS: int(purchases == 2),
            Tally.REPEAT_SALES: int(purchases > 1),
            Tally.TIMED: 1,
            Tally.MILLISECONDS: round(seconds * 1000),
        }
        self._counts.update({(service, what): number for what, number in sale.items() if number})
        self._write()

    def note_change(self, service: str, change: str) -> None:
        """Count apart from here on, so that the seller can tell whether the change helped."""
        self._store.add_change(service, change)

    def _write_soon(self) -> None:
        if self._timer:
            return
        now = time.monotonic()
        if self._paid_off_at < now + _BURST * _GAP_SECONDS:
            self._paid_off_at = max(self._paid_off_at, now) + _GAP_SECONDS
            self._write()
        else:
            self._write_in(_GAP_SECONDS)

    def _write_in(self, seconds: float) -> None:
        with suppress(RuntimeError):  # With no event loop, it goes with the next write.
            self._timer = asyncio.get_running_loop().call_later(seconds, self._write)

    def _write(self) -> None:
        if self._timer:
            self._timer.cancel()
        # Taken out first: an order's transaction that is lost is made again, and counts again.
        counts, of_payers, of_others = self._counts, self._of_payers, self._of_others
        self._counts, self._of_payers, self._of_others = Counter(), deque(maxlen=_MOST_WAITING), {}
        self._timer = None

        def write() -> None:
            self._store.add(counts)
            for failure in (*of_others.values(), *of_payers):
                self._alarm.review(self._store.add_sample(failure))

        if not self._core.database.try_to_write(write):
            self._counts, self._of_payers, self._of_others = counts, of_payers, of_others
            self._write_in(_RETRY_SECONDS)
