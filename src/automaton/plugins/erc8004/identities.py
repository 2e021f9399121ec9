"""Stores which identity the agent has on each network. Without one, registering spends gas."""

from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.database import Database
from automaton.plugins.erc8004.registries import MOST_IDS

_MIGRATIONS = [
    """
    CREATE TABLE identities (
        network TEXT PRIMARY KEY,
        agent_id INTEGER NOT NULL,
        uri TEXT NOT NULL,
        registered_at REAL NOT NULL,
        update_tried_at REAL NOT NULL
    );
    INSERT INTO identities SELECT
        substr(key, length('identity:') + 1),
        json_extract(value, '$.agent_id'),
        json_extract(value, '$.uri'),
        json_extract(value, '$.registered_at'),
        coalesce((SELECT value FROM state WHERE key = kept.key || ':followed_at'), 0)
    FROM state AS kept
    WHERE key GLOB 'identity:*' AND typeof(json_extract(value, '$.agent_id')) = 'integer';
    DELETE FROM state WHERE key GLOB 'identity:*';
    """
]


@dataclass(frozen=True)
class IdentityRecord:
    network: str
    agent_id: int
    uri: str
    """As last seen on the chain."""
    registered_at: float
    update_tried_at: float = 0
    """When the heartbeat last set out to change the URI, which costs gas."""


class Identities:
    def __init__(self, database: Database) -> None:
        database.migrate("identities", _MIGRATIONS)
        self._database = database

    def on(self, network: str) -> IdentityRecord | None:
        sql = "SELECT * FROM identities WHERE network = ?"
        return next(iter(self._database.records(IdentityRecord, sql, network)), None)

    def keep(self, record: IdentityRecord) -> None:
        sql = "INSERT OR REPLACE INTO identities VALUES (?, ?, ?, ?, ?)"
        self._database.run(sql, *vars(record).values())

    def note_uri(self, network: str, uri: str) -> None:
        self._database.run("UPDATE identities SET uri = ? WHERE network = ?", uri, network)

    def note_update_tried(self, network: str, at: float) -> None:
        sql = "UPDATE identities SET update_tried_at = ? WHERE network = ?"
        self._database.run(sql, at, network)

    def forget(self, network: str) -> None:
        self._database.run("DELETE FROM identities WHERE network = ?", network)


def import_identity(core: Core, network: str, agent_id: int, uri: str, at: float) -> None:
    if agent_id <= MOST_IDS:  # No registry has given a larger one, and it might not fit a column.
        Identities(core.database).keep(IdentityRecord(network, agent_id, uri, at))
