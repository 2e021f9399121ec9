"""What the chain last said about each wallet."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from automaton.core.database import Database


@dataclass(frozen=True)
class Reading:
    block: int | None = None
    """The newest confirmed block that was read."""
    block_micros: int = 0
    """The wallet's USDC at `block`."""
    read_at: float = 0
    advanced_at: float = 0
    """When `block` was first seen."""
    clock_lead: float = 0
    """Seconds by which the local clock was ahead of the newest block."""
    unreadable: str | None = None
    scanned_to: int | None = None
    """The block after which logs are still to be read. None if all have been."""
    moved_at_block: int = 0
    """The last block by which the balance had moved in a way that nothing explained at once."""
    missing_micros: int | None = None
    """What the logs show to have left by no payment of the books'. None in a reading of 0.2.0."""
    written_off_micros: int = 0
    """What the owner accepted as lost, and the logs have not shown yet."""
    announced_micros: int = 0
    """As much of the unnamed money as the owner has been told of."""

    def missing(self, booked_micros: int) -> int:
        """0.2.0 booked nothing until it had read the logs, so all that it lacked is missing."""
        if self.missing_micros is None:
            return max(booked_micros - self.block_micros, 0)
        return self.missing_micros


class Readings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, network: str) -> Reading:
        stored = self._database.recall(f"reading:{network}") or {}
        stored.pop("unexplained_micros", None)  # 0.2.0 read those blocks again, and so do we.
        return Reading(**stored)

    def keep(self, network: str, reading: Reading) -> None:
        self._database.keep(f"reading:{network}", asdict(reading))

    def note(self, network: str, **changes: Any) -> None:
        with self._database.transaction():
            reading = self.of(network)
            if (changed := replace(reading, **changes)) != reading:
                self.keep(network, changed)
