"""Skills: `self/skills/NAME/SKILL.md`, in the Agent Skills format."""

import json
from dataclasses import dataclass

from automaton.core.base import Core
from automaton.core.text import printable
from automaton.persona.change_log import ChangeLog, mark
from automaton.persona.folder import SelfFolder

MOST_SKILLS = 50


@dataclass(frozen=True)
class Skill:
    name: str
    mark: str


def skill_path(name: str) -> str:
    return f"skills/{name}/SKILL.md"


def load_skills(core: Core) -> list[Skill]:
    folder, log = SelfFolder(core), ChangeLog(core)
    names = [name for name in folder.names_in("skills") if folder.holds(skill_path(name))]
    return [Skill(name, mark(log.is_tainted(skill_path(name)))) for name in names[:MOST_SKILLS]]


def skill_text(name: str, description: str, instructions: str) -> str:
    # A JSON string is a YAML string, so no description can add a key or end the front matter.
    quoted = json.dumps(printable(" ".join(description.split())), ensure_ascii=False)
    return f'---\nname: "{name}"\ndescription: {quoted}\n---\n\n{instructions.strip()}\n'
