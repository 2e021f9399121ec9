"""Gives a running agent its soul, its work log, and its own tools and schedules."""

from collections.abc import Sequence

from automaton.agent.component import BriefingView, Component, Instructions, Kernel
from automaton.agent.heartbeat import Task
from automaton.agent.policy import Action, Concern, Denial, Rule
from automaton.agent.tool import ToolSource
from automaton.core.errors import AutomatonError
from automaton.core.text import mark
from automaton.features.persona.change_log import Author, ChangeLog
from automaton.features.persona.changes import Changes
from automaton.features.persona.folder import SelfFolder
from automaton.features.persona.own_tools import OwnTools
from automaton.features.persona.reflection import daily_reflection
from automaton.features.persona.schedules import sync_schedules
from automaton.features.persona.soul import PURPOSE, WORKLOG, WRITTEN, SoulFile

_MOST_SHOWN_CHARACTERS = 1500
_MOST_SHOWN_LINES = 60


class Persona(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._folder = SelfFolder(self.core)
        self._log = ChangeLog(self.core)

    def tool_sources(self) -> Sequence[ToolSource]:
        return [OwnTools(self._folder, self._log)]

    def rules(self) -> Sequence[Rule]:
        return [Rule(Concern.RATE_LIMITS, self._limit_changes)]

    def instruct(self, instructions: Instructions) -> None:
        """Add the parts of the soul that were written, and are not said elsewhere."""
        file = SoulFile(self.core)
        shown = [
            str(part)
            for part in file.soul.parts
            if part.text
            and (part.section is None or part.section in WRITTEN)
            and (part.section != PURPOSE or file.own_purpose)
        ]
        section = "\n".join([f"# Your soul{mark(file.tainted)}", *shown]) if shown else ""
        instructions.before_genesis.append(section)

    def briefing(self, view: BriefingView) -> Sequence[str]:
        """Show the start of the work log, quoted so that no line of it can pass for a heading."""
        try:
            text, problems = (self._folder.text(WORKLOG) or "").strip(), []
        except AutomatonError as error:
            text, problems = "", [str(error)]
        self.core.notices.tell_of_skipped("worklog", problems)
        if not text:
            return []
        shown = text[:_MOST_SHOWN_CHARACTERS].splitlines()[:_MOST_SHOWN_LINES]
        rest = [] if shown == text.splitlines() else [f"[the rest is in ../self/{WORKLOG}]"]
        heading = f"# Your work log{mark(self._log.is_tainted(WORKLOG))}"
        return ["\n".join([heading, *(f"> {line}" for line in shown), *rest])]

    def tasks(self) -> Sequence[Task]:
        return [daily_reflection(self.kernel.resources)]

    def start(self) -> None:
        Changes(self.core, Author.OWNER).recover()

    def before_tick(self) -> None:
        sync_schedules(self.kernel.resources)

    def _limit_changes(self, action: Action) -> Denial | None:
        """Refuse a change over the hourly limit early, and on the record. `Changes` enforces it."""
        reason = self._log.why_agent_must_wait() if action.traits.changes_self else None
        return Denial(reason) if reason else None
