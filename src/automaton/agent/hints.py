"""Shows the model how to call the catalogue's tools that a message plainly needs.

The prompt only names those tools, so the model would spend a turn on learning their arguments.
"""

from automaton.agent.component import BriefingView, Component
from automaton.agent.matching import called_for
from automaton.agent.tool import Tool, name_in_words
from automaton.core.inbox import Reason
from automaton.core.text import mark
from automaton.screen import neutralize, screen

HEADING = "For use_tool"
_MOST_TOOLS = 3
_ROOM_CHARACTERS = 2000
# The first request has a budget of its own.
_ROOM_FOR_GENESIS_CHARACTERS = 190
# Anyone can write what these carry, and a stranger's words should not lay out a tool.
_NOT_REQUESTS = (Reason.NEWS, Reason.WATCHER)


class ToolHints(Component):
    def recall(self, view: BriefingView) -> str:
        asked = [message for message in view.messages if message.reason not in _NOT_REQUESTS]
        if not asked:
            return ""
        genesis, catalogue = self.core.settings.genesis, self.kernel.catalogue
        text = "\n".join(genesis if m.reason is Reason.GENESIS else m.text for m in asked)
        only_genesis = all(message.reason is Reason.GENESIS for message in asked)
        room = _ROOM_FOR_GENESIS_CHARACTERS if only_genesis else _ROOM_CHARACTERS
        added, lines = catalogue.added(), []
        tools = called_for([*catalogue.only_named(), *added], text, by_words=added)
        for tool in tools[:_MOST_TOOLS]:
            forms = (neutralize(form) for form in (tool.usage, tool.signature) if len(form) <= room)
            line = next(forms, "")
            if line and not view.shows(line) and not (tool in added and _is_flagged(tool, line)):
                lines.append(line + mark(tool.described_outside))
                room -= len(line)
        return view.stored_text(HEADING, lines)


def _is_flagged(tool: Tool, line: str) -> bool:
    """Say whether the screen flags it. Only a search then shows it, with a warning."""
    return bool(screen(line) or screen(name_in_words(tool.name)))
