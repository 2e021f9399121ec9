"""How far the agent trusts each buyer and seller, from 0 to 1."""

from automaton.core.database import Database

_MIGRATIONS = ["CREATE TABLE contacts (party TEXT PRIMARY KEY, trust REAL NOT NULL) WITHOUT ROWID;"]
_FIRST_TRUST = 0.5


class Contacts:
    def __init__(self, database: Database) -> None:
        database.migrate("contacts", _MIGRATIONS)
        self._database = database

    def trust(self, party: str) -> float:
        known = self._database.value("SELECT trust FROM contacts WHERE party = ?", party)
        return _FIRST_TRUST if known is None else float(known)

    def doubted(self, party: str) -> bool:
        return self.trust(party) < _FIRST_TRUST

    def lower(self, party: str) -> None:
        sql = "INSERT OR REPLACE INTO contacts VALUES (?, ?)"
        self._database.run(sql, party, self.trust(party) / 2)
