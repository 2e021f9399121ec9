"""The agent's notes to its next wake."""

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.persona.change_log import ChangeLog, mark
from automaton.persona.folder import SelfFolder

WORKLOG = "WORKLOG.md"
MOST_WORKLOG_CHARACTERS = 8000
MOST_SHOWN_CHARACTERS = 1500
_MOST_SHOWN_LINES = 60


def worklog_section(core: Core) -> str:
    """For the briefing. Quoted, so that no line of it can pass for a heading."""
    folder = SelfFolder(core)
    try:
        text, problems = (folder.text(WORKLOG) or "").strip(), []
    except AutomatonError as error:
        text, problems = "", [str(error)]
    folder.report_skipped("worklog", problems)
    if not text:
        return ""
    shown = text[:MOST_SHOWN_CHARACTERS].splitlines()[:_MOST_SHOWN_LINES]
    rest = [] if shown == text.splitlines() else [f"[the rest is in ../self/{WORKLOG}]"]
    heading = f"# Your work log{mark(ChangeLog(core).is_tainted(WORKLOG))}"
    return "\n".join([heading, *(f"> {line}" for line in shown), *rest])
