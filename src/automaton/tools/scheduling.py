"""The agent's own reminders and watchers."""

from typing import Annotated, Literal

from pydantic import Field

from automaton.core.clock import minute
from automaton.core.errors import AutomatonError
from automaton.heartbeat.schedules import Schedule, next_occurrence
from automaton.heartbeat.tasks import REMINDER, WATCHER, observe, slot_of
from automaton.policy.engine import Risk
from automaton.tools.tool import Context, Effect, Result, tool

_MOST_SCHEDULES = 20
# With no colon, a name cannot be one of the runtime's own schedules.
Name = Annotated[str, Field(pattern=r"^[\w -]{1,64}$")]
Payload = Annotated[str, Field(max_length=2000)]


@tool("scheduling", Risk.CAUTION)
async def watch(context: Context, name: Name, command: Payload, schedule: str) -> Result:
    """Run a command (30 s at most) on a cron schedule in UTC, for free, and wake you only when its
    output changes. Remove it with modify_heartbeat."""
    _check_new(context, name, schedule)
    shown, digest = await observe(context.shell, command)
    context.schedules.put(name, WATCHER, schedule, command, last_result=digest)
    return Result(f"Watching.{_caveat(context)} It now prints:\n{shown}", Effect.CHANGED)


@tool("scheduling", Risk.CAUTION)
async def modify_heartbeat(
    context: Context,
    action: Literal["add", "update", "remove"],
    name: Name,
    schedule: str = "",
    task: Payload = "",
) -> Result:
    """Add, update or remove a recurring wake: on the cron schedule, in UTC, you are woken and
    shown the task. Each wake costs; watch is free until something changes."""
    if action == "remove":
        if not context.schedules.remove(name):
            raise AutomatonError(f"There is no schedule {name!r}. See list_schedules.")
        context.core.inbox.withdraw(slot_of(name))
        return Result("Removed.", Effect.CHANGED)
    old = next((own for own in _own(context) if own.name == name), None)
    if old and old.task == WATCHER:
        raise AutomatonError(f"{name!r} is a watcher. Change it by calling watch again.")
    if old:
        schedule, task = schedule or old.cron or "", task or old.payload
    first = _check_new(context, name, schedule)
    context.schedules.put(name, REMINDER, schedule, task)
    return Result(f"Next due {minute(first)}.{_caveat(context)}", Effect.CHANGED)


@tool("scheduling", Risk.SAFE)
async def list_schedules(context: Context) -> Result:
    """Your recurring wakes and watchers."""
    lines = [f"{s.name} ({s.task}, {s.cron}): {s.payload}" for s in _own(context)]
    return Result("\n".join(lines) or "No schedules.")


def _own(context: Context) -> list[Schedule]:
    return [own for own in context.schedules.all() if own.task in (REMINDER, WATCHER)]


def _check_new(context: Context, name: str, schedule: str) -> float:
    if sum(own.name != name for own in _own(context)) >= _MOST_SCHEDULES:
        raise AutomatonError(f"You have {_MOST_SCHEDULES} schedules, the most. Remove one first.")
    return next_occurrence(schedule, context.core.clock.now())


def _caveat(context: Context) -> str:
    in_distress = context.treasury.funds.tier().in_distress
    return " It will not run while your tier is critical." if in_distress else ""


TOOLS = (watch, modify_heartbeat, list_schedules)
