from enum import StrEnum

from automaton.core.money import ZERO, Usd


class Tier(StrEnum):
    """Richest first."""

    HIGH = "high"
    NORMAL = "normal"
    LOW_COMPUTE = "low_compute"
    CRITICAL = "critical"
    DEAD = "dead"

    @classmethod
    def of(cls, balance: Usd) -> "Tier":
        for tier, floor in FLOORS:
            if balance > floor:
                return tier
        return cls.CRITICAL if balance >= ZERO else cls.DEAD

    @property
    def in_distress(self) -> bool:
        return self in (Tier.CRITICAL, Tier.DEAD)

    def at_most(self, ceiling: "Tier") -> "Tier":
        return max(self, ceiling, key=list(Tier).index)

    def and_poorer(self) -> list["Tier"]:
        """The living tiers from this one down."""
        return list(Tier)[list(Tier).index(self) : -1]


FLOORS = (
    (Tier.HIGH, Usd.parse("5.00")),
    (Tier.NORMAL, Usd.parse("0.50")),
    (Tier.LOW_COMPUTE, Usd.parse("0.10")),
)
