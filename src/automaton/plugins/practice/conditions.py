"""The limits and faults of the node and the facilitator. Each may be changed while they run."""

from collections import Counter, deque
from dataclasses import dataclass, field

from automaton.core.usd import Usd


@dataclass
class NodeConditions:
    """Describes a node. By default it has no limit and no fault."""

    log_range: int | None = None
    """The most blocks in one `eth_getLogs`."""
    requests_per_second: int | None = None
    logs_per_second: int | None = None
    """With 0, every log query is refused."""
    refuses_logs_beyond_head: bool = False
    empty_logs: bool = False
    """Whether every log query finds nothing."""
    lag_blocks: int = 0
    stuck_at: int | None = None
    """The last block that it ever learns of."""
    requests: Counter[str] = field(default_factory=Counter)
    """By method, with those that it refused."""
    _second: int = 0
    _served: Counter[str] = field(default_factory=Counter)

    @classmethod
    def like_base(cls) -> "NodeConditions":
        """Gives the limits reported of mainnet.base.org."""
        return cls(2000, requests_per_second=25, logs_per_second=5, refuses_logs_beyond_head=True)

    def head(self, true_head: int) -> int:
        known = max(0, true_head - self.lag_blocks)
        return known if self.stuck_at is None else min(known, self.stuck_at)

    def admit(self, method: str, now: float) -> bool:
        """Counts a request, and says whether this second's rates have room for it."""
        self.requests[method] += 1
        if int(now) != self._second:
            self._second = int(now)
            self.reset_rates()
        rates = [(self._served.total(), self.requests_per_second)]
        if method == "eth_getLogs":
            rates.append((self._served[method], self.logs_per_second))
        if any(most is not None and served >= most for served, most in rates):
            return False
        self._served[method] += 1
        return True

    def reset_rates(self) -> None:
        self._served = Counter()


@dataclass(frozen=True)
class Mishap:
    """Replaces one answer of the facilitator."""

    answer: str | int
    """A reason such as `settlement_pending`, or an HTTP status such as 429."""
    submits: bool = False
    """Whether the payment goes to the chain all the same."""


@dataclass
class FacilitatorConditions:
    """Describes a facilitator. By default it has no limit and no fault."""

    least_payment: Usd = field(default_factory=lambda: Usd(0))
    longest_description: int | None = None
    mishaps: dict[str, deque[Mishap]] = field(
        default_factory=lambda: {"verify": deque(), "settle": deque()}
    )
    requests: Counter[str] = field(default_factory=Counter)
    """Of `verify` and of `settle`."""

    @classmethod
    def like_base(cls) -> "FacilitatorConditions":
        """Gives the limits of Coinbase's facilitator."""
        return cls(Usd.parse("0.001"), longest_description=500)

    def answer_next(
        self, answer: str | int, *, to: str = "settle", times: int = 1, submits: bool = False
    ) -> None:
        self.mishaps[to].extend([Mishap(answer, submits)] * times)

    def take_mishap(self, verb: str) -> Mishap | None:
        self.requests[verb] += 1
        return self.mishaps[verb].popleft() if self.mishaps[verb] else None
