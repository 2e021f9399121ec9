"""Files what the agent reads and does, and puts the memories that matter into its prompts."""

from collections.abc import Sequence

from automaton.agent.component import BriefingView, Component, Kernel
from automaton.agent.journal import Wake
from automaton.core.inbox import Message
from automaton.core.text import Origin
from automaton.features.memory import MEMORY
from automaton.features.memory.entry import Memory, MemoryKind
from automaton.features.memory.episodes import file_messages, file_turn, turn_key
from automaton.features.memory.recall import goal_lines, note_lines, recall
from automaton.features.memory.store import Memories

_UNASKED_SHARE_OF_RECALL = 0.4


class Remembering(Component):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.memories = Memories(self.core)

    def briefing(self, view: BriefingView) -> Sequence[str]:
        return [
            view.stored_text("Your goals", goal_lines(self.memories)),
            view.stored_text("Your notes", note_lines(self.memories)),
        ]

    def recall(self, view: BriefingView) -> str:
        turns_shown = set(map(turn_key, view.turns_shown))

        def in_view(memory: Memory) -> bool:
            episode = memory.kind is MemoryKind.EPISODIC
            left_out = episode and (view.fresh or view.was_refused(memory.wake))
            if memory.wake == view.wake.id or left_out:
                return True
            return memory.key in turns_shown or view.shows(memory.tag) or view.shows(memory.content)

        settings = self.core.settings
        asked = [message.text for message in view.messages if message.origin is Origin.OWNER]
        topic = " ".join(asked or (message.text for message in view.messages)).strip()
        tokens = int(MEMORY.of(settings).recall_tokens * (1 if asked else _UNASKED_SHARE_OF_RECALL))
        lines = recall(
            self.memories, topic or settings.genesis, tokens, in_view, with_newest=view.opens
        )
        return view.stored_text("From your memory", lines)

    def on_messages_read(self, wake: Wake, messages: Sequence[Message]) -> None:
        file_messages(self.memories, wake, messages)

    def on_turn_done(self, wake: Wake, *, tainted: bool) -> None:
        categories = {tool.name: tool.category for tool in self.kernel.catalogue.built_in}
        file_turn(self.memories, wake, categories, tainted=tainted)
