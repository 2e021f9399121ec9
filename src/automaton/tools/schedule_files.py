"""Keeps the heartbeat's table in step with `self/schedules/`, which is the source of truth."""

import re

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.heartbeat.schedules import Schedule, Schedules
from automaton.heartbeat.tasks import REMINDER, WATCHER, slot_of
from automaton.persona.change_log import ChangeLog, mark
from automaton.persona.definitions import SCHEDULE_NAME, ScheduleDefinition
from automaton.persona.folder import SelfFolder

MOST_SCHEDULES = 20
_SUFFIX = ".toml"


def schedule_path(name: str) -> str:
    return f"schedules/{name}{_SUFFIX}"


def follow_schedule_files(core: Core, schedules: Schedules) -> dict[str, Schedule]:
    """Returns the agent's schedules by name. One that has not changed keeps its run-state."""
    folder, before = SelfFolder(core), _own(schedules)
    files = [file for file in folder.names_in("schedules") if file.lower().endswith(_SUFFIX)]
    followed: set[str] = set()
    problems = []
    for file in files:
        name = file.removesuffix(_SUFFIX)
        try:
            if name == file:
                raise AutomatonError(f"End its name with {_SUFFIX}, in lower case.")
            if len(followed) == MOST_SCHEDULES:
                raise AutomatonError(f"Only {MOST_SCHEDULES} schedules run.")
            _follow(core, schedules, name, before.get(name))
            followed.add(name)
        except AutomatonError as error:
            problems.append(f"self/schedules/{file} cannot be used. {error}")
    for name in before.keys() - followed:
        with core.database.transaction():
            schedules.remove(name)
            core.inbox.withdraw(slot_of(name))
    folder.report_skipped("schedules", problems)
    return _own(schedules)


def _follow(core: Core, schedules: Schedules, name: str, old: Schedule | None) -> None:
    if not re.fullmatch(SCHEDULE_NAME, name):
        raise AutomatonError("Its name must be up to 64 letters, digits, spaces, - and _.")
    path = schedule_path(name)
    defined = ScheduleDefinition.parse(SelfFolder(core).text(path) or "")
    task = REMINDER if defined.command is None else WATCHER
    payload, marked = defined.command or defined.task or "", mark(ChangeLog(core).is_tainted(path))
    wanted = (task, defined.schedule, payload, marked)
    if old is None or wanted != (old.task, old.cron, old.payload, old.mark):
        with core.database.transaction():
            schedules.put(name, task, defined.schedule, payload, mark=marked)
            core.inbox.withdraw(slot_of(name))


def _own(schedules: Schedules) -> dict[str, Schedule]:
    return {each.name: each for each in schedules.all() if each.task in (REMINDER, WATCHER)}
