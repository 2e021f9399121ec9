"""Chooses a try's output limit: what the model allows, the window leaves and the money covers."""

from dataclasses import dataclass
from decimal import Decimal

from automaton.core.money import ZERO, Usd
from automaton.inference.prices import Tariff
from automaton.inference.request import Request
from automaton.treasury.limits import OWN_LIMITS, Limit, OverLimitError, Room

LEAST_OUTPUT_TOKENS = 512
MOST_OUTPUT_TOKENS = 32_000
MODEST_OUTPUT_TOKENS = 4096
"""Enough for most replies. A first try gets at least this, if the money covers it."""
GATEWAY_MARKUP, GATEWAY_FEE = Decimal("1.5"), Usd.parse("0.002")

_FIRST_SHARE = Decimal(1) / 3
# No other call draws on these while this one runs.
_UNSHARED = (*OWN_LIMITS, Limit.PACE)
_GATEWAY_GROWTH = 4


@dataclass(frozen=True)
class Sizing:
    tariff: Tariff
    request: Request
    ceiling: int
    """The most that the owner and the server allow."""
    window: int | None
    paid_by_limit: bool
    """Whether the limit is charged for, used or not."""

    def limit(self, rooms: list[Room], cut_at: int | None) -> int:
        """Size a first try, or one that follows a reply that was cut at `cut_at` tokens."""
        least, tightest = min(self.ceiling, LEAST_OUTPUT_TOKENS), min(rooms)
        if (shortest := self.tariff.worst(self.request.most_tokens, least)) > tightest.left:
            raise OverLimitError(shortest, tightest)
        wanted = min(self.ceiling, self._left_in_window())
        if self.paid_by_limit:
            wanted = min(wanted, cut_at * _GATEWAY_GROWTH if cut_at else MODEST_OUTPUT_TOKENS)
        elif not cut_at and (shared := [r.left for r in rooms if r.limit not in _UNSHARED]):
            # Most of a hold comes back, but meanwhile other work could not pay for its calls.
            fair = self._covered(wanted, min(shared).scaled(_FIRST_SHARE))
            wanted = min(wanted, max(fair, MODEST_OUTPUT_TOKENS))
        return max(self._covered(wanted, tightest.left), least)

    def _left_in_window(self) -> int:
        if self.window is None:
            return self.ceiling
        # Some servers refuse a request whose input and limit together exceed the window.
        read = min(self.request.most_tokens, self.request.likely_tokens * 6 // 5)
        return max(self.window - read, 0)

    def _covered(self, wanted: int, money: Usd) -> int:
        if self.paid_by_limit:
            money = max(money - GATEWAY_FEE, ZERO).scaled(1 / GATEWAY_MARKUP)
        return self.tariff.affordable_output(self.request.most_tokens, wanted, money)
