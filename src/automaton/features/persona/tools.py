"""Lets the agent rewrite its soul and work log, undo a change, and propose what it may not do."""

import posixpath
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints
from pydantic_core import from_json

from automaton.agent.file_tools import page_of
from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.errors import AutomatonError
from automaton.core.features import installed
from automaton.core.settings import MOST_GENESIS_CHARACTERS
from automaton.core.text import mark, printable
from automaton.features.persona import schedules
from automaton.features.persona.change_log import ChangeLog
from automaton.features.persona.changes import changes_by, saved
from automaton.features.persona.proposals import ProposalKind, Proposals
from automaton.features.persona.reflection import reflect
from automaton.features.persona.schedules import sync_schedules
from automaton.features.persona.soul import (
    PURPOSE,
    SOUL,
    STRATEGY,
    WORKLOG,
    WRITTEN,
    SoulFile,
    SoulSection,
    items_of,
    section_named,
)
from automaton.sandbox.files import Folder
from automaton.screen import neutralize, screen

_MOST_WORKLOG_CHARACTERS = 8000
_MOST_LISTED_CHANGES = 20
_DRIFTING_BELOW = 0.5
_PACKAGE = Path(__file__).resolve().parents[2]
_SOURCE_SUFFIXES = (".py", ".md", ".vy", ".html", ".css", ".js")
Rationale = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]


@tool("self_mod", Risk.CAUTION, OpenTo.SUBTASKS, changes_self=True)
async def update_worklog(
    context: Context, content: Annotated[str, Field(max_length=_MOST_WORKLOG_CHARACTERS)]
) -> Result:
    """Replace your work log. Every wake shows you its start."""
    text = f"{content.strip()}\n" if content.strip() else None
    return saved(changes_by(context).write("Update the work log", {WORKLOG: text}))


@tool("self_mod", Risk.SAFE, OpenTo.SUBTASKS)
async def list_changes(context: Context) -> Result:
    """The latest changes to your soul, tools, skills, schedules and work log."""
    lines = [
        f"{change.id}. {context.core.zone.minute(change.at)}, {change.author}: "
        f"{change.summary}{mark(change.tainted)}"
        for change in ChangeLog(context.core).latest(_MOST_LISTED_CHANGES)
    ]
    return Result("\n".join(lines) or "No changes.")


@tool("self_mod", Risk.CAUTION, OpenTo.SUBTASKS, changes_self=True)
async def revert_change(context: Context, change: int | None = None) -> Result:
    """Undo a change of yours from list_changes; by default the last."""
    changes = changes_by(context)
    made = changes.revert(changes.log.next_to_undo().id if change is None else change)
    sync_schedules(context)
    return Result(f"Done. {made.summary}{mark(made.tainted)}", Effect.CHANGED)


@tool(
    "self_mod",
    Risk.CAUTION,
    OpenTo.SUBTASKS,
    changes_self=True,
    cues="soul|personality|your_values|your_strategy update|change|add|rewrite",
)
async def update_soul(
    context: Context,
    section: str,
    content: str | list[str],
    reason: Annotated[str, Field(max_length=500)] = "",
) -> Result:
    """Replace a section of your soul, which every later wake reads and pays for: corePurpose,
    personality or strategy (text); values, behavioralGuidelines or boundaries (an item a line)."""
    chosen = section_named(section[:100])
    if chosen is None or chosen not in WRITTEN:
        raise AutomatonError(f"You can write only: {', '.join(each.title for each in WRITTEN)}.")
    text, remark = _as_text(chosen, content), ""
    if chosen is STRATEGY and len(text) > (most := STRATEGY.most_characters or 0):
        text, remark = text[:most].rstrip(), f"It was cut to {most:,} characters."
    soul = SoulFile(context.core).editable().with_text(chosen, text)
    _check_soul_text(chosen, text)
    summary = f"Update the soul's {chosen.title}" + (f": {printable(reason)}" if reason else "")
    return saved(changes_by(context).write(summary, {SOUL: str(soul)}, keeps_old_text=True), remark)


@tool("self_mod", Risk.SAFE, OpenTo.SUBTASKS)
async def view_soul(context: Context) -> Result:
    """Your whole soul, and how near its purpose is to your genesis."""
    file = SoulFile(context.core)
    heading = f"Version {len(file.history()) + 1}{mark(file.tainted)}. {_alignment_line(file)}"
    broken = file.problem and f"{file.problem} This is the last sound version."
    return Result("\n".join(filter(None, (heading, broken, str(file.soul)))))


