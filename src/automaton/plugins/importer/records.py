"""Brings over the original's memories and turns, and lists its children."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import islice
from typing import Any

from automaton.agent.journal import Call, Journal, Turn, Wake
from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.errors import InputError
from automaton.core.fields import parse_address
from automaton.core.inbox import Message, Reason
from automaton.core.text import Origin, count, json_object, storable
from automaton.core.usd import Usd
from automaton.features.children.public import FamilyRegistry
from automaton.features.memory.public import Memories, Memory, MemoryKind, Relationships, entry
from automaton.plugins.importer.original import ImportReport, Row, Tables, moment

_BATCH = 2000

_ENDING = "were moved to this runtime"
_UNRECORDED = "unrecorded"


def bring_memories(core: Core, tables: Tables, report: ImportReport) -> None:
    """Store all as the agent's own, even those about its creator, and as made of outside text."""
    memories, converted = Memories(core), _converted(tables)
    while batch := list(islice(converted, _BATCH)):
        memories.keep_all(batch)
        report.brought["memory"] += len(batch)
    for row in tables.rows("relationship_memory"):
        Relationships(core).describe(
            row["entity_address"], _description(row), _share(row, "trust_score"), tainted=True
        )
        report.brought["memory"] += 1


def _converted(tables: Tables) -> Iterator[Memory]:
    makers: dict[str, Callable[[Row], Memory]] = {
        "working_memory": _note,
        "goals": _goal,
        "episodic_memory": _episode,
        "semantic_memory": _fact,
        "knowledge_store": _knowledge,
        "procedural_memory": _procedure,
    }
    keys: set[tuple[MemoryKind, str]] = set()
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
    return entry.note(row["content_type"], row["content"], priority, expires_at)


def _goal(row: Row) -> Memory:
    text = " ".join(filter(None, (f"{row['title']}:", row["description"], row.get("strategy"))))
    if row["status"] == "active":
        return entry.note(entry.GOAL, text, priority=0.8)
    return Memory(MemoryKind.EPISODIC, f"A {row['status']} goal. {text}")


def _episode(row: Row) -> Memory:
    return Memory(
        MemoryKind.EPISODIC,
        "\n".join(filter(None, (row["summary"], row.get("detail")))),
        weight=_share(row, "importance"),
        session=f"original:{row.get('session_id')}",
        details={"class": row.get("classification"), "outcome": row.get("outcome")},
    )


def _fact(row: Row) -> Memory:
    confidence, source = _share(row, "confidence"), row.get("source") or ""
    return entry.fact(row["category"], row["key"], row["value"], confidence, source)


def _knowledge(row: Row) -> Memory:
    return _fact(row | {"value": row["content"]})


def _procedure(row: Row) -> Memory:
    steps: object = row["steps"]
    with suppress(ValueError):
        steps = json.loads(row["steps"])
    texts = [_step(step) for step in (steps if isinstance(steps, list) else [steps])]
    memory = entry.procedure(row["name"], row["description"], texts)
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
    """Describe a contact, with its rating in words, since here only dealings raise trust."""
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


def bring_turns(core: Core, tables: Tables, report: ImportReport) -> None:
    """Store the turns in wakes, each of which begins at a turn with an input."""
    journal, wake = Journal(core.database, core.clock), None
    with core.database.transaction():
        for row in tables.rows("turns"):
            at = moment(row, "timestamp", "created_at") or 0
            if wake is None or row.get("input"):
                if wake:
                    journal.end_wake(wake, _ENDING)
                wake = journal.begin_wake()
                _keep_input(core, wake, row.get("input"), at)
            turn = _turn(wake, row, at)
            journal.add_turn(wake, turn)
            for call in turn.calls:
                journal.save_call(call)
            wake.turns.clear()
            report.brought["turn"] += 1
        if wake:
            journal.end_wake(wake, _ENDING)


def _keep_input(core: Core, wake: Wake, text: str | None, at: float) -> None:
    """Store it as read, and never as the owner's, since the original did not prove its writer."""
    if text:
        number = core.inbox.post(Reason.NEWS, text, due_at=at)
        core.inbox.claim([Message(number, at, Reason.NEWS, Origin.SELF, text, 0, None)], wake.id)


def _turn(wake: Wake, row: Row, at: float) -> Turn:
    usage = json_object(row.get("token_usage") or "")
    calls: Any = []
    with suppress(ValueError):
        calls = json.loads(row.get("tool_calls") or "")
    return Turn(
        wake=wake.id,
        at=utc(at),
        cause="imported",
        model=_UNRECORDED,
        tier=_UNRECORDED,
        input_tokens=usage.get("promptTokens") or 0,
        cached_tokens=0,
        output_tokens=usage.get("completionTokens") or 0,
        cost=Usd.nearest(Decimal(str(row.get("cost_cents") or 0)) / 100),
        text=row.get("thinking") or "",
        calls=[_call(call) for call in calls or [] if isinstance(call, dict)],
    )


def _call(call: Row) -> Call:
    result = f"Error: {call['error']}" if call.get("error") else call.get("result") or ""
    return Call(
        call_id=storable(str(call.get("id"))),
        name=storable(str(call.get("name"))),
        arguments=storable(json.dumps(call.get("arguments") or {}, ensure_ascii=False)),
        started=True,
        result=storable(str(result)),
    )


def bring_children(core: Core, tables: Tables, report: ImportReport) -> None:
    workers = 0
    for row in tables.rows("children"):
        address = row.get("address") or ""
        if address.startswith("local://"):
            workers += 1
            continue
        # A child on Solana has another kind of address.
        with suppress(InputError):
            address = parse_address(address)
        FamilyRegistry(core).adopt(
            name=row["name"],
            address=address or None,
            genesis=row.get("genesis_prompt") or "",
            status=row.get("status") or "unknown",
            born_at=moment(row, "created_at") or core.clock.now(),
        )
        report.brought["child"] += 1
    if workers:
        report.leave(count(workers, "worker"), "each lived only inside the original's process")
    if report.brought["child"]:
        report.notes.append(
            "Its children still run the original, on their own machines and with their own keys. "
            "`automaton children` lists them, but no pause, stop or withdrawal reaches them."
        )
