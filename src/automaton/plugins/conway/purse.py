"""Makes Conway's credits a way to pay for thinking, and stores the last reading of their balance.

`status` and `withdraw` load this file, so it imports nothing that speaks to Conway.
"""

from dataclasses import dataclass

from automaton.core.database import Database
from automaton.core.fields import is_local
from automaton.core.settings import Settings
from automaton.core.text import storable
from automaton.core.usd import ZERO, Usd
from automaton.money import accounts
from automaton.money.payment_methods import PaymentMethod
from automaton.plugins.conway import CONWAY

_MIGRATIONS = [
    """
    CREATE TABLE conway_credits (
        id INTEGER PRIMARY KEY CHECK (id = 1),
        account TEXT NOT NULL,
        read_at REAL,
        unreadable TEXT,
        unexplained_micros INTEGER NOT NULL
    );
    INSERT INTO conway_credits
        SELECT 1, json_extract(value, '$.account'), json_extract(value, '$.read_at'),
            json_extract(value, '$.unreadable'), json_extract(value, '$.unexplained_micros')
        FROM state WHERE key = 'conway:credits';
    DELETE FROM state WHERE key = 'conway:credits';
    """
]
_MOST_UNEXPLAINED = Usd.parse("1")


class CreditsMethod(PaymentMethod):
    deposits = (accounts.CREDIT_DEPOSITS,)

    def prepaid(self, settings: Settings) -> list[str]:
        on_their_way = [accounts.top_ups(settings.network)] * self.wallet_counts(settings)
        return [self.account(settings), *on_their_way]

    def is_play(self, settings: Settings) -> bool:
        return is_local(CONWAY.of(settings).api_url)

    def account(self, settings: Settings) -> str:
        return accounts.PLAY_CREDITS if self.is_play(settings) else f"{accounts.CREDITS}:conway"

    def is_chosen(self, settings: Settings) -> bool:
        return settings.models.payment == "conway"


CREDITS = CreditsMethod()


@dataclass(frozen=True)
class CreditReading:
    account: str
    """The purse in the books that it was compared with."""
    read_at: float | None = None
    unreadable: str | None = None
    """Why the latest try failed, if it did."""
    unexplained: Usd = ZERO
    """What has vanished since the owner last accepted the balance."""

    @property
    def frozen(self) -> bool:
        return self.unexplained > _MOST_UNEXPLAINED


class CreditReadings:
    def __init__(self, database: Database) -> None:
        database.migrate("conway_credits", _MIGRATIONS)
        self._database = database

    @property
    def last(self) -> CreditReading | None:
        columns = "account, read_at, unreadable, unexplained_micros AS unexplained"
        found = self._database.records(CreditReading, f"SELECT {columns} FROM conway_credits")
        return next(iter(found), None)

    def save(self, reading: CreditReading) -> None:
        self._database.run(
            "INSERT OR REPLACE INTO conway_credits VALUES (1, ?, ?, ?, ?)",
            reading.account,
            reading.read_at,
            reading.unreadable and storable(reading.unreadable),
            reading.unexplained.micros,
        )
