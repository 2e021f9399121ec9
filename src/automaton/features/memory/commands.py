"""Declares `memory`, and the dashboard's button that forgets one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from automaton.commands.declare import Group, Shown, command
from automaton.commands.output import table
from automaton.core.base import Core
from automaton.core.clock import utc
from automaton.core.errors import InputError
from automaton.core.json_lines import read_json_lines, read_lines
from automaton.core.settings import MOST_MESSAGE_CHARACTERS
from automaton.core.text import OUTSIDE_MARK, Origin, count, excerpt, storable
from automaton.features.memory.entry import Memory, MemoryKind, fact
from automaton.features.memory.importing import ImportedMemories, import_episodes
from automaton.features.memory.store import EVERY_KIND, Memories

_WEIGHT_NAMES = {
    MemoryKind.WORKING: "priority",
    MemoryKind.EPISODIC: "importance",
    MemoryKind.SEMANTIC: "confidence",
    MemoryKind.RELATIONSHIP: "trust",
}
KindOption = Annotated[
    MemoryKind | None, typer.Option(case_sensitive=False, help="Only this kind.")
]
MemoryJson = dict[str, object]

memory_group = Group("memory", "See and change what the agent remembers.")


@command("memory list")
def list_memories(
    core: Core,
    kind: KindOption = None,
    archived: Annotated[
        bool, typer.Option("--archived", help="What has fallen out of the limits.")
    ] = False,
    limit: Annotated[
        int, typer.Option("--limit", "-n", min=1, max=10**6, metavar="K", help="How many to show.")
    ] = 50,
) -> Shown[list[MemoryJson]]:
    """The newest memories.

    \b
    Example:
      automaton memory list --kind semantic
    """
    latest = Memories(core).latest(limit, [kind] if kind else EVERY_KIND, archived=archived)
    return Shown([*map(_as_json, latest)], _as_table(core, latest, empty="Nothing yet."))


@command("memory search", dashed=True, short_help_option=False)
def search(
    core: Core,
    query: Annotated[str | None, typer.Argument(help="Plain words, in any script.")] = None,
    queries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A query a line; - is standard input.")
    ] = None,
    kind: KindOption = None,
    limit: Annotated[
        int, typer.Option(min=1, max=10**6, metavar="K", help="How many for each query.")
    ] = 10,
) -> Shown[list[MemoryJson] | list[list[MemoryJson]]]:
    """The best matches, from the archive too. Costs nothing.

    \b
    Example:
      automaton memory search "when do we bill?" --limit 5
    """
    if (query is None) == (queries is None):
        raise InputError("Give either a query or --queries FILE.")
    memories, rankings, sections = Memories(core), [], []
    for asked in read_lines(_source(queries)) if queries else [storable(query or "")]:
        matches = memories.search(asked, limit, [kind] if kind else EVERY_KIND, parts=True)
        rankings.append([_as_json(m) | {"score": round(score, 4)} for m, score in matches])
        found = _as_table(core, [match.memory for match in matches], empty="Nothing matches.")
        sections.append(f"# {asked}\n{found}" if queries else found)
    return Shown(rankings if queries else rankings[0], "\n".join(sections))


@command("memory import")
def import_memories(
    core: Core,
    file: Annotated[
        Path, typer.Argument(help="JSON Lines with id, text, session?, time?; - is standard input.")
    ],
) -> Shown[ImportedMemories]:
    """Add episodes, such as an earlier conversation. A known id is replaced.

    \b
    Example:
      automaton memory import chat.jsonl
    """
    done = import_episodes(core, read_json_lines(_source(file)))
    text = (
        f"Added {count(done.added, 'episode')}; {done.replaced:,} replaced, "
        f"{done.unchanged:,} already there."
    )
    if done.times_kept_as_text:
        text += (
            f"\nKept {count(done.times_kept_as_text, 'time')} as text, being unclear. "
            "To date them, write them like 2024-02-01T15:30Z and import again."
        )
    return Shown(done, text)


@command("memory add")
def add(
    core: Core,
    text: Annotated[str, typer.Argument(help="What it should know.")],
    key: Annotated[str, typer.Option(help="Replaces the fact with this category and key.")] = "",
    category: Annotated[str, typer.Option(help="Groups keys.")] = "owner",
) -> Shown[MemoryJson]:
    """Add a fact that the agent can neither change nor forget.

    \b
    Example:
      automaton memory add "Invoices go out on Fridays." --key invoices
    """
    if not text.strip():
        raise InputError("The text is empty.")
    if len(text) > MOST_MESSAGE_CHARACTERS:
        raise InputError(f"A memory is at most {MOST_MESSAGE_CHARACTERS:,} characters. Split it.")
    category, key, text = (storable(part).strip() for part in (category, key, text))
    added = replace(fact(category, key, text, source=Origin.OWNER), origin=Origin.OWNER)
    with core.database.transaction():
        kept = Memories(core).keep(added)
        core.audit.record("owner", f"added memory {kept.public_id}")
    return Shown(_as_json(kept), f"Kept as {kept.public_id}.")


@command("memory forget")
def forget(
    core: Core,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="As list and search show.")],
) -> Shown[list[MemoryJson]]:
    """Delete memories, whoever stored them.

    \b
    Example:
      automaton memory forget mem-12
    """
    memories = Memories(core)
    with core.database.transaction():
        named = [memories.named(storable(public_id)) for public_id in dict.fromkeys(ids)]
        for memory in named:
            _forget(core, memories, memory)
    lines = [f"Forgot {memory.public_id}: {excerpt(memory.content, 70)}" for memory in named]
    if copies := {copy.id: copy for memory in named for copy in memories.copies_of(memory)}:
        lines.append("It can still recall much the same from these, unless you forget them too:")
        lines.append(_as_table(core, [*copies.values()], empty=""))
    return Shown([*map(_as_json, named)], "\n".join(lines))


@command("forget", button=["id"], on_command_line=False)
def forget_one(core: Core, id: str) -> Shown[None]:
    """Forget one memory by its `own_id`, since an imported episode may bear another's public id."""
    memories = Memories(core)
    with core.database.transaction():
        _forget(core, memories, forgotten := memories.by_own_id(storable(id)))
    copies = ",".join(str(copy.id) for copy in memories.copies_of(forgotten))
    return Shown(None, "Forgotten.", next_page=f"/copies?ids={copies}" if copies else None)


