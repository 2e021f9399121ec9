"""`memory`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from automaton.commands.output import HomeOption, JsonOption, open_core, show, show_json, show_table
from automaton.core.errors import InputError
from automaton.core.json_lines import read_json_lines, read_lines
from automaton.core.text import OUTSIDE_MARK, count, excerpt, storable
from automaton.features.memory import admin
from automaton.features.memory.entry import Memory, MemoryKind
from automaton.features.memory.store import EVERY_KIND, Match, Memories

app = typer.Typer()
commands = typer.Typer(help="See and change what the agent remembers.", no_args_is_help=True)
app.add_typer(commands, name="memory")
KindOption = Annotated[
    MemoryKind | None, typer.Option(case_sensitive=False, help="Only this kind.")
]
LimitOption = Annotated[
    int, typer.Option("--limit", "-n", min=1, max=10**6, metavar="K", help="How many to show.")
]


@commands.command("list")
def list_(
    kind: KindOption = None,
    archived: Annotated[
        bool, typer.Option("--archived", help="What has fallen out of the limits.")
    ] = False,
    limit: LimitOption = 50,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """The newest memories.

    \b
    Example:
      automaton memory list --kind semantic
    """
    latest = Memories(open_core(home)).latest(limit, _kinds(kind), archived=archived)
    if as_json:
        return show_json([admin.memory_record(memory) for memory in latest])
    _show(latest, empty="Nothing yet.")


# A query may begin with a dash.
@commands.command(
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]}
)
def search(
    query: Annotated[str | None, typer.Argument(help="Plain words, in any script.")] = None,
    queries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A query a line; - is standard input.")
    ] = None,
    kind: KindOption = None,
    limit: Annotated[
        int, typer.Option(min=1, max=10**6, metavar="K", help="How many for each query.")
    ] = 10,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """The best matches, from the archive too. Costs nothing.

    \b
    Example:
      automaton memory search "when do we bill?" --limit 5
    """
    if (query is None) == (queries is None):
        raise InputError("Give either a query or --queries FILE.")
    memories = Memories(open_core(home))
    asked = read_lines(_source(queries)) if queries else [storable(query or "")]
    answers = [memories.search(each, limit, _kinds(kind)) for each in asked]
    if as_json:
        ranked = [[_scored(found) for found in answer] for answer in answers]
        return show_json(ranked if queries else ranked[0])
    for each, answer in zip(asked, answers, strict=True):
        if queries:
            show(f"# {each}")
        _show([found.memory for found in answer], empty="Nothing matches.")


@commands.command("import")
def import_(
    file: Annotated[
        Path, typer.Argument(help="JSON Lines with id, text, session?, time?; - is standard input.")
    ],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add episodes, such as an earlier conversation. A known id is replaced.

    \b
    Example:
      automaton memory import chat.jsonl
    """
    done = admin.import_episodes(open_core(home), read_json_lines(_source(file)))
    if as_json:
        return show_json(done)
    show(
        f"Added {count(done.added, 'episode')}; {done.replaced:,} replaced, "
        f"{done.unchanged:,} already there."
    )
    if done.times_kept_as_text:
        show(
            f"Kept {count(done.times_kept_as_text, 'time')} as text, being unclear. "
            "To date them, write them like 2024-02-01T15:30Z and import again."
        )


@commands.command()
def add(
    text: Annotated[str, typer.Argument(help="What it should know.")],
    key: Annotated[str, typer.Option(help="Replaces the fact with this category and key.")] = "",
    category: Annotated[str, typer.Option(help="Groups keys.")] = "owner",
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a fact that the agent can neither change nor forget.

    \b
    Example:
      automaton memory add "Invoices go out on Fridays." --key invoices
    """
    kept = admin.add(open_core(home), text, category, key)
    show_json(admin.memory_record(kept)) if as_json else show(f"Kept as {kept.public_id}.")


@commands.command()
def forget(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="As list and search show.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete memories, whoever stored them.

    \b
    Example:
      automaton memory forget mem-12
    """
    forgotten = admin.forget(open_core(home), ids)
    if as_json:
        return show_json([admin.memory_record(memory) for memory in forgotten])
    for memory in forgotten:
        show(f"Forgot {memory.public_id}: {excerpt(memory.content, 70)}")


def _kinds(kind: MemoryKind | None) -> Sequence[MemoryKind]:
    return [kind] if kind else EVERY_KIND


def _source(file: Path) -> Path | None:
    return None if file == Path("-") else file


def _scored(found: Match) -> dict[str, object]:
    return admin.memory_record(found.memory) | {"score": round(found.score, 4)}


def _show(memories: Sequence[Memory], *, empty: str) -> None:
    rows = [(m.public_id, m.kind, m.origin, m.when, _summary(m)) for m in memories]
    show_table(("Id", "Kind", "From", "When", "What"), rows, empty=empty)


def _summary(memory: Memory) -> str:
    remarks = (
        f"(trust {memory.weight:.2f})" * (memory.kind is MemoryKind.RELATIONSHIP),
        "(archived)" * memory.archived,
        f"({OUTSIDE_MARK})" * memory.tainted,
    )
    return " ".join([excerpt(memory.content, 120), *remarks])
