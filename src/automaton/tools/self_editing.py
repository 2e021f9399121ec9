"""Skills, the work log, and the way back from any change."""

from typing import Annotated

from pydantic import Field, StringConstraints

from automaton.core.clock import minute
from automaton.core.errors import AutomatonError
from automaton.persona.change_log import ChangeLog, mark
from automaton.persona.folder import SelfFolder
from automaton.persona.skills import MOST_SKILLS, load_skills, skill_path, skill_text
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


@tool("self_mod", Risk.CAUTION)
async def create_skill(
    context: Context,
    name: Annotated[str, Field(max_length=64, pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$")],
    description: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1024)
    ],
    instructions: Annotated[str, Field(min_length=1, max_length=20_000)],
) -> Result:
    """Write or replace a skill, named like-this."""
    if sum(skill.name != name for skill in load_skills(context.core)) >= MOST_SKILLS:
        raise AutomatonError(f"You have {MOST_SKILLS} skills, the most. Remove one first.")
    texts = {skill_path(name): skill_text(name, description, instructions)}
    return saved(changes_by(context).write(f"Write the skill {name}", texts))


@tool("self_mod", Risk.CAUTION)
async def remove_skill(context: Context, name: str) -> Result:
    """Delete a skill and its files."""
    if name not in (skill.name for skill in load_skills(context.core)):
        raise AutomatonError(f"There is no skill {name[:100]!r}. See list_skills.")
    paths = SelfFolder(context.core).paths(f"skills/{name}")
    return saved(changes_by(context).write(f"Remove the skill {name}", dict.fromkeys(paths)))


@tool("self_mod", Risk.SAFE)
async def list_changes(context: Context) -> Result:
    """The latest changes to your tools, skills, schedules and work log."""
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


TOOLS = (update_worklog, create_skill, remove_skill, list_changes, revert_change)
