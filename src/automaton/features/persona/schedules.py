"""Keeps the agent's reminders and watchers, whose source of truth is `self/schedules/`."""

import re
from typing import Annotated, Literal

from pydantic import Field

from automaton.agent.heartbeat import WATCHER, observe, slot_of
from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Resources, Result, tool
from automaton.agent.wake_queue import REMINDER
from automaton.core.errors import AutomatonError
from automaton.core.schedules import Schedule, Schedules, next_occurrence
from automaton.core.text import mark
from automaton.features.persona.change_log import ChangeLog
from automaton.features.persona.changes import changes_by, saved
from automaton.features.persona.definitions import (
    MOST_SCHEDULES,
    SCHEDULE_NAME,
    SCHEDULE_SUFFIX,
    Payload,
    ScheduleDefinition,
    schedule_path,
)
from automaton.features.persona.folder import SelfFolder

Name = Annotated[str, Field(pattern=SCHEDULE_NAME)]


def sync_schedules(resources: Resources) -> dict[str, Schedule]:
    """Make the agent's schedules match their files, and give them by name.

    One that has not changed keeps its next time and what it last saw.
    """
    core, schedules = resources.core, resources.schedules
    schedules.follow_zone()
    folder, log, before = SelfFolder(core), ChangeLog(core), _agents_schedules(schedules)
    files = [
        file for file in folder.names_in("schedules") if file.lower().endswith(SCHEDULE_SUFFIX)
    ]
    loaded: set[str] = set()
    problems = []
    for file in files:
        name = file.removesuffix(SCHEDULE_SUFFIX)
        try:
            if name == file:
                raise AutomatonError(f"End its name with {SCHEDULE_SUFFIX}, in lower case.")
            if len(loaded) == MOST_SCHEDULES:
                raise AutomatonError(f"Only {MOST_SCHEDULES} schedules run.")
            if not re.fullmatch(SCHEDULE_NAME, name):
                raise AutomatonError("Its name must be up to 64 letters, digits, spaces, - and _.")
            path = schedule_path(name)
            defined = ScheduleDefinition.parse(folder.text(path) or "")
            _put(resources, name, defined, mark(log.is_tainted(path)), before.get(name))
            loaded.add(name)
        except AutomatonError as error:
            problems.append(f"self/schedules/{file} cannot be used. {error}")
    for name in before.keys() - loaded:
        with core.database.transaction():
            schedules.remove(name)
            core.inbox.withdraw(slot_of(name))
    core.notices.tell_of_skipped("schedules", problems)
    return _agents_schedules(schedules)


def _put(
    resources: Resources, name: str, defined: ScheduleDefinition, marked: str, old: Schedule | None
) -> None:
    task = REMINDER if defined.command is None else WATCHER
    payload = defined.command or defined.task or ""
    wanted = (task, defined.schedule, payload, marked)
    if old is None or wanted != (old.task, old.cron, old.payload, old.mark):
        with resources.core.database.transaction():
            resources.schedules.put(name, task, defined.schedule, payload, mark=marked)
            resources.core.inbox.withdraw(slot_of(name))


def _agents_schedules(schedules: Schedules) -> dict[str, Schedule]:
    return {each.name: each for each in schedules.all() if each.task in (REMINDER, WATCHER)}


@tool(
    "self_mod",
    Risk.CAUTION,
    OpenTo.SUBTASKS,
    changes_self=True,
    cues="monitor|keep_an_eye, watch for|http*|page|site|file|folder|log|price, "
    "tell_me|alert|notify|ping_me|let_me_know|wake when|whenever|as_soon_as|change|down, "
    "if|when goes|drops|falls|rises under|below|over|above|down",
)
async def watch(context: Context, name: Name, command: Payload, schedule: str) -> Result:
    """Run a command (30 s at most) on a cron schedule in your owner's time zone, for free, and wake
    you only when its output changes. Remove it with modify_heartbeat."""
    _check_new(context, name, schedule)
    text = ScheduleDefinition.checked({"schedule": schedule, "command": command}).text
    shown, digest = await observe(context.shell, command)
    changes_by(context).write(f"Set the watcher {name}", {schedule_path(name): text})
    when = _when(context, sync_schedules(context).get(name))
    context.schedules.remember(name, digest)
    return Result(f"Watching. {when}{_caveat(context)} It now prints:\n{shown}", Effect.CHANGED)


@tool(
    "self_mod",
    Risk.CAUTION,
    OpenTo.SUBTASKS,
    changes_self=True,
    cues="every|each|once_a|twice_a minute|hour|day|morning|evening|night|week|month|weekday, "
    "every|each|remind monday|tuesday|wednesday|thursday|friday|saturday|sunday, "
    "hourly|daily|nightly|weekly|monthly|weekdays|working_days|cron|recurring|schedule",
)
async def modify_heartbeat(
    context: Context,
    action: Literal["add", "update", "remove"],
    name: Name,
    schedule: str = "",
    task: Payload = "",
) -> Result:
    """Add, update or remove a recurring wake: on the cron schedule, in your owner's time zone (do
    not convert to UTC), you are woken and shown the task. Each wake costs; watch is free until
    something changes."""
    changes, path = changes_by(context), schedule_path(name)
    if action == "remove":
        if not SelfFolder(context.core).holds(path):
            raise AutomatonError(f"There is no schedule {name!r}. See list_schedules.")
        changes.write(f"Remove the schedule {name}", {path: None})
        sync_schedules(context)
        return Result("Removed.", Effect.CHANGED)
    old, keeps_task = sync_schedules(context).get(name), not task
    if old and old.task == WATCHER:
        raise AutomatonError(f"{name!r} is a watcher. Change it by calling watch again.")
    if old:
        schedule, task = schedule or old.cron or "", task or old.payload
    _check_new(context, name, schedule)
    text = ScheduleDefinition.checked({"schedule": schedule, "task": task}).text
    change = changes.write(f"Set the schedule {name}", {path: text}, keeps_old_text=keeps_task)
    return saved(change, _when(context, sync_schedules(context).get(name)) + _caveat(context))


@tool("scheduling", Risk.SAFE, OpenTo.SUBTASKS)
async def list_schedules(context: Context) -> Result:
    """Your recurring wakes and watchers."""
    lines = [
        f"{s.name} ({s.task}, {s.cron}){s.mark}: {s.payload}\n  {_when(context, s)}"
        for s in sync_schedules(context).values()
    ]
    return Result("\n".join(lines) or "No schedules.")


def _check_new(context: Context, name: str, schedule: str) -> None:
    """Refuse one schedule too many or a bad cron line."""
    if len(sync_schedules(context).keys() - {name}) >= MOST_SCHEDULES:
        raise AutomatonError(f"You have {MOST_SCHEDULES} schedules, the most. Remove one first.")
    next_occurrence(schedule, context.core.clock.now(), context.core.zone)


def _when(context: Context, schedule: Schedule | None) -> str:
    if schedule is None:
        return "It cannot be used, and your owner has been told why."
    return f"Next due {context.core.zone.in_full(schedule.due_at)}."


def _caveat(context: Context) -> str:
    in_distress = context.gate.funds.tier().in_distress
    return " It will not run while your tier is critical." if in_distress else ""


TOOLS = (watch, modify_heartbeat, list_schedules)
