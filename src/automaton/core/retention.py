"""Finds and removes rows that have outlived their retention, a few at a time."""

import json
from collections.abc import Sequence
from itertools import takewhile

from automaton.core.database import Database

NEWEST_KEPT = 1000
BATCH = 200


def old_ids(
    database: Database,
    table: str,
    before: float,
    *,
    finished: str = "true",
    among: str = "true",
    dated: str = "at",
) -> list[int]:
    """List a batch of the oldest `finished` rows, never one of the table's newest thousand.

    Ids follow time, so the search ends at the first young row and needs no index of dates.
    """
    rows = database.rows(
        f"SELECT id, {dated} < ?1 AS old FROM {table} WHERE {among} AND (NOT old OR {finished}) "
        f"AND id <= (SELECT max(id) FROM {table}) - ?2 ORDER BY id LIMIT ?3",
        before,
        NEWEST_KEPT,
        BATCH,
    )
    return [row["id"] for row in takewhile(lambda row: row["old"], rows)]


def remove(database: Database, table: str, values: Sequence[object], *, by: str = "id") -> int:
    sql = f"DELETE FROM {table} WHERE {by} IN (SELECT value FROM json_each(?))"
    return database.run(sql, json.dumps(values)).rowcount if values else 0