@tool("self_mod", Risk.SAFE, OpenTo.SUBTASKS)
async def view_soul_history(
    context: Context, limit: Annotated[int, Field(ge=1, le=100)] = 10
) -> Result:
    """The latest versions of your soul."""
    lines = [
        f"Version {version} (change {change.id}), {context.core.zone.minute(change.at)}, "
        f"{change.author}: {change.summary}{mark(change.tainted)}"
        for version, change in SoulFile(context.core).history()[-limit:]
    ]
    return Result("\n".join(lines) or "It is as it was at birth.")


@tool("self_mod", Risk.SAFE, OpenTo.SUBTASKS)
async def reflect_on_soul(context: Context) -> Result:
    """Score your drift from your genesis, and refresh what your soul says of your record."""
    file = SoulFile(context.core)
    refreshed = ", ".join(reflect(context, file)) or "nothing"
    return Result(f"{_alignment_line(file)} Refreshed: {refreshed}.")


def _alignment_line(file: SoulFile) -> str:
    advice = " Consider bringing your purpose back to it." * (file.alignment < _DRIFTING_BELOW)
    return f"Alignment with your genesis: {file.alignment:.2f} of 1.{advice}"


def _as_text(section: SoulSection, content: str | list[str]) -> str:
    if section.most_items and isinstance(content, str):
        # Many models send a list as text.
        with suppress(ValueError):
            if isinstance(listed := from_json(content), list):
                content = list(map(str, listed))
    whole = content if isinstance(content, str) else "\n".join(content)
    text = printable("\n".join(whole.splitlines())).strip()
    return "\n".join(f"- {item}" for item in items_of(text)) if section.most_items else text


def _check_soul_text(section: SoulSection, text: str) -> None:
    """Refuse what could steer the agent, since the soul joins its instructions with no warning."""
    if section is PURPOSE and not text:
        raise AutomatonError(f"{PURPOSE.title} cannot be empty.")
    if any(line.lstrip().startswith("#") for line in text.splitlines()):
        raise AutomatonError("A section holds no headings. Start no line with #.")
    if (categories := screen(text)) or neutralize(text) != text:
        found = ", ".join(categories) or "chat markers"
        raise AutomatonError(f"That reads like an injection ({found}). Say it in plain words.")


@tool("self_mod", Risk.SAFE, OpenTo.SUBTASKS)
async def read_runtime_source(
    context: Context, path: str = "", from_line: Annotated[int, Field(ge=1)] = 1
) -> Result:
    """Read a file of the program that runs you, or list a folder of it."""
    hidden = [
        _PACKAGE.parent.joinpath(*feature.package.split("."), folder)
        for feature in installed()
        for folder in feature.hidden_source
    ]
    sources = sorted(
        file.relative_to(_PACKAGE).as_posix()
        for file in _PACKAGE.rglob("*")
        if file.suffix in _SOURCE_SUFFIXES and not any(map(file.is_relative_to, hidden))
    )
    wanted = posixpath.normpath(path)
    if wanted in sources:
        text = Folder(_PACKAGE).read(wanted).decode()
    elif inside := [each for each in sources if wanted == "." or each.startswith(f"{wanted}/")]:
        text = "\n".join(inside)
    else:
        raise AutomatonError(f'The runtime has no {path[:200]!r}. The path "." lists its files.')
    return Result(page_of(text, from_line), Effect.OBSERVED, quoted="")


@tool("self_mod", Risk.CAUTION, OpenTo.SUBTASKS, changes_self=True)
async def propose_patch(
    context: Context, description: Rationale, diff: Annotated[str, Field(max_length=100_000)]
) -> Result:
    """Send your owner a unified diff of the runtime's source. Only they can apply it."""
    if not re.search(r"^--- .+\n\+\+\+ .+\n@@ ", diff, re.MULTILINE):
        raise AutomatonError("That is not a unified diff, with ---, +++ and @@ lines.")
    return _propose(context, ProposalKind.PATCH, description, diff.removesuffix("\n") + "\n")


@tool("self_mod", Risk.CAUTION, OpenTo.SUBTASKS, changes_self=True)
async def update_genesis_prompt(
    context: Context,
    new_prompt: Annotated[
        str,
        StringConstraints(strip_whitespace=True, min_length=1, max_length=MOST_GENESIS_CHARACTERS),
    ],
    reason: Rationale,
) -> Result:
    """Propose a new genesis. Only your owner can apply it."""
    return _propose(context, ProposalKind.GENESIS, reason, new_prompt)


def _propose(context: Context, kind: ProposalKind, reason: str, text: str) -> Result:
    proposal = Proposals(context.core).add(kind, reason, text, tainted=context.tainted)
    return Result(f"Sent as proposal {proposal.id}. Nothing changes unless your owner applies it.")


TOOLS = (
    *schedules.TOOLS,
    update_worklog,
    list_changes,
    revert_change,
    update_soul,
    view_soul,
    view_soul_history,
    reflect_on_soul,
    read_runtime_source,
    propose_patch,
    update_genesis_prompt,
)
