"""An extension's own durable values."""

import json
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from automaton.core.database import Database, Row
from automaton.core.errors import InputError

_MIGRATIONS = [
    """
    CREATE TABLE extension_values (
        namespace TEXT NOT NULL,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (namespace, key)
    );
    """
]
_MOST_VALUE_BYTES = 2**20
_ONE = "extension_values WHERE namespace = ? AND key = ?"

Query = Callable[..., list[Row]]


class Store(MutableMapping[str, Any]):
    """A dictionary of JSON values that lasts. Assign a changed list or dict again to save it."""

    def __init__(self, query: Query, namespace: str) -> None:
        self._query = query
        self._namespace = namespace

    def __getitem__(self, key: str) -> Any:
        for row in self._query(f"SELECT value FROM {_ONE}", self._namespace, key):
            return json.loads(row["value"])
        raise KeyError(key)

    def __setitem__(self, key: str, value: Any) -> None:
        text = json.dumps(value, allow_nan=False)
        if len(text) > _MOST_VALUE_BYTES:
            raise InputError("A stored value is at most 1 MB of JSON. Put more in a file.")
        self._query("REPLACE INTO extension_values VALUES (?, ?, ?)", self._namespace, key, text)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._query(f"DELETE FROM {_ONE}", self._namespace, key)

    def __iter__(self) -> Iterator[str]:
        sql = "SELECT key FROM extension_values WHERE namespace = ? ORDER BY key"
        return (row["key"] for row in self._query(sql, self._namespace))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def query_store(database: Database, sql: str, *values: object) -> list[Row]:
    database.migrate("extension_values", _MIGRATIONS)
    return database.rows(sql, *values)
