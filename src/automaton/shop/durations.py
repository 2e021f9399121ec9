"""Learns how long each service takes, so that what cannot finish in time is declined unpaid."""

from collections import defaultdict, deque

from automaton.core.clock import MINUTE, Clock
from automaton.shop.services import Service

_TIMES_KEPT = 5
_LEAST_EXPECTED_SECONDS, _MOST_EXPECTED_SECONDS = 10, 65
_SECONDS_BEFORE_ANOTHER_TRY = 15 * MINUTE


class Durations:
    """Goes by a service's instructions, so that publishing better ones starts afresh."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._times: dict[str | None, deque[float]] = defaultdict(lambda: deque(maxlen=_TIMES_KEPT))
        self._overruns: dict[str | None, dict[str, float]] = defaultdict(dict)

    def seconds_after_payment(self, service: Service) -> float:
        """Estimate how long the buyer's connection must still be held once they have paid."""
        if service.command or service.slow:
            return 0
        longest = max(self._times[service.instructions], default=_MOST_EXPECTED_SECONDS)
        return min(max(longest, _LEAST_EXPECTED_SECONDS), _MOST_EXPECTED_SECONDS)

    def is_too_slow(self, service: Service, payer: str | None) -> bool:
        """One payer's overrun may be their request's fault, so it takes two to stop the others."""
        overruns = self._overruns[service.instructions]
        if service.slow or not (len(overruns) > 1 or payer in overruns):
            return False
        return self._clock.now() < max(overruns.values()) + _SECONDS_BEFORE_ANOTHER_TRY

    def note(self, service: Service, seconds: float) -> None:
        self._times[service.instructions].append(seconds)

    def note_overrun(self, service: Service, payer: str) -> None:
        self._overruns[service.instructions][payer] = self._clock.now()

    def note_success(self, service: Service) -> None:
        self._overruns.pop(service.instructions, None)
