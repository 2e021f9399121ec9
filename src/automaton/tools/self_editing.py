"""The work log, and the way back from any change."""

from typing import Annotated

from pydantic import Field

from automaton.core.clock import minute
from automaton.persona.change_log import ChangeLog, mark
from automaton.persona.worklog import MOST_WORKLOG_CHARACTERS, WORKLOG
from automaton.policy.engine import Risk
from automaton.tools.authorship import changes_by, saved
from automaton.tools.schedule_files import follow_schedule_files
from automaton.tools.tool import Context, Effect, Result, tool

_MOST_LISTED_CHANGES = 20


@tool("self_mod", Risk.CAUTION)
async def update_worklog(
    context: Context, content: Annotated[str, Field(max_length=MOST_WORKLOG_CHARACTERS)]
) -> Result:
    """Replace your work log. Every wake shows you its start."""
    text = f"{content.strip()}\n" if content.strip() else None
    return saved(changes_by(context).write("Update the work log", {WORKLOG: text}))


@tool("self_mod", Risk.SAFE)
async def list_changes(context: Context) -> Result:
    """The latest changes to your soul, tools, skills, schedules and work log."""
    lines = [
        f"{change.id}. {minute(change.at.timestamp())}, {change.author}: "
        f"{change.summary}{mark(change.tainted)}"
        for change in ChangeLog(context.core).latest(_MOST_LISTED_CHANGES)
    ]
    return Result("\n".join(lines) or "No changes.")


@tool("self_mod", Risk.CAUTION)
async def revert_change(context: Context, change: int | None = None) -> Result:
    """Undo a change of yours from list_changes; by default the last."""
    changes = changes_by(context)
    made = changes.revert(changes.log.next_to_undo().id if change is None else change)
    follow_schedule_files(context.core, context.schedules)
    return Result(f"Done. {made.summary}{mark(made.tainted)}", Effect.CHANGED)


TOOLS = (update_worklog, list_changes, revert_change)
