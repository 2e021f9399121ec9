"""The agent as the author of changes to `self/`."""

from automaton.agent.tool import Context, Effect, Result
from automaton.features.persona.change_log import Author, Change
from automaton.features.persona.changes import Changes


def changes_by(context: Context) -> Changes:
    return Changes(context.core, Author.AGENT, tainted=context.tainted)


def saved(change: Change | None, remark: str = "") -> Result:
    # With no number in it, or the brakes would take the same edit made again for progress.
    if change is None:
        return Result(f"Already so. {remark}".strip())
    return Result(f"Saved. {remark}".strip(), Effect.CHANGED)
