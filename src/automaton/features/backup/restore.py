"""Puts a backup in a home's place. Nothing there changes until the whole file has been read.

A backup brings back what the agent was: its own files, its memories and its workspace. What has
happened since stays: money, orders, turns, the audit log, and all that the owner has set.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from automaton.agent.constitution import Constitution
from automaton.core.base import Core
from automaton.core.clock import Clock, utc
from automaton.core.database import Database
from automaton.core.errors import AutomatonError, SettingsError
from automaton.core.home import Home, write_atomically
from automaton.core.process import AgentProcess
from automaton.core.settings import Settings
from automaton.core.settings_file import SettingsFile, set_setting
from automaton.core.switch import Control, Switch
from automaton.core.text import json_object
from automaton.core.zones import Zone
from automaton.features.backup.age import AgeReader
from automaton.features.backup.archive import agents_in, unpack
from automaton.features.backup.post_restore import RestoredAgent, catch_up, make_safe
from automaton.features.children.public import tighten
from automaton.money import salvage
from automaton.runtime.staging import move, parts_of, staged

# The memories with their index, and the log that describes the files in `self/`. Each names both
# tables and their feature in `versions`.
_FROM_BACKUP = "({0} GLOB 'memor*' OR {0} IN ('changes', 'edits'))"
_STATE_FROM_BACKUP = "key = 'soul' OR key GLOB 'skipped:*'"


@dataclass(frozen=True)
class Restored:
    taken_at: datetime
    replaced: Path | None
    """Where the files that were in the home are now."""
    books_kept: bool
    """Whether all have the books of the replaced home, and not those of the backup."""
    agents: list[RestoredAgent]
    """The agent, then its descendants."""


def restore(
    home: Home, file: Path, passphrase: str, *, replace: bool, rpc_url: str | None = None
) -> Restored:
    clock = Clock()
    if not home.private.exists():
        home.refuse_the_original()
    _require_not_running(home)
    with file.open("rb") as sealed:
        opened = AgeReader(sealed, passphrase, str(file))
        with staged(home) as draft:
            taken_at = unpack(opened, str(file), draft.root)
            if not draft.database.exists():
                raise AutomatonError(f"{file} holds no agent. Nothing was changed.")
            _require_no_other_key(home, draft)
            if parts_of(home) and not replace:
                raise AutomatonError(_why_occupied(home, draft, taken_at))
            kept = []
            for each in agents_in(draft):
                present = Home(home.root / each.root.relative_to(draft.root))
                kept.append(_carry_over(present, each))
                if rpc_url:
                    set_setting(SettingsFile(each.settings), "chain.rpc_url", rpc_url)
                _prepare(each, present, taken_at, clock, kept[-1])
            replaced = _set_aside(home, clock) if parts_of(home) else None
            move(parts_of(draft), home)
    agents = [catch_up(each, clock) for each in agents_in(home)]
    return Restored(utc(taken_at), replaced, all(kept), agents)


def zone_of(home: Home) -> Zone:
    return Zone(SettingsFile(home.settings).current.timezone)


def _require_not_running(home: Home) -> None:
    for each in home.with_descendants():
        if AgentProcess(each).running:
            raise AutomatonError(
                f"The agent in {each.root} is running. End it with `automaton stop` first."
            )


def _require_no_other_key(home: Home, draft: Home) -> None:
    if others := _addresses(home) - _addresses(draft):
        raise AutomatonError(
            f"{home.root} holds the key of 0x{min(others)}, which the backup does not, and a key "
            "is never overwritten. Restore into another folder with --home."
        )


def _addresses(home: Home) -> set[str]:
    """List the family's wallets by the key files and by the books, since either may be lost."""
    found: list[object] = []
    for each in home.with_descendants():
        found += [json_object(key.read_bytes()).get("address") for key in each.keys.glob("*.json")]
        found += _column(each, "SELECT address FROM wallets")
    return {str(address).lower().removeprefix("0x") for address in found if address}


def _why_occupied(home: Home, draft: Home, taken_at: float) -> str:
    def extent(each: Home) -> list[object]:
        tables = ("entries", "turns", "payments")
        return [_column(each, f"SELECT max(id) FROM {table}") for table in tables]

    here = extent(home)
    if any(here) and here != extent(draft):
        when = zone_of(draft).minute(taken_at)
        what = f"books that differ from the backup of {when}, and may be newer"
    else:
        what = "an agent's files already"
    return (
        f"{home.root} holds {what}. Add --replace to put the backup's files in their place, "
        "or restore elsewhere with --home."
    )


def _column(home: Home, sql: str) -> list[object]:
    """Read one column, or nothing if the database is missing or damaged."""
    if home.database.exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(home.database)) as database:
            return [row[0] for row in database.execute(sql)]
    return []


def _prepare(draft: Home, present: Home, taken_at: float, clock: Clock, kept: bool) -> None:
    for folder in (draft.workspace, draft.self_folder):
        folder.mkdir(exist_ok=True)
    core = Core(draft, clock)
    with closing(core.database):
        core.switch.engage(Control.PAUSED)
        # A stop or a retirement since the backup still stands.
        if (position := Switch(present, clock).position).ends_process:
            core.switch.engage(position)
        make_safe(core, taken_at, books_kept=kept)


def _set_aside(home: Home, clock: Clock) -> Path:
    with ExitStack() as held:
        present = [each for each in home.with_descendants() if each.private.is_dir()]
        for each in present:
            held.enter_context(AgentProcess(each).claim())
        for each in present:
            # Two copies of one agent must not run.
            Switch(each, clock).engage(Control.STOPPED)
        prefix = f"replaced-{Zone().day(clock.now())}-"
        aside = Path(tempfile.mkdtemp(dir=home.root, prefix=prefix))
        move(parts_of(home)[::-1], Home(aside))
    return aside


def _carry_over(present: Home, draft: Home) -> bool:
    """Give `draft` what has happened since, and say whether it now has the present books."""
    for note in present.private.glob(salvage.PATTERN):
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
            if not salvage.is_sound(books):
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
