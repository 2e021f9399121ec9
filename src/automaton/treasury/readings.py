"""What the chain last said about each wallet."""

from dataclasses import asdict, dataclass

from automaton.core.database import Database


@dataclass(frozen=True)
class Reading:
    block: int | None = None
    """The books hold everything up to this block, and nothing after it."""
    block_micros: int = 0
    """The wallet's USDC at `block`."""
    read_at: float = 0
    unexplained_micros: int | None = None
    """A later balance that the chain's own logs did not add up to."""
    clock_lead: float = 0
    """Seconds by which the local clock was ahead of the newest block."""
    unreadable: str | None = None

    @property
    def seen_micros(self) -> int:
        return self.block_micros if self.unexplained_micros is None else self.unexplained_micros


class Readings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, network: str) -> Reading:
        return Reading(**self._database.recall(f"reading:{network}") or {})

    def keep(self, network: str, reading: Reading) -> None:
        self._database.keep(f"reading:{network}", asdict(reading))
