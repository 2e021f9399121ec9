"""Names all that other features may use of this one."""

from automaton.features.persona.authorship import changes_by, saved
from automaton.features.persona.change_log import Author, Change, ChangeLog
from automaton.features.persona.changes import Changes
from automaton.features.persona.definitions import ScheduleDefinition
from automaton.features.persona.folder import (
    MOST_KEPT_BYTES,
    MOST_TEXT_BYTES,
    File,
    SelfFolder,
    folded,
    is_hidden,
    is_plain_path,
)
from automaton.features.persona.schedules import MOST_SCHEDULES, schedule_path
from automaton.features.persona.soul import FOLLOWS_GENESIS, SOUL, WORKLOG, Soul, SoulFile
from automaton.features.persona.text import split_front_matter, words_of

__all__ = [
    "FOLLOWS_GENESIS",
    "MOST_KEPT_BYTES",
    "MOST_SCHEDULES",
    "MOST_TEXT_BYTES",
    "SOUL",
    "WORKLOG",
    "Author",
    "Change",
    "ChangeLog",
    "Changes",
    "File",
    "ScheduleDefinition",
    "SelfFolder",
    "Soul",
    "SoulFile",
    "changes_by",
    "folded",
    "is_hidden",
    "is_plain_path",
    "saved",
    "schedule_path",
    "split_front_matter",
    "words_of",
]
