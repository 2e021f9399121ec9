"""Reading and rewriting the soul."""

from contextlib import suppress
from typing import Annotated

from pydantic import Field
from pydantic_core import from_json

from automaton.core.clock import minute
from automaton.core.errors import AutomatonError
from automaton.core.text import printable
from automaton.persona.change_log import mark
from automaton.persona.soul import SOUL, SoulFile
from automaton.persona.soul_format import (
    PURPOSE,
    STRATEGY,
    WRITTEN,
    Section,
    items_of,
    section_named,
)
from automaton.policy.engine import Risk
from automaton.policy.screen import neutralize, screen
from automaton.tools.authorship import changes_by, saved
from automaton.tools.reflection import reflect
from automaton.tools.tool import Context, Result, tool

_DRIFTING_BELOW = 0.5


@tool("self_mod", Risk.CAUTION)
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
    _check(chosen, text)
    summary = f"Update the soul's {chosen.title}" + (f": {printable(reason)}" if reason else "")
    return saved(changes_by(context).write(summary, {SOUL: str(soul)}, keeps_old_text=True), remark)


@tool("self_mod", Risk.SAFE)
async def view_soul(context: Context) -> Result:
    """Your whole soul, and how near its purpose is to your genesis."""
    file = SoulFile(context.core)
    heading = f"Version {len(file.history()) + 1}{mark(file.tainted)}. {_verdict(file)}"
    broken = file.problem and f"{file.problem} This is the last sound version."
    return Result("\n".join(filter(None, (heading, broken, str(file.soul)))))


@tool("self_mod", Risk.SAFE)
async def view_soul_history(
    context: Context, limit: Annotated[int, Field(ge=1, le=100)] = 10
) -> Result:
    """The latest versions of your soul."""
    lines = [
        f"Version {version} (change {change.id}), {minute(change.at.timestamp())}, "
        f"{change.author}: {change.summary}{mark(change.tainted)}"
        for version, change in SoulFile(context.core).history()[-limit:]
    ]
    return Result("\n".join(lines) or "It is as it was at birth.")


@tool("self_mod", Risk.SAFE)
async def reflect_on_soul(context: Context) -> Result:
    """Score your drift from your genesis, and refresh what your soul says of your record."""
    file = SoulFile(context.core)
    refreshed = ", ".join(reflect(context, file)) or "nothing"
    return Result(f"{_verdict(file)} Refreshed: {refreshed}.")


def _verdict(file: SoulFile) -> str:
    advice = " Consider bringing your purpose back to it." * (file.alignment < _DRIFTING_BELOW)
    return f"Alignment with your genesis: {file.alignment:.2f} of 1.{advice}"


def _as_text(section: Section, content: str | list[str]) -> str:
    if section.most_items and isinstance(content, str):
        # Many models send a list as text.
        with suppress(ValueError):
            if isinstance(listed := from_json(content), list):
                content = list(map(str, listed))
    whole = content if isinstance(content, str) else "\n".join(content)
    text = printable("\n".join(whole.splitlines())).strip()
    return "\n".join(f"- {item}" for item in items_of(text)) if section.most_items else text


def _check(section: Section, text: str) -> None:
    """The soul goes into the standing instructions, where no warning could stand beside it."""
    if section is PURPOSE and not text:
        raise AutomatonError(f"{PURPOSE.title} cannot be empty.")
    if any(line.lstrip().startswith("#") for line in text.splitlines()):
        raise AutomatonError("A section holds no headings. Start no line with #.")
    if (categories := screen(text)) or neutralize(text) != text:
        found = ", ".join(categories) or "chat markers"
        raise AutomatonError(f"That reads like an injection ({found}). Say it in plain words.")


TOOLS = (update_soul, view_soul, view_soul_history, reflect_on_soul)
