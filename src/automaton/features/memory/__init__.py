"""Keeps what the agent remembers between wakes, and finds it again by words, at no token cost.

Start with `entry`, which defines the five kinds of memory, and `store`, which keeps them. `search`
ranks them by their terms. `component` chooses those that a prompt shows, and has `episodes` file
each turn.
"""

from pydantic import Field

from automaton.core.features import Feature, Setting
from automaton.core.settings import Section


class MemorySettings(Section):
    working_entries: int = Field(
        20, ge=1, le=1000, description="Goals and notes; the lowest priority is archived first."
    )
    episode_days: int = Field(30, ge=1, le=36_500, description="Older turns are archived.")
    facts: int = Field(
        500, ge=1, le=100_000, description="Its own facts; the longest unused is archived first."
    )
    recall_tokens: int = Field(
        600, ge=0, le=100_000, description="Memories put beside a message of yours; 0 for none."
    )


MEMORY = Setting("memory", MemorySettings, inherited=True)

FEATURE = Feature(
    __name__,
    settings=[MEMORY],
    commands={"What it knows and is": ["memory"]},
    hooks={
        "tools": "tools:TOOLS",
        "component": "component:MemoryComponent",
        "pages": "pages:PAGES",
        "panels": "pages:PANELS",
        "retention": "store:RETENTION",
        "contacts": "contacts:Relationships",
    },
)
