"""Keeps the garden's one table, and takes part in the owner's commands."""

from dataclasses import dataclass
from datetime import datetime

from automaton.runtime.checks import CHECKS, ok
from automaton.runtime.hooks import (
    AFTER_RESTORE,
    ON_CREATE,
    WITHDRAWAL_REMARKS,
    RetentionRule,
    old_rows,
)

_MIGRATIONS = [
    "CREATE TABLE waterings (id INTEGER PRIMARY KEY, at REAL, plant TEXT, litres INTEGER);"
]
RETENTION = [RetentionRule(old_rows("waterings"), lambda settings: settings.retention.history_days)]


@dataclass(frozen=True)
class Watering:
    at: datetime
    plant: str
    litres: int


class Waterings:
    def __init__(self, core):
        core.database.migrate("garden", _MIGRATIONS)
        self._database = core.database
        self._clock = core.clock

    def add(self, plant, litres):
        self._database.insert("waterings", at=self._clock.now(), plant=plant, litres=litres)

    def all(self):
        return self._database.records(Watering, "SELECT at, plant, litres FROM waterings")


@ON_CREATE
def sow(core):
    Waterings(core).add("seedling", 1)


@AFTER_RESTORE
def note_restore(core):
    Waterings(core).add("all, after a restore", 1)


@WITHDRAWAL_REMARKS
def left_behind(core, *, retiring):
    return ["Nobody will water the garden."] * retiring


@CHECKS
def checks(exam):
    yield "garden", lambda: ok(f"Waterings: {len(Waterings(exam.core).all())}.")
