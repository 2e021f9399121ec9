"""Knows as much of the family as the gate must."""

from dataclasses import asdict, dataclass, field

from automaton.core.database import Database


@dataclass(frozen=True)
class Relatives:
    parent: str | None = None
    """Its address. Only the root of a family has none."""
    children: list[str] = field(default_factory=list)
    """Those that may be funded."""
    descendants: list[str] = field(default_factory=list)
    """What they send is money coming back, not a deposit."""

    @classmethod
    def known_to(cls, database: Database) -> "Relatives":
        return cls(**database.recall("relatives") or {})

    def keep_in(self, database: Database) -> None:
        if self != self.known_to(database):
            database.keep("relatives", asdict(self))

    def is_descendant(self, address: str) -> bool:
        return address.lower() in (each.lower() for each in self.descendants)

    def is_near(self, address: str) -> bool:
        """Say whether it is the parent's or a child's."""
        return address.lower() in (each.lower() for each in (self.parent, *self.children) if each)
