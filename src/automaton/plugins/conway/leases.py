"""Records the sandboxes that credits pay for, and shows each to the owner until it is deleted."""

from dataclasses import dataclass
from enum import StrEnum

from automaton.core.base import Core
from automaton.core.clock import DAY
from automaton.core.notices import NoticeKind
from automaton.core.usd import ZERO, Usd

_MIGRATIONS = [
    """
    CREATE TABLE conway_sandboxes (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        holder TEXT NOT NULL,
        label TEXT NOT NULL,
        sandbox TEXT,
        UNIQUE (name, holder)
    );
    """,
    """
    ALTER TABLE conway_sandboxes ADD COLUMN monthly_micros INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE conway_sandboxes ADD COLUMN paid_at REAL NOT NULL DEFAULT 0;
    """,
]
# No source says on which day rent is taken.
_SHORTEST_MONTH, _LONGEST_MONTH = 27 * DAY, 31 * DAY


class Holder(StrEnum):
    """Says whom a sandbox is rented for. The agent's tools reach only its own."""

    OWNER = "owner"
    AGENT = "agent"
    CHILD = "child"


@dataclass(frozen=True)
class Lease:
    id: int
    name: str
    holder: Holder
    label: str
    """Its name at Conway, by which it can be found if the reply is lost."""
    sandbox: str | None
    monthly: Usd
    paid_at: float

    @property
    def reminder(self) -> str:
        if self.holder is Holder.CHILD:
            return (
                f"The Conway sandbox {self.sandbox} bills monthly until its child, {self.name}, is "
                "cleaned up: `automaton children clean-up NAME`."
            )
        return (
            f"The Conway sandbox {self.label} bills monthly until it is deleted: "
            f"`automaton conway sandbox delete {self.sandbox}`."
        )


class Leases:
    def __init__(self, core: Core) -> None:
        core.database.migrate("conway_sandboxes", _MIGRATIONS)
        self._core = core
        self._database = core.database

    def running(self) -> list[Lease]:
        return self._select("sandbox IS NOT NULL")

    def unidentified(self) -> list[Lease]:
        return self._select("sandbox IS NULL")

    def due(self) -> list[Lease]:
        paid_before = self._core.clock.now() - _SHORTEST_MONTH
        return self._select("sandbox IS NOT NULL AND paid_at <= ?", paid_before)

    def named(self, name: str, holder: Holder) -> Lease | None:
        return next(iter(self._select("name = ? AND holder = ?", name, holder)), None)

    def holder_of(self, sandbox: str) -> Holder | None:
        return next((lease.holder for lease in self._select("sandbox = ?", sandbox)), None)

    def begin(self, name: str, holder: Holder, label: str, monthly: Usd) -> None:
        self._add(name, holder, label, monthly, self._core.clock.now())

    def identify(self, label: str, sandbox: str) -> None:
        with self._database.transaction():
            for lease in self._select("label = ? AND sandbox IS NULL", label):
                self._database.update("conway_sandboxes", lease.id, sandbox=sandbox)
                [known] = self._select("id = ?", lease.id)
                dedupe_key = f"conway:sandbox:{sandbox}"
                self._core.notices.tell(NoticeKind.MONEY, known.reminder, dedupe_key=dedupe_key)

    def adopt(self, sandbox: str, monthly: Usd) -> None:
        """Expect a sandbox's rent at its present price. An unknown one's may come any day."""
        with self._database.transaction():
            sql = "UPDATE conway_sandboxes SET monthly_micros = ? WHERE sandbox = ?"
            if not self._database.run(sql, monthly.micros, sandbox).rowcount:
                paid_at = self._core.clock.now() - _SHORTEST_MONTH
                self._add(sandbox, Holder.OWNER, sandbox, monthly, paid_at)
                self.identify(sandbox, sandbox)

    def renew(self, lease: Lease) -> None:
        """Record that its rent was seen to go, perhaps late."""
        paid_at = min(self._core.clock.now(), lease.paid_at + _LONGEST_MONTH)
        self._database.update("conway_sandboxes", lease.id, paid_at=paid_at)

    def drop_unidentified(self, lease: Lease) -> None:
        sql = "DELETE FROM conway_sandboxes WHERE label = ? AND sandbox IS NULL"
        self._database.run(sql, lease.label)

    def end(self, sandbox: str) -> None:
        with self._database.transaction():
            self._database.run("DELETE FROM conway_sandboxes WHERE sandbox = ?", sandbox)
            self._core.notices.clear(f"conway:sandbox:{sandbox}")
            self._core.audit.record("credits", f"deleted the Conway sandbox {sandbox}")

    def warn_if_short(self, credits: Usd) -> None:
        if (owed := sum((lease.monthly for lease in self.due()), ZERO)) <= max(credits, ZERO):
            return self._core.notices.clear("conway:rent")
        self._core.notices.tell(
            NoticeKind.MONEY,
            f"{owed} of rent is due at Conway, and the credits do not cover it. A sandbox may be "
            "lost, with any child's key in it: `automaton conway top-up`.",
            dedupe_key="conway:rent",
        )

    def _add(self, name: str, holder: Holder, label: str, monthly: Usd, paid_at: float) -> None:
        sql = "INSERT OR REPLACE INTO conway_sandboxes VALUES (NULL, ?, ?, ?, NULL, ?, ?)"
        self._database.run(sql, name, holder, label, monthly.micros, paid_at)

    def _select(self, condition: str, *values: object) -> list[Lease]:
        columns = "id, name, holder, label, sandbox, monthly_micros AS monthly, paid_at"
        sql = f"SELECT {columns} FROM conway_sandboxes WHERE {condition}"
        return self._database.records(Lease, sql, *values)
