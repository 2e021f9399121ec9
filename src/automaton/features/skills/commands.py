"""Declares `skills add`, `skills list` and `skills remove`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from automaton.commands.declare import Group, Shown, command
from automaton.commands.output import show_error, table
from automaton.core.base import Core
from automaton.core.text import count, excerpt

if TYPE_CHECKING:
    from automaton.features.skills.library import Skill, Skills

GROUP = Group("skills", "Instructions that the agent reads when it needs them.")


@dataclass(frozen=True)
class SkillView:
    name: str
    description: str
    source: str
    commit: str | None
    sha256: str | None
    auto_activate: bool
    missing: tuple[str, ...]
    tainted: bool


@command("skills add")
def add(
    core: Core,
    source: Annotated[
        str,
        typer.Argument(metavar="PATH|URL", help="A folder, SKILL.md, archive or git repository."),
    ],
    only: Annotated[
        str | None, typer.Option("--only", metavar="NAME", help="Just this one of its skills.")
    ] = None,
) -> Shown[list[SkillView]]:
    """Install every skill in a source, in place of any of the same name.

    \b
    Example:
      automaton skills add ./my-skills --only tea
    """
    import asyncio

    from automaton.features.persona.public import Author
    from automaton.features.skills.library import Skills
    from automaton.features.skills.sources import fetch_for_owner

    bundle = asyncio.run(fetch_for_owner(core.home, source))
    bundle = bundle.only(only) if only else bundle
    Skills(core).install(Author.OWNER, bundle)
    for problem in bundle.problems:
        show_error(problem)
    skills = Skills(core)
    added = [_view(skills, skill) for skill in skills.all() if skill.name in bundle.skills]
    return Shown(added, f"{_table(added)}\nInstalled {count(len(added), 'skill')}.")


@command("skills list")
def list_skills(core: Core) -> Shown[list[SkillView]]:
    """The skills, their pins, and what any of them lacks.

    \b
    Example:
      automaton skills list
    """
    from automaton.features.skills.library import Skills

    skills = Skills(core)
    for problem in skills.problems:
        show_error(problem)
    views = [_view(skills, skill) for skill in skills.all()]
    return Shown(views, _table(views))


@command("skills remove")
def remove(core: Core, name: str) -> str:
    """Delete a skill and its files. `automaton revert` brings it back.

    \b
    Example:
      automaton skills remove tea
    """
    from automaton.features.persona.public import Author, Changes
    from automaton.features.skills.library import Skills

    Skills(core).remove(Changes(core, Author.OWNER), name)
    return f"Removed {name}."


def _view(skills: "Skills", skill: "Skill") -> SkillView:
    pin = skills.pin_of(skill)
    return SkillView(
        name=skill.name,
        description=skill.header.description,
        source=pin.get("source") or (f"self/{skill.folder}" if skill.folder else "built in"),
        commit=pin.get("commit"),
        sha256=pin.get("sha256"),
        auto_activate=skill.header.auto_activate,
        missing=skill.missing,
        tainted=skill.tainted,
    )


def _table(skills: list[SkillView]) -> str:
    rows = [
        (
            skill.name,
            str(skill.commit or skill.sha256 or "")[:12] or skill.source,
            (f"[needs {', '.join(skill.missing)}] " if skill.missing else "")
            + excerpt(skill.description, 80),
        )
        for skill in skills
    ]
    return table(("Name", "Pin or place", "Description"), rows, empty="No skills.")
