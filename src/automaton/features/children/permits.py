"""Keeps the root's caps over its whole family: a descendant asks it before any money leaves."""

from automaton.core.base import Core
from automaton.core.clock import MINUTE, Clock
from automaton.core.database import Database
from automaton.core.errors import AutomatonError
from automaton.core.usd import Usd
from automaton.features.children.protocol import Permit
from automaton.money import accounts
from automaton.money.funds import Funds
from automaton.money.gate import Gate
from automaton.money.guards import PermitNeededError, Relatives, SpendGuard
from automaton.money.keys import LONGEST_VALIDITY_SECONDS
from automaton.money.payments import Payments, Spend
from automaton.money.spends import Spends

_MIGRATIONS = [
    """
    CREATE TABLE permits_issued (at REAL NOT NULL, micros INTEGER NOT NULL);
    CREATE INDEX permits_issued_by_time ON permits_issued (at);
    CREATE TABLE permits_held (id INTEGER PRIMARY KEY, asked_at REAL NOT NULL, micros INTEGER);
    """,
    """
    INSERT INTO spends (at, transfer, unbooked_micros, by_descendant)
        SELECT at + 900, false, micros, true FROM permits_issued;
    DROP TABLE permits_issued;
    """,
]
_ANSWERS, _MOST_ANSWERS = "permit_answers", 10
_GOOD_FOR_SECONDS = 5 * MINUTE
# Money can leave this long after its permit was issued, so a permit counts for that much longer.
_LAG_SECONDS = _GOOD_FOR_SECONDS + LONGEST_VALIDITY_SECONDS


class Permits:
    """Keeps the permits that a descendant holds."""

    def __init__(self, database: Database, clock: Clock) -> None:
        Spends(database, clock)  # The migration fills its table.
        database.migrate("permits", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def receive(self, answer: Permit) -> None:
        """Hold the permit if it was granted, and keep the answer for the call that waits for it."""
        database = self._database
        if answer.refusal is None:
            database.run("DELETE FROM permits_held WHERE asked_at < ?", self._oldest_good())
            database.insert("permits_held", asked_at=answer.asked_at, micros=answer.micros)
        answers = [*(database.recall(_ANSWERS) or []), answer.model_dump()]
        database.keep(_ANSWERS, answers[-_MOST_ANSWERS:])

    def answer_to(self, message_id: str) -> Permit | None:
        answers = map(Permit.model_validate, self._database.recall(_ANSWERS) or [])
        return next((answer for answer in answers if answer.answers == message_id), None)

    def use(self, amount: Usd) -> None:
        """Use up a permit, or raise. Call it in the transaction that holds the money."""
        held = "SELECT min(id) FROM permits_held WHERE micros = ? AND asked_at >= ?"
        sql = f"DELETE FROM permits_held WHERE id = ({held})"
        if not self._database.run(sql, amount.micros, self._oldest_good()).rowcount:
            raise PermitNeededError(amount)

    def _oldest_good(self) -> float:
        return self._clock.now() - _GOOD_FOR_SECONDS


class FamilyGuard(SpendGuard):
    """Lets an agent fund its children, and keeps a descendant to the permits that it holds."""

    def __init__(self, core: Core, funds: Funds, payments: Payments) -> None:
        super().__init__(core, funds, payments)
        self._permits = Permits(core.database, core.clock)

    def check(self, spend: Spend) -> None:
        funding = spend.payee and accounts.is_under(spend.account, accounts.TO_CHILDREN)
        if funding and spend.payee not in self._relatives.children:
            raise AutomatonError("That child is being cleaned up, so it takes no money.")

    def vouches(self, spend: Spend) -> bool:
        # Credits would not come back from a child that has no account at the vendor.
        return not spend.credits and spend.payee in self._relatives.children

    def on_admitted(self, spend: Spend) -> None:
        if spend.leaves_the_family and self._relatives.parent:
            self._permits.use(spend.amount)

    @property
    def _relatives(self) -> Relatives:
        return Relatives.known_to(self.core.database)


def issue_permit(core: Core, amount: Usd) -> None:
    """Allow a descendant to send this much out of the family, if the root's caps have room."""
    Gate(core).admit_for_descendant(amount, within_seconds=_LAG_SECONDS)
