"""Gives a running agent its soul, its work log, and its own tools and schedules."""

from collections.abc import Sequence

from automaton.agent.component import BriefingView, Component, Instructions
from automaton.agent.heartbeat import Task
from automaton.agent.policy import Rule
from automaton.agent.tool import ToolSource
from automaton.features.persona.change_log import Author, hourly_changes
from automaton.features.persona.changes import Changes
from automaton.features.persona.own_tools import OwnTools
from automaton.features.persona.reflection import daily_reflection
from automaton.features.persona.schedules import follow_schedule_files
from automaton.features.persona.soul import soul_section, worklog_section


class Persona(Component):
    def tool_sources(self) -> Sequence[ToolSource]:
        return [OwnTools(self.core)]

    def rules(self) -> Sequence[Rule]:
        return [hourly_changes(self.core)]

    def instruct(self, instructions: Instructions) -> None:
        instructions.before_genesis.append(soul_section(self.core))

    def briefing(self, view: BriefingView) -> Sequence[str]:
        return [worklog_section(self.core)]

    def tasks(self) -> Sequence[Task]:
        return [daily_reflection(self.kernel.resources)]

    def start(self) -> None:
        Changes(self.core, Author.OWNER).recover()

    def before_tick(self) -> None:
        follow_schedule_files(self.core, self.kernel.resources.schedules)
