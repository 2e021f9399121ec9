"""The agent's own reminders and watchers."""

from typing import Annotated, Literal

from pydantic import Field

from automaton.core.clock import minute
from automaton.core.errors import AutomatonError
from automaton.heartbeat.schedules import Schedule, next_occurrence
from automaton.heartbeat.tasks import WATCHER, observe
from automaton.persona.definitions import SCHEDULE_NAME, Payload, ScheduleDefinition
from automaton.persona.folder import SelfFolder
from automaton.policy.engine import Risk
from automaton.tools.authorship import changes_by, saved
from automaton.tools.schedule_files import MOST_SCHEDULES, follow_schedule_files, schedule_path
from automaton.tools.tool import Context, Effect, Result, tool

Name = Annotated[str, Field(pattern=SCHEDULE_NAME)]


@tool("self_mod", Risk.CAUTION)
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


@tool("self_mod", Risk.CAUTION)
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


@tool("scheduling", Risk.SAFE)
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
    in_distress = context.treasury.funds.tier().in_distress
    return " It will not run while your tier is critical." if in_distress else ""


TOOLS = (watch, modify_heartbeat, list_schedules)
