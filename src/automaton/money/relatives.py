"""Knows as much of the family as the gate must."""

from dataclasses import asdict, dataclass, field

from automaton.core.clock import DAY, MINUTE, Clock
from automaton.core.database import Database
from automaton.core.errors import AutomatonError
from automaton.core.usd import Usd
from automaton.money.keys import LONGEST_VALIDITY_SECONDS

_MIGRATIONS = [
    """
    CREATE TABLE permits_issued (at REAL NOT NULL, micros INTEGER NOT NULL);
    CREATE INDEX permits_issued_by_time ON permits_issued (at);
    CREATE TABLE permits_held (id INTEGER PRIMARY KEY, asked_at REAL NOT NULL, micros INTEGER);
    """
]
_GOOD_FOR_SECONDS = 5 * MINUTE
# Money can leave this long after its permit was issued, so a permit counts for that much longer.
_LAG_SECONDS = _GOOD_FOR_SECONDS + LONGEST_VALIDITY_SECONDS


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


class PermitNeededError(AutomatonError):
    def __init__(self, amount: Usd) -> None:
        super().__init__(f"The root of the family has not allowed {amount} to leave it.")
        self.amount = amount


class Permits:
    def __init__(self, database: Database, clock: Clock) -> None:
        database.migrate("permits", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def issue(self, amount: Usd) -> None:
        now = self._clock.now()
        self._database.run("DELETE FROM permits_issued WHERE at < ?", now - DAY - _LAG_SECONDS)
        self._database.insert("permits_issued", at=now, micros=amount.micros)

    def issued_within(self, seconds: float) -> Usd:
        """Used or not."""
        sql = "SELECT coalesce(sum(micros), 0) FROM permits_issued WHERE at >= ?"
        return Usd(self._database.value(sql, self._clock.now() - seconds - _LAG_SECONDS))

    def receive(self, amount: Usd, asked_at: float) -> None:
        self._database.run("DELETE FROM permits_held WHERE asked_at < ?", self._oldest_good())
        self._database.insert("permits_held", asked_at=asked_at, micros=amount.micros)

    def use(self, amount: Usd) -> None:
        """Call it in the transaction that holds the money."""
        held = "SELECT min(id) FROM permits_held WHERE micros = ? AND asked_at >= ?"
        sql = f"DELETE FROM permits_held WHERE id = ({held})"
        if not self._database.run(sql, amount.micros, self._oldest_good()).rowcount:
            raise PermitNeededError(amount)

    def _oldest_good(self) -> float:
        return self._clock.now() - _GOOD_FOR_SECONDS
