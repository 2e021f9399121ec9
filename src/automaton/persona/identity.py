"""The texts that make an agent this agent."""

from dataclasses import dataclass
from importlib import resources

from automaton.core.home import Home, read_owners_file

_MOST_FILE_BYTES = 32_000
_MOST_SKILLS = 50


@dataclass(frozen=True)
class Persona:
    constitution: str
    soul: str
    skills: list[str]
    """Names of the folders under `self/skills` that hold a `SKILL.md`."""


def founding_constitution() -> str:
    return resources.files(__package__).joinpath("constitution.md").read_text(encoding="utf-8")


def load_persona(home: Home) -> Persona:
    soul = home.self_folder / "SOUL.md"
    skills = sorted(path.parent.name for path in home.self_folder.glob("skills/*/SKILL.md"))
    return Persona(
        constitution=read_owners_file(home.constitution, _MOST_FILE_BYTES).strip(),
        soul=read_owners_file(soul, _MOST_FILE_BYTES).strip() if soul.exists() else "",
        skills=skills[:_MOST_SKILLS],
    )
