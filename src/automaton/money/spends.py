"""Records each transfer that the gate has admitted, whatever pays for it, for the limits to count.

The sums of money that left come from the books, which also know of costs that passed no gate, such
as a vendor's rent. Only what they cannot show is added up here.
"""

from automaton.core.clock import DAY, Clock
from automaton.core.clock_jumps import safe_now
from automaton.core.database import Database
from automaton.core.usd import Usd
from automaton.money import accounts
from automaton.money.payments import Payments, Spend

_MIGRATIONS = [
    """
    CREATE TABLE spends (
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        transfer INTEGER NOT NULL DEFAULT true,
        turn INTEGER,
        idempotency_key TEXT UNIQUE,
        payment INTEGER,
        unbooked_micros INTEGER NOT NULL DEFAULT 0,
        by_descendant INTEGER NOT NULL DEFAULT false
    );
    CREATE INDEX spends_by_time ON spends (at);
    CREATE TABLE IF NOT EXISTS allowance_moves (at REAL, intent TEXT, turn INTEGER);
    INSERT INTO spends (at, turn, idempotency_key) SELECT at, turn, intent FROM allowance_moves;
    DROP TABLE allowance_moves;
    INSERT INTO spends (at, turn)
        SELECT at, turn FROM payments WHERE kind = 'transfer' ORDER BY id DESC LIMIT 100;
    INSERT INTO spends (at, turn)
        SELECT json_extract(each.value, '$[0]'), json_extract(each.value, '$[1]')
        FROM state, json_each(state.value) AS each WHERE state.key = 'cloud_spends';
    DELETE FROM state WHERE key = 'cloud_spends';
    INSERT INTO spends (at, transfer, payment, unbooked_micros)
        SELECT at, false, id, micros FROM payments WHERE kind = 'cloud' AND intent GLOB '* top-up';
    """
]
# Whatever their age: the cooldown may be longer than a day, and a pause may interrupt a turn.
_TRANSFERS_KEPT = 100


class Spends:
    def __init__(self, database: Database, clock: Clock) -> None:
        Payments(database, clock)  # The migration and the sums read its table.
        database.migrate("spends", _MIGRATIONS)
        self._database = database
        self._clock = clock

    def add(self, spend: Spend, *, payment: int | None = None, delay: float = 0) -> None:
        """Record it, if a limit counts it here. Its money may leave `delay` seconds from now."""
        # Credits are an asset, and a descendant keeps books of its own.
        in_books = accounts.is_under(spend.account, accounts.EXPENSES) and not spend.by_descendant
        unbooked = spend.leaves_the_family and not in_books
        if not (spend.kind.is_transfer or unbooked):
            return
        self._remove_old(with_keys=spend.from_allowance)
        self._database.insert(
            "spends",
            at=self._clock.now() + delay,
            transfer=spend.kind.is_transfer,
            turn=spend.turn,
            # A payment keeps its own key.
            idempotency_key=spend.idempotency_key if spend.from_allowance else None,
            payment=payment,
            unbooked_micros=spend.amount.micros * unbooked,
            by_descendant=spend.by_descendant,
        )

    def transfers_in(self, turn: int) -> int:
        sql = "SELECT count(*) FROM spends WHERE transfer AND turn = ?"
        return int(self._database.value(sql, turn))

    def last_transfer_at(self) -> float | None:
        at: float | None = self._database.value("SELECT max(at) FROM spends WHERE transfer")
        return at

    def unbooked(self, network: str, since: float, *, by_descendant: bool) -> Usd:
        """Add up what has left the family, or still may, and is no expense in these books."""
        sql = (
            "SELECT coalesce(sum(unbooked_micros), 0) FROM spends "
            "LEFT JOIN payments ON payments.id = payment WHERE spends.at > ? AND by_descendant = ? "
            "AND (payment IS NULL OR (network = ? AND state != 'void'))"
        )
        return Usd(self._database.value(sql, since, by_descendant, network))

    def is_unacknowledged(self, idempotency_key: str) -> bool:
        """Say whether allowance was sent under this key, and whoever asked may not know."""
        sql = "SELECT 1 FROM spends WHERE idempotency_key = ?"
        return bool(self._database.row(sql, idempotency_key))

    def acknowledge(self, idempotency_key: str) -> None:
        sql = "UPDATE spends SET idempotency_key = NULL WHERE idempotency_key = ?"
        self._database.run(sql, idempotency_key)

    def _remove_old(self, *, with_keys: bool) -> None:
        """Remove what no limit counts any more. Only another gift of allowance ends an old key."""
        before = safe_now(self._database, self._clock) - DAY
        if with_keys:
            self._database.run("UPDATE spends SET idempotency_key = NULL WHERE at < ?", before)
        newest = "SELECT id FROM spends WHERE transfer ORDER BY at DESC, id DESC LIMIT ?"
        sql = (
            f"DELETE FROM spends WHERE at < ? AND idempotency_key IS NULL AND id NOT IN ({newest})"
        )
        self._database.run(sql, before, _TRANSFERS_KEPT)
