"""Shows the memories on the dashboard."""

from typing import Annotated, Literal

from pydantic import Field

from automaton.core.base import Core
from automaton.core.database import NEWEST
from automaton.features.memory.entry import MemoryKind
from automaton.features.memory.store import EVERY_KIND, Memories
from automaton.web.history import page_of, ranked_page
from automaton.web.page import Id, Page, PageValues, Panel, Skip

_ICON = "M4 11a7 7 0 1 0 14 0a7 7 0 1 0-14 0M16 16l5 5"
_OVERVIEW_NOTES = 3


def memory(
    core: Core,
    /,
    q: str = "",
    kind: MemoryKind | Literal[""] = "",
    before: Id = NEWEST,
    skip: Skip = 0,
) -> PageValues:
    memories, kinds = Memories(core), [kind] if kind else EVERY_KIND
    if q.strip():
        found = ranked_page(
            lambda n: [m for m, _ in memories.search(q, n, kinds, parts=True)], skip
        )
    else:
        found = page_of(lambda most: memories.latest(most, kinds, before=before)[::-1])
    return {"q": q, "kind": kind, "kinds": EVERY_KIND, "memories": found}


def copies(
    core: Core, /, ids: Annotated[str, Field(pattern=r"^\d{1,18}(,\d{1,18})*$")]
) -> PageValues:
    """Offer what is left of the memories that said much the same as a forgotten one."""
    return {"copies": Memories(core).by_ids([*map(int, ids.split(","))])}


def _on_its_mind(core: Core) -> PageValues:
    return {"notes": Memories(core).working()[:_OVERVIEW_NOTES], "genesis": core.settings.genesis}


PAGES = [Page(memory, _ICON, commands=["memory"]), Page(copies, under="memory")]
PANELS = [Panel("overview", "on_its_mind", _on_its_mind)]
