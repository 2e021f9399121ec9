"""Chooses the memories that a prompt pays for."""

from collections.abc import Callable, Iterator
from itertools import chain, zip_longest

from automaton.core.text import Origin
from automaton.features.memory.entry import GOAL, Memory, MemoryKind
from automaton.features.memory.store import Memories
from automaton.features.memory.terms import best_passage
from automaton.models.request import LIKELY_BYTES_PER_TOKEN

_KNOWLEDGE = (MemoryKind.WORKING, MemoryKind.SEMANTIC, MemoryKind.PROCEDURAL)
_HISTORY = (MemoryKind.RELATIONSHIP, MemoryKind.EPISODIC)
_MOST_FOUND = 30
_MOST_OF_EACH = 6
_MOST_OWN_TURNS = 2
_NEWEST_FACTS = 4
_LEAST_SHARE_OF_BEST = 0.25
_LONGEST_LINE = 300


def goal_lines(memories: Memories) -> list[str]:
    """The current goals, the most pressing first. A tainted one carries OUTSIDE_MARK."""
    return [m.line(_LONGEST_LINE) for m in memories.working() if m.details["type"] == GOAL]


def note_lines(memories: Memories) -> list[str]:
    return [m.line(_LONGEST_LINE) for m in memories.working() if m.details["type"] != GOAL]


def recall(
    memories: Memories,
    topic: str,
    tokens: int,
    in_view: Callable[[Memory], bool],
    *,
    with_newest: bool,
) -> list[str]:
    """Lines about the topic, and then the newest facts, as far as the tokens go.

    Knowledge and history take turns, since the many episodes would crowd out the few facts.
    """
    room = tokens * LIKELY_BYTES_PER_TOKEN
    lists = (_relevant(memories, topic, kinds, in_view) for kinds in (_KNOWLEDGE, _HISTORY))
    relevant = [memory for memory in chain(*zip_longest(*lists)) if memory]
    newest = memories.latest(_NEWEST_FACTS, [MemoryKind.SEMANTIC]) if with_newest else []
    lines: dict[str, str] = {}
    used = []
    for memory in (*relevant, *(memory for memory in newest if not in_view(memory))):
        line = memory.line(_LONGEST_LINE, best_passage(memory.content, topic, _LONGEST_LINE))
        size = len(f"- {line}\n".encode())
        if memory.content not in lines and size <= room:
            lines[memory.content], room = line, room - size
            used.append(memory)
    memories.mark_used(memory for memory in used if memory in relevant)
    return list(lines.values())


def _relevant(
    memories: Memories, topic: str, kinds: tuple[MemoryKind, ...], in_view: Callable[[Memory], bool]
) -> Iterator[Memory]:
    matches = memories.search(topic, _MOST_FOUND, kinds, varied=True)
    found = [match for match in matches if not in_view(match.memory)]
    least = max((match.score for match in found), default=0) * _LEAST_SHARE_OF_BEST
    seen: set[str] = set()
    own_turns = 0
    for memory, score in found:
        own_turn = memory.kind is MemoryKind.EPISODIC and memory.origin is Origin.SELF
        full = len(seen) == _MOST_OF_EACH or (own_turn and own_turns == _MOST_OWN_TURNS)
        if score >= least and not full and memory.content not in seen:
            seen.add(memory.content)
            own_turns += own_turn
            yield memory
