"""Shows the memories on the dashboard."""

from typing import Literal

from automaton.core.base import Core
from automaton.features.memory.entry import MemoryKind
from automaton.features.memory.store import EVERY_KIND, Memories
from automaton.web.history import PAGE_SIZE
from automaton.web.page import Page, PageValues, Panel

_ICON = "M4 11a7 7 0 1 0 14 0a7 7 0 1 0-14 0M16 16l5 5"
_OVERVIEW_NOTES = 3


def memory(core: Core, /, q: str = "", kind: MemoryKind | Literal[""] = "") -> PageValues:
    memories, kinds = Memories(core), [kind] if kind else EVERY_KIND
    if q.strip():
        found = [each.memory for each in memories.search(q, PAGE_SIZE, kinds)]
    else:
        found = memories.latest(PAGE_SIZE, kinds)
    return {"q": q, "kind": kind, "kinds": EVERY_KIND, "memories": found}


def _on_its_mind(core: Core) -> PageValues:
    return {"notes": Memories(core).working()[:_OVERVIEW_NOTES], "genesis": core.settings.genesis}


PAGES = [Page(memory, _ICON)]
PANELS = [Panel("overview", "on_its_mind", _on_its_mind)]
