"""`skills add`, `skills list` and `skills remove`."""

from typing import TYPE_CHECKING, Annotated

import typer

from automaton.commands.output import (
    HomeOption,
    IgnoredYesOption,
    JsonOption,
    open_core,
    show,
    show_error,
    show_json,
    show_table,
)
from automaton.core.text import count, excerpt

if TYPE_CHECKING:
    from automaton.features.skills.admin import SkillView

app = typer.Typer()
commands = typer.Typer(
    help="Instructions that the agent reads when it needs them.", no_args_is_help=True
)
app.add_typer(commands, name="skills")


@commands.command()
def add(
    source: Annotated[
        str,
        typer.Argument(metavar="PATH|URL", help="A folder, SKILL.md, archive or git repository."),
    ],
    only: Annotated[
        str | None, typer.Option("--only", metavar="NAME", help="Just this one of its skills.")
    ] = None,
    yes: IgnoredYesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Install every skill in a source, in place of any of the same name.

    \b
    Example:
      automaton skills add ./my-skills --only tea
    """
    from automaton.features.skills.admin import add_skills

    added, problems = add_skills(open_core(home), source, only)
    _show(added, problems, as_json=as_json)
    if not as_json:
        show(f"Installed {count(len(added), 'skill')}.")


@commands.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """The skills, their pins, and what any of them lacks.

    \b
    Example:
      automaton skills list
    """
    from automaton.features.skills.admin import view_skills

    _show(*view_skills(open_core(home)), as_json=as_json)


@commands.command()
def remove(name: str, yes: IgnoredYesOption = False, home: HomeOption = None) -> None:
    """Delete a skill and its files. `automaton revert` brings it back.

    \b
    Example:
      automaton skills remove tea
    """
    from automaton.features.skills.admin import remove_skill

    remove_skill(open_core(home), name)
    show(f"Removed {name}.")


def _show(skills: list["SkillView"], problems: list[str], *, as_json: bool) -> None:
    for problem in problems:
        show_error(problem)
    if as_json:
        return show_json(skills)
    rows = [
        (
            skill.name,
            str(skill.commit or skill.sha256 or "")[:12] or skill.source,
            (f"[needs {', '.join(skill.missing)}] " if skill.missing else "")
            + excerpt(skill.description, 80),
        )
        for skill in skills
    ]
    show_table(("Name", "Pin or place", "Description"), rows, empty="No skills.")
