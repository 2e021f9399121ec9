"""Keeps the agent's reminders and watchers, whose source of truth is `self/schedules/`."""

import re
from typing import Annotated, Literal

from pydantic import Field

from automaton.agent.heartbeat import REMINDER, WATCHER, observe, slot_of
from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.base import Core
from automaton.core.clock import minute
from automaton.core.errors import AutomatonError
from automaton.core.schedules import Schedule, Schedules, next_occurrence
from automaton.core.text import mark
from automaton.features.persona.authorship import changes_by, saved
from automaton.features.persona.change_log import ChangeLog
from automaton.features.persona.definitions import SCHEDULE_NAME, Payload, ScheduleDefinition
from automaton.features.persona.folder import SelfFolder

MOST_SCHEDULES = 20
_SUFFIX = ".toml"

Name = Annotated[str, Field(pattern=SCHEDULE_NAME)]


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
    core.notices.tell_of_skipped("schedules", problems)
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


@tool("self_mod", Risk.CAUTION, OpenTo.SUBTASKS, changes_self=True)
async def watch(context: Context, name: Name, command: Payload, schedule: str) -> Result:
    """Run a command (30 s at most) on a cron schedule in UTC, for free, and wake you only when its
    output changes. Remove it with modify_heartbeat."""
    _check_new(context, name, schedule)
    text = ScheduleDefinition.checked({"schedule": schedule, "command": command}).text
    shown, digest = await observe(context.shell, command)
    changes_by(context).write(f"Set the watcher {name}", {schedule_path(name): text})
    _reload(context)
    context.schedules.remember(name, digest)
    return Result(f"Watching.{_caveat(context)} It now prints:\n{shown}", Effect.CHANGED)


@tool("self_mod", Risk.CAUTION, OpenTo.SUBTASKS, changes_self=True)
async def modify_heartbeat(
    context: Context,
    action: Literal["add", "update", "remove"],
    name: Name,
    schedule: str = "",
    task: Payload = "",
) -> Result:
    """Add, update or remove a recurring wake: on the cron schedule, in UTC, you are woken and
    shown the task. Each wake costs; watch is free until something changes."""
    changes, path = changes_by(context), schedule_path(name)
    if action == "remove":
        if not SelfFolder(context.core).holds(path):
            raise AutomatonError(f"There is no schedule {name!r}. See list_schedules.")
        changes.write(f"Remove the schedule {name}", {path: None})
        _reload(context)
        return Result("Removed.", Effect.CHANGED)
    old, keeps_task = _reload(context).get(name), not task
    if old and old.task == WATCHER:
        raise AutomatonError(f"{name!r} is a watcher. Change it by calling watch again.")
    if old:
        schedule, task = schedule or old.cron or "", task or old.payload
    first = _check_new(context, name, schedule)
    text = ScheduleDefinition.checked({"schedule": schedule, "task": task}).text
    change = changes.write(f"Set the schedule {name}", {path: text}, keeps_old_text=keeps_task)
    _reload(context)
    return saved(change, f"Next due {minute(first)}.{_caveat(context)}")


@tool("scheduling", Risk.SAFE, OpenTo.SUBTASKS)
async def list_schedules(context: Context) -> Result:
    """Your recurring wakes and watchers."""
    lines = [
        f"{s.name} ({s.task}, {s.cron}){s.mark}: {s.payload}" for s in _reload(context).values()
    ]
    return Result("\n".join(lines) or "No schedules.")


def _reload(context: Context) -> dict[str, Schedule]:
    return follow_schedule_files(context.core, context.schedules)


def _check_new(context: Context, name: str, schedule: str) -> float:
    if len(_reload(context).keys() - {name}) >= MOST_SCHEDULES:
        raise AutomatonError(f"You have {MOST_SCHEDULES} schedules, the most. Remove one first.")
    return next_occurrence(schedule, context.core.clock.now())


def _caveat(context: Context) -> str:
    in_distress = context.gate.funds.tier().in_distress
    return " It will not run while your tier is critical." if in_distress else ""


TOOLS = (watch, modify_heartbeat, list_schedules)
