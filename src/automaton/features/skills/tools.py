"""Lets the agent find, read, write and install skills."""

import shutil
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, ValidationError

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.approvals import ApprovalNeededError, ApprovalState
from automaton.core.errors import AutomatonError
from automaton.core.fields import first_problem
from automaton.core.text import count, excerpt
from automaton.features.persona.public import Author, changes_by, is_hidden, saved
from automaton.features.skills.bundle import Bundle
from automaton.features.skills.format import MOST_NAME_CHARACTERS
from automaton.features.skills.index import search
from automaton.features.skills.library import Skill, Skills
from automaton.features.skills.sources import fetch_for_agent
from automaton.sandbox.files import Folder

_COPY_NAME_LENGTH = 16
_PAGE_CHARACTERS = 8000
_MOST_DESCRIBED = 20
_MOST_MATCHES = 10
PageNumber = Annotated[int, Field(ge=1)]


@tool("skills", Risk.SAFE, OpenTo.SUBTASKS)
async def list_skills(
    context: Context, query: Annotated[str, Field(max_length=500)] = "", page: PageNumber = 1
) -> Result:
    """Your skills, or those that best match the words of a query."""
    loaded = Skills(context.core)
    skills = loaded.all()
    found = search(skills, query)[:_MOST_MATCHES] if query.strip() else []
    lines = ["No skill matches. These are all:"] if query.strip() and not found else []
    if found or len(skills) <= _MOST_DESCRIBED:
        lines += map(_described, found or skills)
    else:
        lines.append(f"{count(len(skills), 'skill')}. A query shows descriptions.")
        for mark in dict.fromkeys(skill.mark for skill in skills):
            names = (skill.name + _needs(skill) for skill in skills if skill.mark == mark)
            lines.append(f"Names{mark}: " + ", ".join(names))
    if not found:
        lines += (excerpt(problem, 300) for problem in loaded.problems[:5])
    text = _page("\n".join(lines), page)
    # A later page has lost its heading, and with it the mark.
    outside = page > 1 or loaded.problems
    return Result(text, Effect.OBSERVED if outside else Effect.NONE)


@tool("skills", Risk.SAFE, OpenTo.SUBTASKS)
async def use_skill(context: Context, name: str, page: PageNumber = 1) -> Result:
    """Read a skill's instructions. Nothing is run."""
    skills = Skills(context.core)
    skill = skills.find(name)
    if skill.missing:
        raise AutomatonError(f"{skill.name}{skill.mark} needs {', '.join(skill.missing)}.")
    text = _page(skills.instructions(skill) or skill.header.description, page)
    bundled = _file_list(skills, skill) if page == 1 else ""
    effect = Effect.OBSERVED if skill.path else Effect.NONE
    return Result(
        f"Skill {skill.name}{skill.mark}{bundled}\n\n{text}",
        effect,
        quoted=None if skill.path else "",
    )


@tool(
    "self_mod",
    Risk.CAUTION,
    OpenTo.SUBTASKS,
    changes_self=True,
    cues="skill write|create|make|save|turn",
)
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
    return saved(Skills(context.core).write(changes_by(context), name, description, instructions))


# Not dangerous, which would ask the owner a second time, about less than the content.
@tool("self_mod", Risk.CAUTION, OpenTo.SUBTASKS, changes_self=True, cues="skill install|add")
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
    bundle = await fetch_for_agent(context, url.strip(), as_git=source == "git")
    if name and len(bundle.skills) > 1:
        bundle = bundle.only(name)
    return _install_if_approved(context, bundle)


@tool("self_mod", Risk.CAUTION, OpenTo.SUBTASKS, changes_self=True)
async def remove_skill(context: Context, name: str, delete_files: bool = True) -> Result:
    """Delete a skill. Its files always go with it; revert_change brings them back."""
    return saved(Skills(context.core).remove(changes_by(context), name))


def _install_if_approved(context: Context, bundle: Bundle) -> Result:
    """Install what the owner approved, or else ask them.

    An approved call fetches anew, so content that has changed meanwhile is asked about again.
    """
    skills, names = Skills(context.core), ", ".join(bundle.skills)
    skills.require_room(bundle.skills)
    replaced = ", ".join(skill.name for skill in skills.all() if skill.name in bundle.skills)
    terms = {"source": bundle.source, "sha256": bundle.sha256, "replaces": replaced}
    if context.approval is None or context.approval.terms != terms:
        # What the agent chose comes last, where it cannot push the rest out of sight.
        raise ApprovalNeededError(
            f"Install {count(len(bundle.skills), 'skill')} with SHA-256 {bundle.sha256}; read "
            f"the files in {_copy_for_review(context, bundle)}. "
            + (f"It replaces {excerpt(replaced, 80)}. " if replaced else "")
            + f"Names: {excerpt(names, 120)}. From {bundle.source}",
            "a third party's skill tells the agent what to do",
            terms,
        )
    change = skills.install(Author.AGENT, bundle)
    remark = f"Installed: {excerpt(names, 1000)}. {excerpt(' '.join(bundle.problems), 1000)}"
    return saved(change, remark)


def _copy_for_review(context: Context, bundle: Bundle) -> Path:
    """Save the files for the owner to read, since a server could show them different ones."""
    copies = context.core.home.private / "skill-requests"
    copies.mkdir(exist_ok=True)
    waiting = context.approvals.live(ApprovalState.PENDING, ApprovalState.APPROVED)
    needed = {request.terms.get("sha256", "")[:_COPY_NAME_LENGTH] for request in waiting}
    for copy in copies.iterdir():
        if copy.name not in needed:
            shutil.rmtree(copy, ignore_errors=True)
    place = copies / bundle.sha256[:_COPY_NAME_LENGTH]
    for name, files in bundle.skills.items():
        for path, file in files.items():
            Folder(copies).write(f"{place.name}/{name}/{path}", file.content)
    return place


def _described(skill: Skill) -> str:
    return f"{skill.name}{skill.mark}: {excerpt(skill.header.description, 240)}{_needs(skill)}"


def _needs(skill: Skill) -> str:
    return f" [needs {excerpt(', '.join(skill.missing), 200)}]" if skill.missing else ""


def _file_list(skills: Skills, skill: Skill) -> str:
    paths = skills.paths(skill)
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
