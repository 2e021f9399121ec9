"""The texts that make an agent this agent."""

from dataclasses import dataclass

from automaton.core.base import Core
from automaton.persona.constitution import Constitution
from automaton.persona.folder import SelfFolder
from automaton.persona.skills import load_skills


@dataclass(frozen=True)
class Persona:
    constitution: str
    soul: str
    skills: list[str]
    """Their names, each with its mark if it has one."""


def load_persona(core: Core) -> Persona:
    return Persona(
        constitution=Constitution(core).checked().strip(),
        soul=(SelfFolder(core).text("SOUL.md") or "").strip(),
        skills=[skill.name + skill.mark for skill in load_skills(core)],
    )
