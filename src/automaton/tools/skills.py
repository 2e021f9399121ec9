"""Finding, reading, writing and installing skills."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints, ValidationError

from automaton.core.errors import AutomatonError
from automaton.core.fields import first_problem
from automaton.core.text import count, excerpt
from automaton.persona.folder import SelfFolder, is_hidden
from automaton.persona.skill_changes import delete_skill, write_skill
from automaton.persona.skill_format import MOST_NAME_CHARACTERS
from automaton.persona.skill_index import matching
from automaton.persona.skills import Skill, Skills
from automaton.policy.engine import Risk
from automaton.tools.authorship import changes_by, saved
from automaton.tools.skill_requests import fetch_skills, install_if_approved
from automaton.tools.tool import Context, Effect, Result, tool

_PAGE_CHARACTERS = 8000
_MOST_DESCRIBED = 20
_MOST_MATCHES = 10
Page = Annotated[int, Field(ge=1)]


@tool("skills", Risk.SAFE)
async def list_skills(
    context: Context, query: Annotated[str, Field(max_length=500)] = "", page: Page = 1
) -> Result:
    """Your skills, or those that best match the words of a query."""
    loaded = Skills(context.core)
    skills = loaded.all()
    found = matching(skills, query)[:_MOST_MATCHES] if query.strip() else []
    lines = ["No skill matches. These are all:"] if query.strip() and not found else []
    if found or len(skills) <= _MOST_DESCRIBED:
        lines += map(_described, found or skills)
    else:
        lines.append(f"{count(len(skills), 'skill')}. A query shows descriptions.")
        for mark in dict.fromkeys(skill.mark for skill in skills):
            lines.append(f"Names{mark}: " + ", ".join(s.name for s in skills if s.mark == mark))
    if not found:
        lines += (excerpt(problem, 300) for problem in loaded.problems[:5])
    text = _page("\n".join(lines), page)
    # A later page has lost its heading, and with it the mark.
    outside = page > 1 or loaded.problems
    return Result(text, Effect.OBSERVED if outside else Effect.NONE)


@tool("skills", Risk.SAFE)
async def use_skill(context: Context, name: str, page: Page = 1) -> Result:
    """Read a skill's instructions. Nothing is run."""
    skills = Skills(context.core)
    skill = skills.find(name)
    if skill.missing:
        raise AutomatonError(f"{skill.name}{skill.mark} needs {', '.join(skill.missing)}.")
    text = _page(skills.instructions(skill) or skill.header.description, page)
    bundled = _bundled(context, skill) if page == 1 else ""
    effect = Effect.OBSERVED if skill.path else Effect.NONE
    return Result(
        f"Skill {skill.name}{skill.mark}{bundled}\n\n{text}",
        effect,
        quoted=None if skill.path else "",
    )


@tool("self_mod", Risk.CAUTION)
async def create_skill(
    context: Context,
    name: Annotated[
        str, Field(max_length=MOST_NAME_CHARACTERS, pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$")
    ],
    description: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1024)
    ],
    instructions: Annotated[str, Field(min_length=1, max_length=20_000)],
) -> Result:
    """Write or replace a skill, named like-this."""
    return saved(write_skill(context.core, changes_by(context), name, description, instructions))


# Not dangerous, which would ask the owner a second time, about less than the content.
@tool("self_mod", Risk.CAUTION)
async def install_skill(
    context: Context,
    url: Annotated[str, Field(max_length=2000)] = "",
    name: str = "",
    source: Literal["git", "url", "folder", "self"] = "url",
    description: str = "",
    instructions: str = "",
) -> Result:
    """Install the skills at url: a git repository, SKILL.md, archive or workspace folder. name
    picks one of several. It waits for your owner's approval. Source self is create_skill."""
    if source == "self":
        try:
            own = create_skill.arguments(
                name=name, description=description, instructions=instructions
            )
        except ValidationError as error:
            raise AutomatonError(first_problem(error)) from None
        return await create_skill.function(context, **dict(own))
    bundle = await fetch_skills(context, url.strip(), as_git=source == "git")
    if name and len(bundle.skills) > 1:
        bundle = bundle.only(name)
    return install_if_approved(context, bundle)


@tool("self_mod", Risk.CAUTION)
async def remove_skill(context: Context, name: str, delete_files: bool = True) -> Result:
    """Delete a skill. Its files always go with it; revert_change brings them back."""
    return saved(delete_skill(context.core, changes_by(context), name))


def _described(skill: Skill) -> str:
    needs = f" [needs {excerpt(', '.join(skill.missing), 100)}]" if skill.missing else ""
    return f"{skill.name}{skill.mark}: {excerpt(skill.header.description, 240)}{needs}"


def _bundled(context: Context, skill: Skill) -> str:
    paths = SelfFolder(context.core).paths(skill.folder) if skill.folder else ()
    inside = (path.removeprefix(f"{skill.folder}/") for path in paths if path != skill.path)
    names = ", ".join(sorted(path for path in inside if not is_hidden(path)))
    return names and f"\nIts files, read-only, in ../self/{skill.folder}/: {excerpt(names, 600)}"


def _page(text: str, number: int) -> str:
    pages, start = [], 0
    while len(text) - start > _PAGE_CHARACTERS:
        middle, limit = start + _PAGE_CHARACTERS // 2, start + _PAGE_CHARACTERS
        end = text.rfind("\n", middle, limit) + 1 or text.rfind(" ", middle, limit) + 1 or limit
        pages.append(text[start:end])
        start = end
    pages.append(text[start:])
    if number > len(pages):
        raise AutomatonError(f"It has only {count(len(pages), 'page')}.")
    more = f"\n[page {number} of {len(pages)}; continue with page={number + 1}]"
    return pages[number - 1] + (more if number < len(pages) else "")


TOOLS = (list_skills, use_skill, create_skill, install_skill, remove_skill)
