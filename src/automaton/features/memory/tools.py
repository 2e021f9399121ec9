"""Gives the model its tools to remember and to recall."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from automaton.agent.policy import OpenTo, Risk
from automaton.agent.tool import Context, Effect, Result, Unlisted, tool
from automaton.core.clock import HOUR
from automaton.core.errors import AutomatonError
from automaton.core.terms import best_passage
from automaton.core.text import OUTSIDE_MARK, Origin
from automaton.features.memory import entry
from automaton.features.memory.component import MemoryComponent
from automaton.features.memory.entry import GOAL, Activity, EpisodeOutcome, Memory, MemoryKind
from automaton.features.memory.store import Memories

_MOST_RECALLED = 10
_LONGEST_FACT = 4000
_LONGEST_EPISODE = 500
_LONGEST_PROCEDURE = 6000


def _as_steps(given: object) -> object:
    """Accept a list, or a step a line. A step may be an object."""
    if isinstance(given, str):
        return [line for line in given.splitlines() if line.strip()]
    if not isinstance(given, list):
        return given
    return [json.dumps(s, ensure_ascii=False) if isinstance(s, dict) else s for s in given]


Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Note = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Remark = Annotated[str, Field(max_length=1000)]
Share = Annotated[float, Field(ge=0, le=1)]
Steps = Annotated[list[Note], Field(min_length=1, max_length=50), BeforeValidator(_as_steps)]


@tool("memory", Risk.SAFE, OpenTo.SUBTASKS, everyday=True)
async def remember_fact(
    context: Context,
    category: Label,
    key: Label,
    value: Annotated[str, Field(max_length=_LONGEST_FACT)],
    confidence: Annotated[Share, Unlisted] = 1,
    source: Annotated[Remark, Unlisted] = "",
) -> Result:
    """Keep a fact for later wakes. The same category and key replaces it."""
    _keep(context, entry.fact(category, key, value, confidence, source))
    return Result("Kept.", Effect.CHANGED)


@tool("memory", Risk.SAFE, OpenTo.SUBTASKS, everyday=True)
async def recall_facts(
    context: Context, query: str = "", category: Annotated[str, Unlisted] = ""
) -> Result:
    """Search all you remember by words; with no query, new facts."""
    memories = _memories(context)
    if category.strip():
        found = memories.search(f"{category} {query}", 10 * _MOST_RECALLED, [MemoryKind.SEMANTIC])
        wanted = entry.name_key(category)
        recalled = [m for m, _ in found if entry.name_key(m.details["category"]) == wanted]
    elif query.strip():
        # The message that is being answered matches best, and is no news.
        found = memories.search(query, 2 * _MOST_RECALLED)
        recalled = [
            m for m, _ in found if m.kind is not MemoryKind.EPISODIC or m.wake != context.wake
        ]
    else:
        return _listed(
            context, memories.latest(_MOST_RECALLED, [MemoryKind.SEMANTIC]), "No fact is kept."
        )
    memories.mark_used(recalled[:_MOST_RECALLED])
    return _listed(context, recalled[:_MOST_RECALLED], "No memory matches.", query)


@tool("memory", Risk.SAFE, OpenTo.SUBTASKS, cues="goal set|new|your|add")
async def set_goal(context: Context, content: Note, priority: Share = 0.8) -> Result:
    """Set a goal, which every briefing shows until you complete it. priority is 0 to 1."""
    return _keep_working(context, entry.note(GOAL, content, priority))


@tool("memory", Risk.SAFE, OpenTo.SUBTASKS)
async def complete_goal(context: Context, goal_id: Label, outcome: Remark = "") -> Result:
    """End a goal, and remember how it went."""
    goal = _memories(context).named(goal_id)
    if goal.details.get("type") != GOAL:
        raise AutomatonError(f"{goal_id} is not a goal. review_memory lists your goals.")
    summary = f"Completed the goal: {goal.text}" + (f" Outcome: {outcome}" if outcome else "")
    done = entry.episode(summary, Activity.STRATEGIC, EpisodeOutcome.SUCCESS, context.wake)
    with context.core.database.transaction():
        _memories(context).forget(goal, by=Origin.SELF)
        _keep(context, replace(done, tainted=goal.tainted))
    return Result("Completed.", Effect.CHANGED)


@tool("memory", Risk.SAFE, OpenTo.SUBTASKS)
async def keep_note(
    context: Context,
    content: Note,
    type: Literal["note", "plan", "task", "decision", "observation"] = "note",
    priority: Share = 0.5,
    expires_in_hours: Annotated[float, Field(gt=0, le=87_600)] = 24,
) -> Result:
    """Keep a note in every briefing until it expires, by default in a day. priority is 0 to 1."""
    expires_at = context.core.clock.now() + expires_in_hours * HOUR
    return _keep_working(context, entry.note(type, content, priority, expires_at))


@tool("memory", Risk.SAFE, OpenTo.SUBTASKS)
async def save_procedure(context: Context, name: Label, description: Note, steps: Steps) -> Result:
    """Keep a how-to as a list of steps. The same name replaces it; new steps restart its counts."""
    procedure = entry.procedure(name, description, steps)
    if len(procedure.content) > _LONGEST_PROCEDURE:
        raise AutomatonError(f"A procedure is at most {_LONGEST_PROCEDURE:,} characters. Split it.")
    earlier = _memories(context).by_key(MemoryKind.PROCEDURAL, entry.name_key(name))
    if earlier and earlier.details["steps"] == steps:
        procedure = replace(procedure, details=earlier.details)
    _keep(context, procedure)
    return Result("Saved. After each use, call rate_procedure.", Effect.CHANGED)


@tool("memory", Risk.SAFE, OpenTo.SUBTASKS)
async def recall_procedure(context: Context, name: str = "", query: str = "") -> Result:
    """A procedure by name, or the best for a query; with neither, the newest."""
    memories, words = _memories(context), f"{name} {query}".strip()
    if named := memories.by_key(MemoryKind.PROCEDURAL, entry.name_key(name)):
        found = [named]
    elif words:
        found = [memory for memory, _ in memories.search(words, 3, [MemoryKind.PROCEDURAL])]
    else:
        found = memories.latest(3, [MemoryKind.PROCEDURAL])
    return _listed(context, found, "No procedure matches.")


@tool("memory", Risk.SAFE, OpenTo.SUBTASKS)
async def rate_procedure(context: Context, name: Label, succeeded: bool) -> Result:
    """Count one use of a procedure as a success or a failure."""
    procedure = _memories(context).by_key(MemoryKind.PROCEDURAL, entry.name_key(name))
    if procedure is None:
        raise AutomatonError(f"There is no procedure {name!r}. recall_procedure searches them.")
    counter = "successes" if succeeded else "failures"
    details = procedure.details | {counter: procedure.details[counter] + 1}
    _memories(context).keep(replace(procedure, details=details))
    # No change for the brakes: a counter that only rises would pass for endless progress.
    return Result(f"It has worked {details['successes']}, failed {details['failures']}.")


@tool("memory", Risk.SAFE, OpenTo.SUBTASKS)
async def note_about_agent(
    context: Context,
    entity_address: Label,
    relationship_type: Label,
    entity_name: Remark = "",
    notes: Remark = "",
    trust_score: Share | None = None,
) -> Result:
    """Describe a contact, by address or host. trust_score (0 to 1) can lower your trust in it;
    only delivered orders and purchases raise that."""
    given = {"relationship_type": relationship_type, "name": entity_name, "notes": notes}
    description = {part: text for part, text in given.items() if text}
    contact = context.component(MemoryComponent).relationships.describe(
        entity_address, description, trust_score, tainted=context.tainted
    )
    return Result(f"Noted. Trust is {contact.weight:.2f}.", Effect.CHANGED)


@tool("memory", Risk.SAFE, OpenTo.SUBTASKS)
async def review_memory(context: Context) -> Result:
    """Your goals and notes, and the latest episodes."""
    memories = _memories(context)
    return _listed(
        context, [*memories.working(), *memories.latest(5, [MemoryKind.EPISODIC])], "Nothing yet."
    )


@tool("memory", Risk.SAFE, OpenTo.SUBTASKS)
async def forget(context: Context, id: Label, memory_type: Annotated[str, Unlisted] = "") -> Result:
    """Delete a memory by its id, such as mem-12. What your owner said stays."""
    memory = _memories(context).named(id)
    if memory_type.lower() in tuple(MemoryKind) and memory_type.lower() != memory.kind:
        raise AutomatonError(f"{id} is {memory.kind}, not {memory_type}. Check the id.")
    if memory.details.get("dealings"):
        raise AutomatonError("The record of real dealings stays. note_about_agent edits its notes.")
    _memories(context).forget(memory, by=Origin.SELF)
    return Result("Forgotten.", Effect.CHANGED)


def _memories(context: Context) -> Memories:
    return context.component(MemoryComponent).memories


def _keep(context: Context, memory: Memory) -> Memory:
    tainted = memory.tainted or context.tainted
    return _memories(context).keep(replace(memory, tainted=tainted, wake=context.wake))


def _keep_working(context: Context, note: Memory) -> Result:
    before = _memories(context).working()
    kept = _keep(context, note)
    pushed_out = {m.public_id for m in (*before, kept)}
    pushed_out -= {m.public_id for m in _memories(context).working()}
    full = "".join(f" Working memory is full, so {each} is archived." for each in pushed_out)
    return Result(f"Kept as {kept.public_id}.{full}", Effect.CHANGED)


def _listed(
    context: Context, memories: Sequence[Memory], otherwise: str, query: str = ""
) -> Result:
    zone = context.core.zone
    lines = [
        memory.line(zone, _LONGEST_EPISODE, best_passage(memory.content, query, _LONGEST_EPISODE))
        if memory.kind is MemoryKind.EPISODIC
        else memory.line(zone, _LONGEST_PROCEDURE)
        for memory in memories
    ]
    tainted = "\n".join(line for line, m in zip(lines, memories, strict=True) if m.tainted)
    if any(memory.tainted for memory in memories[1:]):
        # A long result is clipped in the middle, which could part a text from its mark.
        lines.insert(0, f"[some of this was {OUTSIDE_MARK}]")
    return Result("\n".join(lines) or otherwise, quoted=tainted)


TOOLS = (
    remember_fact,
    recall_facts,
    set_goal,
    complete_goal,
    keep_note,
    save_procedure,
    recall_procedure,
    rate_procedure,
    note_about_agent,
    review_memory,
    forget,
)
