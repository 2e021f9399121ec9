"""The texts that make an agent this agent."""

from dataclasses import dataclass

from automaton.agent.constitution import Constitution
from automaton.core.base import Core
from automaton.features.persona.soul import soul_section
from automaton.features.skills.library import skills_section


@dataclass(frozen=True)
class Persona:
    constitution: str
    soul: str
    """As a section of the prompt, like `skills`. Empty when it has nothing to say."""
    skills: str


def load_persona(core: Core) -> Persona:
    return Persona(
        constitution=Constitution(core).checked().strip(),
        soul=soul_section(core),
        skills=skills_section(core),
    )
