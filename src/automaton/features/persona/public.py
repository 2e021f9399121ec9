"""Names all that other features may use of this one. None of it loads the agent's runtime."""

from automaton.features.persona.change_log import Author, Change, ChangeLog
from automaton.features.persona.changes import Changes, changes_by, saved
from automaton.features.persona.definitions import MOST_SCHEDULES, ScheduleDefinition, schedule_path
from automaton.features.persona.folder import (
    MOST_KEPT_BYTES,
    MOST_TEXT_BYTES,
    File,
    SelfFolder,
    folded,
    is_hidden,
    is_plain_path,
)
from automaton.features.persona.soul import (
    FOLLOWS_GENESIS,
    SOUL,
    WORKLOG,
    Soul,
    SoulFile,
    split_front_matter,
    words_of,
)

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
