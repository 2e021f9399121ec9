"""Notices that the clock has jumped, and moves the stored moments when it is put right.

A jump forward looks just like an absence, so it is believed, but nothing is removed on its word
for a week. If the clock later returns into the gap, the gap never was.

Moments are found by name, in every table and in `state`: one that is called `at`, `since` or
`until`, or ends in such a word, is covered without being listed here.
"""

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from automaton.core.base import Core
from automaton.core.clock import DAY, HOUR, MINUTE, Clock
from automaton.core.database import Database
from automaton.core.zones import Zone

DOUBT_SECONDS = 7 * DAY
_KEY = "clock"
_LEAST_GAP, _LEAST_REWIND = DAY, HOUR
# An idle agent should write little.
_NOTED_EVERY = 10 * MINUTE
_GAPS_KEPT = 20
_MOMENT = re.compile(r"(.*_)?(at|since|until)")
# Those that something waits for, as opposed to those that record the past.
_WAIT = re.compile(r"(due|retry|next|expires|active|digest)_at|(leased_|provider_)?until|since")
_APPEND_ONLY = ("entries", "audit")


@dataclass(frozen=True)
class ClockGap:
    """Records a jump forward, which was either an absence or a wrong clock."""

    start: float
    end: float
    bookmark: Any
    """What the caller of `notice_jump` needs to go back to the start."""


@dataclass
class _ClockState:
    seen: float
    behind: float = 0
    """Seconds by which the clock was set back, with no gap to explain it."""
    gaps: list[ClockGap] = field(default_factory=list)


def safe_now(database: Database, clock: Clock) -> float:
    """Give the moment from which to count an age before removing something. It only reads.

    That is now, less the gaps of the past week, any of which may be a wrong clock's.
    """
    now = clock.now()
    if (record := _recall(database)) is None:
        return now
    if now - (latest := record.seen + record.behind) > _LEAST_GAP:
        record.gaps.append(ClockGap(latest, now, None))
    doubted = (gap for gap in record.gaps if now - gap.end < DOUBT_SECONDS)
    return now - sum(max(min(gap.end, now) - gap.start, 0) for gap in doubted)


def notice_jump(core: Core, bookmark: object, *, last_known: float | None) -> ClockGap | None:
    """Compare the clock with its last reading, in a transaction. Returns a gap that never was."""
    database, now = core.database, core.clock.now()
    stored = _recall(database)
    record = stored or _ClockState(min(last_known or now, now))
    step, undone = now - record.seen, None
    if stored and -_LEAST_REWIND < step < _NOTED_EVERY:
        return None
    if step < 0:
        around = (g for g in record.gaps if g.start - _LEAST_REWIND < now < g.end - _LEAST_REWIND)
        if undone := next(around, None):
            _shift(core, _MOMENT, step, least=undone.end - _LEAST_GAP / 2)
            core.switch.backdate()
            core.audit.record("clock", f"put right, from {Zone().minute(record.seen)}")
        else:
            _shift(core, _WAIT, step, least=1)
            record.behind -= step
        record.gaps = [gap for gap in record.gaps if not undone or gap.end < undone.end]
    else:
        if record.behind and step > record.behind - _LEAST_REWIND:
            _shift(core, _WAIT, record.behind, least=1)
            step, record.behind = step - record.behind, 0
        if step > _LEAST_GAP:
            record.gaps = [*record.gaps, ClockGap(now - step, now, bookmark)][-_GAPS_KEPT:]
    record.seen = now
    database.keep(_KEY, asdict(record))
    return undone


def take_shift_flag(database: Database) -> bool:
    """Tell, once, that moments were moved, so that schedules can return to their dates."""
    if shifted := bool(database.recall("clock_shifted")):
        database.keep("clock_shifted", None)
    return shifted


def _recall(database: Database) -> _ClockState | None:
    if (stored := database.recall(_KEY)) is None:
        return None
    return _ClockState(
        stored["seen"], stored["behind"], [ClockGap(**gap) for gap in stored["gaps"]]
    )


def _shift(core: Core, names: re.Pattern[str], seconds: float, *, least: float) -> None:
    """Move each stored moment that has one of `names` and is not before `least`."""
    database = core.database
    columns = database.rows(
        "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table' AND c.type = 'REAL'"
    )
    for table, column in columns:
        if table not in _APPEND_ONLY and names.fullmatch(column):
            sql = f"UPDATE {table} SET {column} = {column} + ? WHERE {column} >= ?"
            database.run(sql, seconds, least)

    def shifted(name: str, value: object) -> object:
        if isinstance(value, dict):
            return {key: shifted(key, each) for key, each in value.items()}
        if isinstance(value, list):
            return [shifted(name, each) for each in value]
        if isinstance(value, int | float) and value >= least and names.fullmatch(name):
            return type(value)(value + seconds)
        return value

    for key, text in database.rows("SELECT key, value FROM state WHERE key != ?", _KEY):
        if (value := shifted(key.partition(":")[0], before := json.loads(text))) != before:
            database.keep(key, value)
    database.keep("clock_shifted", True)
