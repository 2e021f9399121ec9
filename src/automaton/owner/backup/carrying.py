"""Carries what a replaced home knows over into the backup that takes its place.

A backup brings back what the agent was: its own files, its memories and its workspace. What has
happened since stays: money, orders, turns, the audit log, and all that the owner has set.
"""

import json
import shutil
import sqlite3
from contextlib import closing, suppress

from automaton.core.base import Core
from automaton.core.database import Database
from automaton.core.errors import SettingsError
from automaton.core.home import Home, write_atomically
from automaton.core.settings import Settings
from automaton.core.settings_file import SettingsFile
from automaton.lineage.inheritance import tighten
from automaton.owner import unbooked
from automaton.owner.salvage import is_sound
from automaton.persona.constitution import Constitution

# The memories with their index, and the log that describes the files in `self/`. Each names both
# tables and their feature in `versions`.
_FROM_BACKUP = "({0} GLOB 'memor*' OR {0} IN ('changes', 'edits'))"
_STATE_FROM_BACKUP = "key = 'soul' OR key GLOB 'skipped:*'"


def carry_over(present: Home, draft: Home) -> bool:
    """Change `draft`, and say whether it now has the present books."""
    for note in present.private.glob(unbooked.PATTERN):
        (draft.private / note.name).touch()
    later = _is_later(present, draft)
    if later:
        _carry_tables(present, draft)
        if present.records.is_dir():
            shutil.copytree(present.records, draft.records, symlinks=True, dirs_exist_ok=True)
    # Without books to tell, the home is taken to have lived on after its backup.
    _carry_owners_choices(present, draft, present_wins=later is not False)
    if later:
        core = Core(draft)
        with closing(core.database):
            if seal := Constitution(core).seal:
                write_atomically(draft.constitution, seal.text)
    return bool(later)


def _is_later(present: Home, draft: Home) -> bool | None:
    """Say whether the present books go on from the backup's. None if they cannot be read."""
    if not present.database.exists():
        return None
    with closing(Database(draft.database)) as backup:
        last = backup.row("SELECT id, at, micros FROM entries ORDER BY id DESC LIMIT 1")
        records = backup.value("SELECT max(id) FROM audit") or 0
    try:
        with closing(Database(present.database)) as books:
            if not is_sound(books):
                return None
            same = "SELECT 1 FROM entries WHERE id = ? AND at = ? AND micros = ?"
            goes_on = last is None or bool(books.row(same, *last))
            return goes_on and (books.value("SELECT max(id) FROM audit") or 0) >= records
    except sqlite3.Error:
        return None


def _carry_tables(present: Home, draft: Home) -> None:
    """Copy whole tables with their definitions, so that the two may be of different releases."""
    carried = f"NOT {_FROM_BACKUP.format('tbl_name')} AND name NOT GLOB 'sqlite_*'"
    with closing(Database(draft.database)) as database:
        database.run("ATTACH ? AS present", str(present.database))
        with database.transaction():
            state = database.rows(f"SELECT * FROM state WHERE {_STATE_FROM_BACKUP}")
            from_backup = _FROM_BACKUP.format("feature")
            versions = database.rows(f"SELECT * FROM versions WHERE {from_backup}")
            tables = f"SELECT name FROM main.sqlite_master WHERE type = 'table' AND {carried}"
            for (name,) in database.rows(tables):
                database.run(f"DROP TABLE main.{name}")
            parts = f"SELECT type, name, sql FROM present.sqlite_master WHERE {carried}"
            for kind, name, definition in database.rows(f"{parts} ORDER BY type != 'table'"):
                database.run(definition)
                if kind == "table":
                    database.run(f"INSERT INTO main.{name} SELECT * FROM present.{name}")
            counters = f"sqlite_sequence WHERE NOT {_FROM_BACKUP.format('name')}"
            database.run(f"DELETE FROM main.{counters}")
            database.run(f"INSERT INTO main.sqlite_sequence SELECT * FROM present.{counters}")
            for table, condition, rows in (
                ("state", _STATE_FROM_BACKUP, state),
                ("versions", from_backup, versions),
            ):
                database.run(f"DELETE FROM main.{table} WHERE {condition}")
                for row in rows:
                    database.run(f"INSERT INTO main.{table} VALUES (?, ?)", *row)


def _carry_owners_choices(present: Home, draft: Home, *, present_wins: bool) -> None:
    """Keep the later settings, secrets and channels, and of two limits the stricter."""
    other = _settings_of(present)
    if present_wins:
        for file in present.private.glob("*.json"):
            with suppress(ValueError, OSError):
                if file != present.draft:
                    json.loads(text := file.read_text(encoding="utf-8"))
                    write_atomically(draft.private / file.name, text)
        if other:
            other = _settings_of(draft)
            write_atomically(draft.settings, SettingsFile(present.settings).text())
    if other:
        tighten(SettingsFile(draft.settings), other)


def _settings_of(home: Home) -> Settings | None:
    with suppress(SettingsError):
        return SettingsFile(home.settings).current
    return None
