"""Files what the agent reads and does, and puts the memories that matter into its prompts."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest

from automaton.agent.background_list import is_end_of_command
from automaton.agent.component import BriefingView, Component, Kernel
from automaton.agent.journal import Wake
from automaton.core.inbox import Message
from automaton.core.terms import best_passage
from automaton.core.text import Origin
from automaton.core.zones import Zone
from automaton.features.memory import MEMORY
from automaton.features.memory.contacts import Relationships
from automaton.features.memory.entry import GOAL, Memory, MemoryKind
from automaton.features.memory.episodes import file_messages, file_turn, turn_key
from automaton.features.memory.store import Memories
from automaton.models.request import LIKELY_BYTES_PER_TOKEN

_KNOWLEDGE = (MemoryKind.WORKING, MemoryKind.SEMANTIC, MemoryKind.PROCEDURAL)
_HISTORY = (MemoryKind.RELATIONSHIP, MemoryKind.EPISODIC)
_MOST_FOUND = 30
_MOST_OF_EACH = 6
_MOST_OWN_TURNS = 2
_NEWEST_FACTS = 4
_LEAST_SHARE_OF_BEST = 0.25
_LONGEST_LINE = 300
_UNASKED_SHARE_OF_RECALL = 0.4


class MemoryComponent(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.memories = Memories(self.core)
        self.relationships = Relationships(self.core)

    def briefing(self, view: BriefingView) -> Sequence[str]:
        working = self.memories.working()
        goals = [
            m.line(self.core.zone, _LONGEST_LINE) for m in working if m.details["type"] == GOAL
        ]
        notes = [
            m.line(self.core.zone, _LONGEST_LINE) for m in working if m.details["type"] != GOAL
        ]
        return [view.stored_text("Your goals", goals), view.stored_text("Your notes", notes)]

    def recall(self, view: BriefingView) -> str:
        # A command's output is no topic: its words match memories only by chance.
        messages = [message for message in view.messages if not is_end_of_command(message)]
        if view.messages and not messages:
            return ""
        turns_shown = set(map(turn_key, view.turns_shown))

        def in_view(memory: Memory) -> bool:
            episode = memory.kind is MemoryKind.EPISODIC
            left_out = episode and (view.fresh or view.was_refused(memory.wake))
            if memory.wake == view.wake.id or left_out:
                return True
            return memory.key in turns_shown or view.shows(memory.tag) or view.shows(memory.content)

        settings = self.core.settings
        asked = [message.text for message in messages if message.origin is Origin.OWNER]
        topic = " ".join(asked or (message.text for message in messages)).strip()
        tokens = int(MEMORY.of(settings).recall_tokens * (1 if asked else _UNASKED_SHARE_OF_RECALL))
        lines = _recalled_lines(
            self.memories,
            topic or settings.genesis,
            tokens,
            in_view,
            self.core.zone,
            with_newest=view.opens,
        )
        return view.stored_text("From your memory", lines)

    def on_messages_read(self, wake: Wake, messages: Sequence[Message]) -> None:
        file_messages(self.memories, wake, messages)

    def on_turn_done(self, wake: Wake, *, tainted: bool) -> None:
        categories = {tool.name: tool.category for tool in self.kernel.catalogue.built_in}
        file_turn(self.memories, wake, categories, tainted=tainted)


def _recalled_lines(
    memories: Memories,
    topic: str,
    tokens: int,
    in_view: Callable[[Memory], bool],
    zone: Zone,
    *,
    with_newest: bool,
) -> list[str]:
    """Choose lines about the topic, and then the newest facts, as far as the tokens go.

    Knowledge and history take turns, since the many episodes would crowd out the few facts.
    """
    room = tokens * LIKELY_BYTES_PER_TOKEN
    lists = (_relevant(memories, topic, kinds, in_view) for kinds in (_KNOWLEDGE, _HISTORY))
    relevant = [memory for memory in chain(*zip_longest(*lists)) if memory]
    newest = memories.latest(_NEWEST_FACTS, [MemoryKind.SEMANTIC]) if with_newest else []
    lines: dict[str, str] = {}
    used = []
    for memory in (*relevant, *(memory for memory in newest if not in_view(memory))):
        line = memory.line(zone, _LONGEST_LINE, best_passage(memory.content, topic, _LONGEST_LINE))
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
