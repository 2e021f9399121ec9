"""What came along, and what did not."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Manifest:
    brought: Counter[str] = field(default_factory=Counter)
    """By kind of thing."""
    left_behind: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What came, but works otherwise here or needs the owner."""

    def leave(self, what: str, why: object) -> None:
        self.left_behind.append(f"{what}: {str(why).rstrip('.')}.")