def _forget(core: Core, memories: Memories, memory: Memory) -> None:
    memories.forget(memory, by=Origin.OWNER)
    core.audit.record("owner", f"forgot memory {memory.public_id}")


def _source(file: Path) -> Path | None:
    return None if file == Path("-") else file


def _as_json(memory: Memory) -> MemoryJson:
    weight = _WEIGHT_NAMES.get(memory.kind)
    return {
        "id": memory.public_id,
        "text": memory.content,
        "kind": memory.kind,
        "origin": memory.origin,
        "tainted": memory.tainted,
        "archived": memory.archived,
        "time": (memory.time_text or None) if memory.at is None else utc(memory.at),
        **({"expires_at": utc(memory.expires_at)} if memory.expires_at else {}),
        **({weight: round(memory.weight, 4)} if weight else {}),
        **memory.details,
    }


def _as_table(core: Core, memories: Sequence[Memory], *, empty: str) -> str:
    rows = [(m.public_id, m.kind, m.origin, m.day_in(core.zone), _summary(m)) for m in memories]
    return table(("Id", "Kind", "From", "When", "What"), rows, empty=empty)


def _summary(memory: Memory) -> str:
    remarks = (
        f"(trust {memory.weight:.2f})" * (memory.kind is MemoryKind.RELATIONSHIP),
        "(archived)" * memory.archived,
        f"({OUTSIDE_MARK})" * memory.tainted,
    )
    return " ".join([excerpt(memory.content, 120), *remarks])
