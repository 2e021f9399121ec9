"""The five kinds of memory, with the knowledge store and the planner's goals."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from automaton.core.base import Core
from automaton.importer.manifest import Manifest
from automaton.importer.tables import Row, Tables, moment
from automaton.memory import kinds
from automaton.memory.entry import Kind, Memory
from automaton.memory.relationships import Relationships
from automaton.memory.store import Memories

_BATCH = 2000


def bring_memories(core: Core, tables: Tables, manifest: Manifest) -> None:
    """All are the agent's own, even those about its creator, and may rest on outside text."""
    memories, converted = Memories(core), _converted(tables)
    while batch := list(islice(converted, _BATCH)):
        memories.keep_all(batch)
        manifest.brought["memory"] += len(batch)
    for row in tables.rows("relationship_memory"):
        Relationships(core).describe(
            row["entity_address"], _description(row), _share(row, "trust_score"), tainted=True
        )
        manifest.brought["memory"] += 1


def _converted(tables: Tables) -> Iterator[Memory]:
    makers: dict[str, Callable[[Row], Memory]] = {
        "working_memory": _note,
        "goals": _goal,
        "episodic_memory": _episode,
        "semantic_memory": _fact,
        "knowledge_store": _knowledge,
        "procedural_memory": _procedure,
    }
    keys: set[tuple[Kind, str]] = set()
    for table, make in makers.items():
        for row in tables.rows(table):
            memory = replace(make(row), tainted=True, at=moment(row, "updated_at", "created_at"))
            # Keys that differ only in case are one key here, and neither text may be lost.
            if memory.key and (memory.kind, memory.key) in keys:
                memory = replace(memory, key=None)
            elif memory.key:
                keys.add((memory.kind, memory.key))
            yield memory


def _note(row: Row) -> Memory:
    priority, expires_at = _share(row, "priority"), moment(row, "expires_at")
    return kinds.note(row["content_type"], row["content"], priority, expires_at)


def _goal(row: Row) -> Memory:
    text = " ".join(filter(None, (f"{row['title']}:", row["description"], row.get("strategy"))))
    if row["status"] == "active":
        return kinds.note(kinds.GOAL, text, priority=0.8)
    return Memory(Kind.EPISODIC, f"A {row['status']} goal. {text}")


def _episode(row: Row) -> Memory:
    return Memory(
        Kind.EPISODIC,
        "\n".join(filter(None, (row["summary"], row.get("detail")))),
        weight=_share(row, "importance"),
        session=f"original:{row.get('session_id')}",
        details={"class": row.get("classification"), "outcome": row.get("outcome")},
    )


def _fact(row: Row) -> Memory:
    confidence, source = _share(row, "confidence"), row.get("source") or ""
    return kinds.fact(row["category"], row["key"], row["value"], confidence, source)


def _knowledge(row: Row) -> Memory:
    return _fact(row | {"value": row["content"]})


def _procedure(row: Row) -> Memory:
    steps: object = row["steps"]
    with suppress(ValueError):
        steps = json.loads(row["steps"])
    texts = [_step(step) for step in (steps if isinstance(steps, list) else [steps])]
    memory = kinds.procedure(row["name"], row["description"], texts)
    record = {"successes": row.get("success_count") or 0, "failures": row.get("failure_count") or 0}
    return replace(memory, details=memory.details | record)


def _step(step: object) -> str:
    if not isinstance(step, dict):
        return str(step)
    labels = {
        "tool": "tool",
        "argsTemplate": "arguments",
        "expectedOutcome": "expect",
        "onFailure": "on failure",
    }
    more = "; ".join(f"{label}: {step[key]}" for key, label in labels.items() if step.get(key))
    return f"{step.get('description') or ''} {f'({more})' if more else ''}".strip()


def _description(row: Row) -> dict[str, str]:
    """Here only dealings raise trust, so a higher rating is kept in words."""
    dealings = row.get("interaction_count") or 0
    described = {
        "name": row.get("entity_name"),
        "relationship_type": row.get("relationship_type"),
        "notes": row.get("notes"),
        "before": f"rated {_share(row, 'trust_score'):g} in {dealings} dealings before the move",
    }
    return {key: text for key, text in described.items() if text}


def _share(row: Row, column: str) -> float:
    value = row.get(column)
    return min(max(float(value), 0), 1) if isinstance(value, int | float) else 0.5
